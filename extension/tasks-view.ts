import { hasEnded, type TaskInfo } from '../schema/reports';
import { formatDuration } from '../schema/units';
import { iconOf } from './looks';
import type { Project } from './project';
import type { Projects } from './projects';
import { Tree, type TreeNode } from './tree';

export class TasksView extends Tree {
  constructor(projects: Projects) {
    super('swage.tasks', projects);
  }

  protected nodesOf(project: Project): TreeNode[] {
    return (project.listing?.tasks ?? []).map((task) => taskNode(project, task));
  }
}

function taskNode({ file, tracker }: Project, { name, description }: TaskInfo): TreeNode {
  const latest = tracker.latest(name)?.task;
  const isActive = latest && !hasEnded(latest.phase);
  const item = {
    id: `${file} ${name}`,
    label: name,
    description:
      latest && `${latest.phase}${latest.startedAt && !isActive ? ` in ${formatDuration(latest.durationMs)}` : ''}`,
    tooltip: description,
    iconPath: iconOf(latest?.phase),
    contextValue: isActive ? 'task active' : 'task idle',
  };
  return { file, task: name, item };
}
