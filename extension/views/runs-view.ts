import * as vscode from 'vscode';
import { hasEnded, type RunRecord, type ServiceRecord, type TaskRecord } from '../../schema/reports';
import { formatDuration } from '../../schema/units';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { describePhase, iconOf, linesOf } from './icons';
import { remark, Tree, type TreeNode } from './tree';

/** The history: each run with its tasks, and through them their stored logs. */
export class RunsView extends Tree {
  constructor(projects: Projects) {
    super('swage.runs', projects);
  }

  protected nodesOf({ file, tracker }: Project): TreeNode[] {
    const nodes = tracker.runs.map((run) => runNode(file, run));
    return nodes.length ? nodes : [remark('No runs yet', 'info')];
  }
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
    contextValue: `run ${hasEnded(phase) ? 'idle' : 'active'}`,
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
