import * as vscode from 'vscode';
import { groupBy } from '../../schema/groups';
import type { Events } from '../../schema/protocol';
import { describePhase, hasEnded, type RunRecord, type ServiceRecord, type TaskRecord } from '../../schema/reports';
import { formatDuration } from '../../schema/units';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { iconOf, linesOf } from './icons';
import { remark, Tree, type TreeNode } from './tree';

/** The watches and the history: each run with its tasks, and through them their stored logs. */
export class RunsView extends Tree {
  constructor(projects: Projects) {
    super('swage.runs', projects);
  }

  protected nodesOf({ file, tracker }: Project): TreeNode[] {
    const groups = groupBy(tracker.runs, ({ id, watch }) => [watch ?? id]);
    // An idle watch is still at work, however long ago its last round was.
    const nodes = [...new Set([...tracker.watches.keys(), ...groups.keys()])].flatMap((id) => {
      const [runs, live] = [groups.get(id) ?? [], tracker.watches.get(id)];
      return live || runs[0]?.watch ? watchNode(file, id, runs, live) : runs.map((run) => runNode(file, run));
    });
    return nodes.length ? nodes : [remark('No runs yet', 'info')];
  }
}

function watchNode(file: string, id: string, rounds: RunRecord[], live: Events['watch.updated'] | undefined): TreeNode {
  const [newest] = rounds;
  const { title, environment } = live ?? newest ?? {};
  const state = live?.state === 'running' ? 'running' : live ? 'watching' : 'stopped';
  const last = state !== 'running' && newest && `last round ${newest.phase}`;
  const colour = newest && iconOf(newest.phase).color;
  const item = {
    id: `${file} watch ${id}`,
    label: `watch ${title}`,
    description: [state, last, environment].filter(Boolean).join(' · '),
    tooltip: linesOf(`Watch ${id}`, live?.message),
    iconPath:
      state === 'running' ? iconOf('running') : new vscode.ThemeIcon(live ? 'eye' : 'eye-closed', live && colour),
    contextValue: `run ${live ? 'active' : 'idle'}`,
    collapsibleState: vscode.TreeItemCollapsibleState.Collapsed,
  };
  return { file, watch: id, run: newest?.id, item, children: () => rounds.map((run) => runNode(file, run)) };
}

function runNode(file: string, run: RunRecord): TreeNode {
  const { id, title, phase, startedAt, durationMs, environment, tasks, services } = run;
  const started = new Date(startedAt);
  const isToday = started.toDateString() === new Date().toDateString();
  const when = started.toLocaleString(vscode.env.language, {
    timeStyle: 'short',
    dateStyle: isToday ? undefined : 'short',
  });
  const item = {
    id: `${file} run ${id}`,
    label: title,
    description: [hasEnded(phase) ? `${phase} in ${formatDuration(durationMs)}` : phase, environment, when]
      .filter(Boolean)
      .join(' · '),
    tooltip: linesOf(`Run ${id}`, ...run.warnings),
    iconPath: iconOf(phase),
    // Stopping a round would end its watch, which has a row of its own for that.
    contextValue: `run ${hasEnded(phase) || run.watch ? 'idle' : 'active'}`,
    collapsibleState: vscode.TreeItemCollapsibleState.Collapsed,
  };
  const child = (
    { name, log, error }: TaskRecord | ServiceRecord,
    kind: 'task' | 'service',
    more: vscode.TreeItem,
  ): TreeNode => {
    const args = { file, run: id, [kind]: name, log };
    const command = log ? { command: 'swage.showLog', title: 'Show Log', arguments: [args] } : undefined;
    return {
      ...args,
      item: {
        id: `${item.id} ${kind} ${name}`,
        label: name,
        command,
        ...more,
        tooltip: linesOf(name, error, more.tooltip as string),
      },
    };
  };
  const children = () => [
    ...tasks.map((task) =>
      child(task, 'task', {
        description: describePhase(task),
        iconPath: iconOf(task.phase),
        tooltip: linesOf(task.reason, ...(task.notes ?? [])),
      }),
    ),
    ...services.map((service) =>
      child(service, 'service', {
        description: `service, ${service.phase}`,
        iconPath: new vscode.ThemeIcon('database'),
      }),
    ),
  ];
  return { file, run: id, item, children };
}
