import { TaskEnd } from '../../engine/runtime/task-end';

export function portInUse(host: number, container: number): TaskEnd {
  return new TaskEnd(
    'scheduling-failed',
    `port ${host} is already in use on this machine. Free it, or publish another, as in "${host + 1}:${container}"`,
  );
}
