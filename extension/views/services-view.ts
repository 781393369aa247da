import * as vscode from 'vscode';
import { describeChange } from '../../daemon/client/text/changes';
import { messageOf } from '../../schema/errors';
import { groupBy } from '../../schema/groups';
import { hasEnded, type ReleaseDiff, type ServiceInfo, type Workload } from '../../schema/reports';
import { plural } from '../../schema/units';
import { markOf, ReleaseDiffs } from '../commands/release-diffs';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { Refresher } from '../refresher';
import { iconOf, linesOf } from './icons';
import { branch, remark, Tree, type TreeNode } from './tree';

const LIST_DELAY_MS = 150;
/** A comparison makes several requests for each object, so a burst of events gets one. */
const COMPARE_DELAY_MS = 1500;

/** The build file's services with their health and ports, and the environment's pods by node. */
export class ServicesView extends Tree {
  /** A string is the reason why they could not be listed. */
  readonly #workloads = new WeakMap<Project, Workload[] | string>();
  readonly #outdated = new Set<Project>();
  readonly #unwatched = new Set<Project>();
  readonly #lister = new Refresher(LIST_DELAY_MS, () => this.#list());
  readonly diffs = new ReleaseDiffs();
  readonly #uncompared = new Set<Project>();
  readonly #comparer = new Refresher(COMPARE_DELAY_MS, () => this.#compare());

  constructor(projects: Projects) {
    super('swage.services', projects);
    this.disposables.push(
      this.#lister,
      this.#comparer,
      this.diffs,
      this.view.onDidChangeVisibility(() => {
        this.#lister.request();
        this.#comparer.request();
      }),
      vscode.workspace.onDidGrantWorkspaceTrust(() => this.#lister.request()),
      projects.onEvent((event) => {
        const { project, what } = event;
        if (project && what === 'sources') this.#compareSoon(project);
        // Port forwards live in the daemon, and begin and end with runs.
        if (
          !project ||
          what === 'sources' ||
          (event.what === 'runs' && !(event.run?.services.length && hasEnded(event.run.phase)))
        )
          return;
        if (what === 'connected' || what === 'environment' || what === 'listing') this.#unwatched.add(project);
        this.update(project);
      }),
    );
  }

  update(project: Project): void {
    this.#outdated.add(project);
    this.#lister.request();
    this.#compareSoon(project);
  }

  protected nodesOf(project: Project): TreeNode[] {
    const { listing, file } = project;
    const listed = this.#workloads.get(project);
    const workloads = Array.isArray(listed) ? listed : [];
    const nodes = (listing?.services ?? []).map((service) =>
      serviceNode(project, service, workloads, this.diffs.get(project, service.name)),
    );
    const isCluster = project.environmentKind === 'kubernetes';
    if (isCluster && !project.wasAsked) {
      return [
        ...nodes,
        remark('Connect to the cluster', 'plug', { command: 'swage.refresh', title: 'Connect', arguments: [{ file }] }),
      ];
    }
    if (typeof listed === 'string') return [...nodes, remark(listed, 'warning')];

    const shown = isCluster
      ? workloads.filter(({ containers }) => containers.length)
      : workloads.filter(({ kind }) => kind === 'task');
    for (const [place, members] of groupBy(shown, ({ node }) => [isCluster ? (node ?? 'Not scheduled') : 'Docker'])) {
      const item = {
        ...branch(`${file} node ${place}`, place, 'server', true),
        description: plural(members.length, isCluster ? 'pod' : 'container'),
      };
      nodes.push({ item, children: () => members.map((workload) => podNode(project, workload)) });
    }
    return nodes.length || !listing ? nodes : [remark('No services, and nothing is running', 'info')];
  }

  #compareSoon(project: Project): void {
    this.#uncompared.add(project);
    this.#comparer.request();
  }

  async #compare(): Promise<void> {
    if (!this.view.visible || !vscode.workspace.isTrusted) return;
    for (const project of [...this.#uncompared].filter(({ wasAsked }) => wasAsked)) {
      this.#uncompared.delete(project);
      for (const { name, deploys } of project.listing?.services ?? [])
        if (deploys) await this.diffs.update(project, name);
      this.redraw();
    }
  }

  async #list(): Promise<void> {
    if (!this.view.visible || !vscode.workspace.isTrusted) return;
    for (const project of [...this.#outdated]) {
      const { listing, environmentKind, wasAsked, passiveCaller: caller } = project;
      const usesDocker = listing?.services.length || listing?.tasks.some(({ image }) => image);
      if (environmentKind === 'kubernetes' ? !wasAsked : !usesDocker) continue;
      this.#outdated.delete(project);
      try {
        if (this.#unwatched.delete(project)) await project.call('workloads.watch', { caller });
        this.#workloads.set(project, (await project.call('workloads.list', { caller })).workloads);
      } catch (error) {
        this.#workloads.set(project, messageOf(error));
      }
      this.redraw();
    }
  }
}

function serviceNode(
  { file, tracker }: Project,
  { name, description, image, ports, deploys }: ServiceInfo,
  workloads: Workload[],
  diff: ReleaseDiff | string | undefined,
): TreeNode {
  const instances = workloads.filter((workload) => workload.kind === 'service' && workload.name === name);
  const lastRun = tracker.runs.find(({ services }) => services.some((service) => service.name === name));
  const record = lastRun?.services.find((service) => service.name === name);
  const isStarting = record?.phase === 'starting' && lastRun !== undefined && !hasEnded(lastRun.phase);
  const ready = instances.filter((instance) => instance.ready).length;

  let [state, icon] = ['stopped', iconOf(undefined)];
  if (isStarting) [state, icon] = [record.activity ?? 'starting', iconOf('starting')];
  else if (ready)
    [state, icon] = [instances.length > 1 ? `${ready} of ${instances.length} ready` : 'ready', iconOf('succeeded')];
  else if (instances[0]) [state, icon] = [instances[0].phase.toLowerCase(), iconOf('unknown')];
  else if (record?.phase === 'failed') [state, icon] = ['failed', iconOf('failed')];

  // A release with a cluster of its own has no workloads in this environment.
  const isDeployed = typeof diff === 'object' && diff.deployed;
  if (isDeployed && state === 'stopped') [state, icon] = ['deployed', iconOf('succeeded')];
  const mark = isStarting ? undefined : markOf(diff);
  if (mark) icon = new vscode.ThemeIcon('diff-modified', new vscode.ThemeColor('list.warningForeground'));
  const changes =
    typeof diff === 'object' ? diff.changes.map((each) => `${each.object} ${describeChange(each)}`) : [diff];

  const published = ready ? ports.filter(({ host }) => host !== undefined) : [];
  const item: vscode.TreeItem = {
    id: `${file} service ${name} ${published.length}`,
    label: name,
    description: mark ? `${state} · ${mark}` : state,
    tooltip: linesOf(name, description, image ?? deploys, state === 'failed' && record?.error, ...changes),
    iconPath: icon,
    contextValue: `service ${instances.length || isStarting || isDeployed ? 'active' : 'idle'}${deploys ? ' release' : ''}`,
    collapsibleState: published.length ? vscode.TreeItemCollapsibleState.Expanded : undefined,
  };
  const portNode = ({ host, container }: ServiceInfo['ports'][number]): TreeNode => ({
    port: host,
    item: {
      label: `127.0.0.1:${host}`,
      description: `→ ${container}`,
      iconPath: new vscode.ThemeIcon('plug'),
      contextValue: 'port',
    },
  });
  return { file, service: name, item, children: () => published.map(portNode) };
}

function podNode(
  { file, tracker }: Project,
  { id, name, kind, lifetime, phase, ready, restarts, address, containers }: Workload,
): TreeNode {
  const isKept = kind === 'task' && tracker.tasks.get(name)?.last?.keptUntil !== undefined;
  const details = [
    lifetime === 'warm' ? 'idle, kept warm' : isKept ? 'failed, kept for a look' : phase.toLowerCase(),
    restarts && plural(restarts, 'restart'),
    address,
  ];
  const item = {
    id: `${file} pod ${id}`,
    label: name,
    description: details.filter(Boolean).join(' · '),
    tooltip: linesOf(
      id,
      kind !== 'other' && `${kind} ${name}`,
      containers.length > 0 && `Containers: ${containers.join(', ')}`,
    ),
    iconPath: new vscode.ThemeIcon(ready ? 'vm-running' : 'vm-outline'),
    contextValue: 'pod',
  };
  // A task prints to its run's log, not to its container's.
  return { file, pod: id, task: kind === 'task' ? name : undefined, item };
}
