import * as vscode from 'vscode';
import { groupBy } from '../../schema/groups';
import type { Events } from '../../schema/protocol';
import type { RunRecord, ServiceRecord, TaskRecord } from '../../schema/reports';
import type { Project } from '../project';
import type { Projects } from '../projects';
import type { Awaited } from '../remote/remote-runs';
import { Watches } from '../watches';
import { iconOf, linesOf, toneIcon } from './icons';
import {
  describeOrigin,
  hasPod,
  type Look,
  lookOf,
  oneLine,
  originOf,
  runLookOf,
  splitTeamRuns,
  teamTextOf,
} from './run-looks';
import { branch, remark, Tree, type TreeNode } from './tree';

/** The team's remote runs, the watches and the history: each run with its tasks, and through them their stored logs. */
export class RunsView extends Tree {
  constructor(projects: Projects) {
    super('swage.runs', projects);
    const watches = new Watches(projects, ({ remote, cluster, wasAsked }) => {
      const environment = wasAsked && this.view.visible ? cluster : undefined;
      return { about: environment, ask: () => remote.watch(environment) };
    });
    this.disposables.push(
      watches,
      this.view.onDidChangeVisibility(() => watches.ensureAll()),
    );
  }

  protected nodesOf(project: Project): TreeNode[] {
    const { file, tracker, remote } = project;
    const isListed = (id: string) => remote.team?.runs.some((each) => each.id === id);
    const own = remote.own.filter(({ id }) => !isListed(id));
    const all = [...tracker.runs, ...own].sort((a, b) => b.startedAt - a.startedAt);
    const groups = groupBy(all, ({ id, watch }) => [watch ?? id]);
    // An idle watch is still at work, however long ago its last round was.
    const nodes = [...new Set([...tracker.watches.keys(), ...groups.keys()])].flatMap((id) => {
      const [runs, live] = [groups.get(id) ?? [], tracker.watches.get(id)];
      return live || runs[0]?.watch ? watchNode(file, id, runs, live) : runs.map((run) => runNode(file, run));
    });
    const left = remote.left.filter(({ id }) => !isListed(id)).map((run) => leftNode(file, run));
    const rows = [...teamNodes(project), ...left, ...nodes];
    return rows.length ? rows : [remark('No runs yet', 'info')];
  }
}

function teamNodes({ file, cluster, wasAsked, remote: { team } }: Project): TreeNode[] {
  if (!cluster || !vscode.workspace.isTrusted) return [];
  const connect = { command: 'swage.refresh', title: 'Connect', arguments: [{ file }] };
  if (!wasAsked) return [remark(`Connect to ${cluster} for its remote runs`, 'plug', connect)];
  const description = teamTextOf(team);
  if (!team || description === undefined) return [];
  const { runs, trouble } = team;
  const item = {
    ...branch(`${file} remote ${cluster} ${runs.length > 0}`, `Remote runs on ${cluster}`, 'cloud', runs.length > 0),
    description,
    tooltip: trouble,
  };
  const { recent, earlier } = splitTeamRuns(runs);
  const nodeOf = (run: RunRecord) => runNode(file, run, { isOfTeam: true, trouble });
  const more = { item: branch(`${item.id} earlier`, 'Earlier', 'history', false), children: () => earlier.map(nodeOf) };
  const children = () => [
    ...(trouble ? [remark(trouble, 'warning')] : []),
    ...recent.map(nodeOf),
    ...(earlier.length ? [more] : []),
  ];
  return [{ file, item, children }];
}

function leftNode(file: string, { id, title, environment }: Awaited): TreeNode {
  const item = {
    id: `${file} left ${id}`,
    label: title,
    description: `started on ${environment} · click to follow`,
    tooltip: `Run ${id}`,
    iconPath: toneIcon('unknown'),
    command: { command: 'swage.showLog', title: 'Follow', arguments: [{ file, run: id }] },
  };
  return { file, run: id, item };
}

function iconFor({ phase }: Look): vscode.ThemeIcon {
  return phase ? iconOf(phase) : toneIcon('unknown');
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

function runNode(file: string, run: RunRecord, { isOfTeam = false, trouble = run.remote?.trouble } = {}): TreeNode {
  const { id, title, startedAt, environment, remote, tasks, services } = run;
  const look = runLookOf(run, trouble);
  const where = !remote ? environment : isOfTeam ? originOf(remote) : `remote on ${environment ?? 'default'}`;
  const started = new Date(startedAt);
  const isToday = started.toDateString() === new Date().toDateString();
  const when = started.toLocaleString(vscode.env.language, {
    timeStyle: 'short',
    dateStyle: isToday ? undefined : 'short',
  });
  const item = {
    id: `${file} run ${id} ${isOfTeam}`,
    label: oneLine(title),
    description: [look.text, where, when].filter(Boolean).join(' · '),
    tooltip: linesOf(`Run ${id}`, remote && describeOrigin(remote), !look.phase && trouble, ...run.warnings),
    iconPath: iconFor(look),
    contextValue: look.context,
    collapsibleState: vscode.TreeItemCollapsibleState.Collapsed,
  };
  const child = (
    { name, log, error, phase }: TaskRecord | ServiceRecord,
    kind: 'task' | 'service',
    more: vscode.TreeItem,
  ): TreeNode => {
    const args = { file, run: id, [kind]: name, log };
    const command = log ? { command: 'swage.showLog', title: 'Show Log', arguments: [args] } : undefined;
    return {
      ...args,
      item: {
        id: `${item.id} ${kind} ${name}`,
        label: oneLine(name),
        command,
        contextValue: remote && look.phase === 'running' && hasPod({ phase }) ? 'work attachable' : undefined,
        ...more,
        tooltip: linesOf(name, error, more.tooltip as string),
      },
    };
  };
  const children = () => [
    ...tasks.map((task) =>
      child(task, 'task', {
        description: lookOf(task, trouble).text,
        iconPath: iconFor(lookOf(task, trouble)),
        tooltip: linesOf(task.reason, ...(task.notes ?? [])),
      }),
    ),
    ...services.map((service) =>
      child(service, 'service', {
        description: `service, ${look.phase ? '' : 'last seen '}${service.phase}`,
        iconPath: new vscode.ThemeIcon('database'),
      }),
    ),
  ];
  return { file, run: id, item, children };
}
