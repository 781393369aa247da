import * as vscode from 'vscode';
import { groupBy } from '../../schema/groups';
import type { PodStatus, ServiceStatus } from '../../schema/service-status';
import { plural } from '../../schema/units';
import { ReleaseDiffs } from '../commands/release-diffs';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { Watches } from '../watches';
import { linesOf, toneIcon } from './icons';
import { announce } from './service-alerts';
import { branch, remark, Tree, type TreeNode } from './tree';

/** Draws the status of the services with their ports, and of the environment's pods by node. */
export class ServicesView extends Tree {
  readonly diffs = new ReleaseDiffs();
  readonly #watches: Watches;

  constructor(projects: Projects) {
    super('swage.services', projects);
    this.#watches = new Watches(projects, (project) => {
      if (!project.listing?.services.length && !this.view.visible) return undefined;
      return {
        about: [project.environment, project.wasAsked],
        ask: () => project.call('services.watch', { caller: project.watchingCaller }),
      };
    });
    this.disposables.push(
      this.diffs,
      this.#watches,
      projects.onEvent((event) => {
        if (event.what === 'runs') for (const status of event.services ?? []) void announce(event.project, status);
      }),
      this.view.onDidChangeVisibility(() => this.#watches.ensureAll()),
    );
  }

  /** Has the daemon look at the engines anew. */
  update(project: Project): void {
    this.#watches.renew(project);
  }

  protected nodesOf(project: Project): TreeNode[] {
    const { file, tracker, environment } = project;
    const { surroundings } = tracker;
    if (!vscode.workspace.isTrusted) return [remark('Trust this workspace to see what is running', 'shield')];
    if (!surroundings || surroundings.environment !== environment) return [remark('Looking…', 'loading~spin')];
    const nodes = [...tracker.services.values()].map((status) => serviceNode(project, status));
    const connect = { command: 'swage.refresh', title: 'Connect', arguments: [{ file }] };
    if (surroundings.awaitsConnect) nodes.push(remark('Connect to the cluster', 'plug', connect));
    nodes.push(...surroundings.troubles.map((trouble) => remark(trouble, 'warning')));

    // On Docker a service is its container, so it needs no second row.
    const shown = surroundings.pods.filter(({ place, workload }) => place !== 'Docker' || workload.kind === 'task');
    for (const [place, pods] of groupBy(shown, (pod) => [pod.place])) {
      const item = {
        ...branch(`${file} node ${place}`, place, 'server', true),
        description: plural(pods.length, place === 'Docker' ? 'container' : 'pod'),
      };
      nodes.push({ item, children: () => pods.map((pod) => podNode(file, pod)) });
    }
    return nodes.length ? nodes : [remark('No services, and nothing is running', 'info')];
  }
}

function serviceNode({ file, listing }: Project, status: ServiceStatus): TreeNode {
  const { name, text, tone, details, ports, isActive, isRelease, isDeclared } = status;
  const info = listing?.services.find((service) => service.name === name);
  const item: vscode.TreeItem = {
    id: `${file} service ${name} ${ports.length}`,
    label: name,
    description: text,
    tooltip: linesOf(
      `${name}: ${text}`,
      info?.description,
      info?.shownImage ?? info?.image ?? info?.deploys,
      ...details,
    ),
    iconPath: toneIcon(tone),
    contextValue: isDeclared
      ? `service ${isActive ? 'active' : 'idle'}${isRelease ? ' release' : ''}${info?.debuggable ? ' debuggable' : ''}`
      : 'stray',
    collapsibleState: ports.length ? vscode.TreeItemCollapsibleState.Expanded : undefined,
  };
  const portNode = ({ host, container }: ServiceStatus['ports'][number]): TreeNode => ({
    port: host,
    item: {
      label: `127.0.0.1:${host}`,
      description: `→ ${container}`,
      iconPath: new vscode.ThemeIcon('plug'),
      contextValue: 'port',
    },
  });
  return { file, service: name, item, children: () => ports.map(portNode) };
}

function podNode(file: string, { name, label, text, tone, details, isKept, workload }: PodStatus): TreeNode {
  const item = {
    id: `${file} pod ${name}`,
    label,
    description: text,
    tooltip: linesOf(text, ...details),
    iconPath: toneIcon(tone),
    contextValue: isKept ? 'pod kept' : 'pod',
  };
  // A task prints to its run's log, not to its container's.
  return { file, pod: name, task: workload.kind === 'task' ? workload.name : undefined, item };
}
