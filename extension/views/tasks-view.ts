import path from 'node:path';
import * as vscode from 'vscode';
import { standsForBuildFile } from '../../schema/discovery';
import { groupBy } from '../../schema/groups';
import type { TaskInfo } from '../../schema/reports';
import { summarise } from '../../schema/status';
import { plural } from '../../schema/units';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { linesOf, toneIcon } from './icons';
import { taskLookOf } from './run-looks';
import { branch, remark, Tree, type TreeNode } from './tree';

/** With more tasks than this, groups start closed. */
const MOST_SHOWN_AT_FIRST = 40;

/** Tasks by prefix or by label, each with its status. */
export class TasksView extends Tree {
  constructor(projects: Projects) {
    super('swage.tasks', projects);
    this.disposables.push(
      vscode.workspace.onDidChangeConfiguration(
        (change) => change.affectsConfiguration('swage.groupTasksBy') && this.redraw(),
      ),
    );
  }

  protected nodesOf(project: Project): TreeNode[] {
    const { listing, trouble } = project;
    if (trouble) return [remark(trouble, 'warning')];
    if (!listing) return [remark('Loading…', 'loading~spin')];
    const errors = listing.diagnostics.filter(({ severity }) => severity === 'error').length;
    const showProblems = { command: 'workbench.actions.view.problems', title: 'Show Problems' };
    const name = path.basename(project.file);
    const isImplied = standsForBuildFile(name);
    const where = isImplied ? "the project's files" : 'the build files';
    const remarks = errors ? [remark(`${plural(errors, 'error')} in ${where}`, 'error', showProblems)] : [];
    if (!listing.tasks.length && !errors && isImplied) {
      const create = { command: 'swage.createBuildFile', title: 'Create', arguments: [{ file: project.file }] };
      return [remark(`${name} has no tasks. Create a build file to add some`, 'info', create)];
    }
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
    const { text: description } = summarise(members.flatMap(({ name }) => project.tracker.tasks.get(name) ?? []));
    const isOpen = (project.listing?.tasks.length ?? 0) <= MOST_SHOWN_AT_FIRST;
    return {
      file: project.file,
      item: { ...branch(`${project.file} group ${id}`, label, icon, isOpen), description },
      children,
    };
  }

  #taskNode(
    project: Project,
    { name, description, image, builds, debuggable, runner }: TaskInfo,
    label: string,
    group: string,
  ): TreeNode {
    const { file, tracker } = project;
    const status = tracker.tasks.get(name);
    const { text, tone } = taskLookOf(name, status, project.remote.own);
    const hasCluster = project.listing?.environments.some(({ kind }) => kind === 'kubernetes');
    const item: vscode.TreeItem = {
      id: `${file} task ${group} ${name}`,
      label,
      description: text,
      tooltip: linesOf(
        name,
        description,
        runner && `Runs remotely, on ${runner}`,
        builds
          ? `Builds ${builds.join(', ') || 'an image'}`
          : image
            ? `Runs in ${image}`
            : !runner && 'Runs on the host',
        ...(status?.details ?? []),
      ),
      iconPath: toneIcon(tone),
      contextValue: [
        `task ${status?.isActive ? 'active' : 'idle'}`,
        image && 'container',
        debuggable && 'debuggable',
        hasCluster && 'remotable',
      ]
        .filter(Boolean)
        .join(' '),
      command: { command: 'swage.reveal', title: 'Reveal in File', arguments: [{ file, task: name }] },
    };
    return { file, task: name, item };
  }
}
