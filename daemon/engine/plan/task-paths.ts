import { outputHolding } from '../../analysis/keys/outputs';
import { mayHoldSources, patternCovers } from '../../analysis/patterns/sources';
import type { Output, Task } from '../../analysis/resolved';
import { shownPath } from '../../analysis/shown';
import { lstatIfPresent } from '../../system/files';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { objectionTo } from '../../workspace/write/rewrite';

export function exportedPaths(task: Task): string[] {
  return task.outputs.filter((output) => output.export !== false).map(({ path }) => path);
}

export function unexportedPaths(task: Task): string[] {
  return task.outputs.filter((output) => output.export === false).map(({ path }) => path);
}

/** The outputs to leave out of a watch on sources. A glob's folder may hold sources too. */
export function wholeOutputPaths(task: Task): string[] {
  return task.outputs.filter(({ pattern }) => !pattern.glob).map(({ path }) => path);
}

/** Why these entries may not be written as a task's outputs, if they may not. */
export function objectionToOutputs(task: Task, items: readonly FileEntry[]): string | undefined {
  const stray = items.find(
    ({ kind, path }) => !outputHolding(task, path) && !(kind === 'folder' && mayHoldSources(task.outputSet, path)),
  );
  if (stray) return `${shownPath(task, stray.path)} lies outside the declared outputs`;
  const basesOf = (isGlob: boolean) =>
    task.outputSet.includes.filter(({ glob }) => !!glob === isGlob).map(({ base }) => base);
  return objectionTo(items, basesOf(false), basesOf(true), (path) => shownPath(task, path));
}

/** The first output that is neither there nor optional. A folder that Swage made for the task counts once it is used. */
export function missingOutputOf(task: Task, items: readonly FileEntry[]): Output | undefined {
  return task.outputs.find(({ path, pattern, isFolder, isOptional, export: exported }) => {
    const isPart = (item: FileEntry) => patternCovers(pattern, item.path) && !(isFolder && item.path === path);
    return exported && !isOptional && !items.some(isPart);
  });
}

/** Whether a source that is an output too is named by itself, as a lock file is, and not as part of a folder. */
export function isNamedOutput(task: Task, path: string): boolean {
  return task.outputs.some((output) => output.path === path) && !lstatIfPresent(path)?.isDirectory();
}

/** A task without outputs may have effects elsewhere, as a deployment does. A report says nothing against that. */
export function mayHaveEffects({ outputs, isPure }: Task): boolean {
  return !isPure && outputs.every(({ isReport }) => isReport);
}

/** Whether its result is on an engine, wholly or in part, and so can be neither stored nor restored. */
export function staysOnEngine(task: Task): boolean {
  return task.build !== undefined || unexportedPaths(task).length > 0;
}

/** The same for a task under any prefix and from any root file. */
export function taskIdOf({ directory, definition: { instance, key, combination } }: Task): string {
  // `with` makes several tasks of one definition.
  const values = (combination ?? []).map(({ value }) => value.value);
  return JSON.stringify([directory, instance.file.path, key.value, ...instance.inputs, ...values]);
}
