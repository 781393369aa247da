import * as vscode from 'vscode';
import { groupBy } from '../../schema/groups';
import { type Explanation, hasEnded, isFailure, type TaskInfo } from '../../schema/reports';
import { formatDuration, plural } from '../../schema/units';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { Refresher } from '../refresher';
import { describePhase, iconOf, linesOf } from './icons';
import { branch, remark, Tree, type TreeNode } from './tree';

const EXPLAIN_DELAY_MS = 300;
/** With more tasks than this, groups start closed. */
const MOST_SHOWN_AT_FIRST = 40;

/** Tasks by prefix or by label, each with its live phase, or else whether it is up to date. */
export class TasksView extends Tree {
  readonly #outlooks = new WeakMap<Project, Map<string, Explanation>>();
  readonly #outdated = new Set<Project>();
  readonly #explainer = new Refresher(EXPLAIN_DELAY_MS, () => this.#explain());

  constructor(projects: Projects) {
    super('swage.tasks', projects);
    this.disposables.push(
      this.#explainer,
      this.view.onDidChangeVisibility(() => this.#explainer.request()),
      vscode.workspace.onDidChangeConfiguration(
        (change) => change.affectsConfiguration('swage.groupTasksBy') && this.redraw(),
      ),
      projects.onEvent((event) => {
        if (
          !event.project ||
          event.what === 'workloads' ||
          (event.what === 'runs' && !(event.run && hasEnded(event.run.phase)))
        )
          return;
        // A run makes the earlier explanations stale.
        if (event.what === 'runs')
          for (const { name } of event.run?.tasks ?? []) this.#outlooks.get(event.project)?.delete(name);
        this.#outdated.add(event.project);
        this.#explainer.request();
      }),
    );
  }

  protected nodesOf(project: Project): TreeNode[] {
    const { listing, trouble } = project;
    if (!listing) return [trouble ? remark(trouble, 'warning') : remark('Loading…', 'loading~spin')];
    const errors = listing.diagnostics.filter(({ severity }) => severity === 'error').length;
    const showProblems = { command: 'workbench.actions.view.problems', title: 'Show Problems' };
    const remarks = errors ? [remark(`${plural(errors, 'error')} in the build files`, 'error', showProblems)] : [];
    if (!listing.tasks.length && !errors)
      return [
        remark('The build file has no tasks', 'info', {
          command: 'vscode.open',
          title: 'Open',
          arguments: [project.uriOf(project.file)],
        }),
      ];
    const byLabel = vscode.workspace.getConfiguration('swage').get('groupTasksBy') === 'label';
    return [
      ...remarks,
      ...(byLabel ? this.#byLabel(project, listing.tasks) : this.#byPrefix(project, listing.tasks, '')),
    ];
  }

  #byPrefix(project: Project, tasks: TaskInfo[], prefix: string): TreeNode[] {
    const nextOf = (task: TaskInfo) => task.prefix.slice(prefix.length).split(':')[0] ?? '';
    const groups = groupBy(
      tasks.filter((task) => task.prefix !== prefix),
      (task) => [nextOf(task)],
    );
    return [
      ...tasks
        .filter((task) => task.prefix === prefix)
        .map((task) => this.#taskNode(project, task, task.name.slice(prefix.length), '')),
      ...[...groups].map(([name, members]) =>
        this.#groupNode(project, `${prefix}${name}:`, name, 'package', members, () =>
          this.#byPrefix(project, members, `${prefix}${name}:`),
        ),
      ),
    ];
  }

  #byLabel(project: Project, tasks: TaskInfo[]): TreeNode[] {
    const labelsOf = ({ labels }: TaskInfo) =>
      Object.entries(labels).flatMap(([key, values]) => values.map((value) => `${key}=${value}`));
    const groups = [...groupBy(tasks, labelsOf)].sort(([a], [b]) => a.localeCompare(b));
    const bare = tasks.filter((task) => !labelsOf(task).length);
    return [...groups, ...(bare.length ? [['No label', bare] as const] : [])].map(([label, members]) =>
      this.#groupNode(project, label, label, 'tag', members, () =>
        members.map((task) => this.#taskNode(project, task, task.name, label)),
      ),
    );
  }

  #groupNode(
    project: Project,
    id: string,
    label: string,
    icon: string,
    members: TaskInfo[],
    children: () => TreeNode[],
  ): TreeNode {
    const phases = members.flatMap(({ name }) => project.tracker.latest(name)?.task.phase ?? []);
    const counts = {
      running: phases.filter((phase) => !hasEnded(phase)).length,
      failed: phases.filter(isFailure).length,
    };
    const description = Object.entries(counts)
      .flatMap(([word, count]) => (count ? `${count} ${word}` : []))
      .join(', ');
    const isOpen = (project.listing?.tasks.length ?? 0) <= MOST_SHOWN_AT_FIRST;
    return {
      file: project.file,
      item: { ...branch(`${project.file} group ${id}`, label, icon, isOpen), description },
      children,
    };
  }

  #taskNode(project: Project, { name, description, image, builds }: TaskInfo, label: string, group: string): TreeNode {
    const { file, tracker } = project;
    const latest = tracker.latest(name)?.task;
    const outlook = this.#outlooks.get(project)?.get(name);
    const isWatched = tracker.isWatched(name);
    const isRunning = latest !== undefined && !hasEnded(latest.phase);
    // A task without a cache is not stale: it just runs.
    const alwaysRuns = outlook?.alwaysRuns ?? false;
    const isStale = outlook !== undefined && outlook.action !== 'skip' && !alwaysRuns;
    const showsPhase = latest && (isRunning || isFailure(latest.phase) || !outlook || alwaysRuns);

    let [state, icon] = ['', iconOf(undefined)];
    if (showsPhase) [state, icon] = [describePhase(latest), iconOf(latest.phase)];
    else if (isStale && latest)
      [state, icon] = [
        `stale: ${outlook.reason}`,
        new vscode.ThemeIcon('circle-large-filled', new vscode.ThemeColor('testing.iconQueued')),
      ];
    else if (isStale) state = 'not run yet';
    else if (outlook && !alwaysRuns)
      [state, icon] = [
        `up to date${latest?.startedAt ? ` · ${formatDuration(latest.durationMs)}` : ''}`,
        iconOf('cached'),
      ];

    const item: vscode.TreeItem = {
      id: `${file} task ${group} ${name}`,
      label,
      description: [state, isWatched && 'watching'].filter(Boolean).join(' · '),
      tooltip: linesOf(
        name,
        description,
        builds ? `Builds ${builds.join(', ') || 'an image'}` : image ? `Runs in ${image}` : 'Runs on the host',
        latest && `Last: ${describePhase(latest)}`,
        latest?.error,
        outlook && `Now: ${outlook.reason}`,
      ),
      iconPath: icon,
      contextValue: `task ${isRunning || isWatched ? 'active' : 'idle'}${image ? ' container' : ''}`,
      command: { command: 'swage.reveal', title: 'Reveal in File', arguments: [{ file, task: name }] },
    };
    return { file, task: name, item };
  }

  /** Only while the view is visible, because explaining scans every source. */
  async #explain(): Promise<void> {
    if (!this.view.visible) return;
    for (const project of [...this.#outdated]) {
      this.#outdated.delete(project);
      const result = await project
        .call('project.explain', { caller: project.passiveCaller, tolerant: true })
        .catch(() => undefined);
      this.#outlooks.set(project, new Map(result?.tasks.map((task) => [task.name, task])));
      this.redraw();
    }
  }
}
