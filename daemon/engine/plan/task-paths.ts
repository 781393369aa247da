import type { Task } from '../../analysis/resolved';

export function exportedPaths(task: Task): string[] {
  return task.outputs.filter((output) => output.export !== false).map(({ path }) => path);
}

export function unexportedPaths(task: Task): string[] {
  return task.outputs.filter((output) => output.export === false).map(({ path }) => path);
}

/** Whether its result is on an engine, wholly or in part, and so can be neither stored nor restored. */
export function staysOnEngine(task: Task): boolean {
  return task.build !== undefined || unexportedPaths(task).length > 0;
}

/** The same for a task under any prefix and from any root file. */
export function taskIdOf({ directory, definition: { instance, key } }: Task): string {
  // `with` makes several tasks of one definition.
  return JSON.stringify([directory, instance.file.path, key.value, ...instance.inputs]);
}
