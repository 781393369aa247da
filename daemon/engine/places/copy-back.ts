import fs from 'node:fs';
import { isWithin, portablePath } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import { removeTree } from '../../system/files';
import { newStagingPath } from '../../system/staging';
import { type FileEntry, signatureOf } from '../../workspace/scan/snapshot';
import { changesBetween, objectionTo } from '../../workspace/write/rewrite';
import { moveFile } from '../../workspace/write/trash';
import type { Outputs } from '../results/outputs';
import type { PlanFiles } from '../results/plan-files';
import type { CollectedFile, PlaceFiles } from '../runtime/places';
import type { Progress } from '../runtime/progress';
import { TaskEnd } from '../runtime/task-end';

interface CopyBack {
  files: PlanFiles;
  stateFolder: string;
  outputs: Outputs;
  place: PlaceFiles;
  /** What the container was given. */
  sent: FileEntry[];
  /** The outputs to bring back. */
  roots: string[];
}

/**
 * Makes the workspace's outputs equal the container's, and brings back the task's edits to its own sources, as a
 * formatter makes them. Returns the sources that were left alone because they changed on the host meanwhile.
 */
export async function copyBack(
  { files, stateFolder, outputs, place, sent, roots }: CopyBack,
  progress: Progress,
): Promise<string[]> {
  const task: Task = outputs.task;
  const sentByPath = new Map(sent.map((item) => [item.path, item]));
  const [hostOutputs, hostSources] = [await files.outputs(task), await files.sources(task)];
  const isOutput = (target: string) => roots.some((root) => isWithin(root, target));
  const isOwnSource = (target: string) =>
    sentByPath.get(target)?.kind === 'file' && hostSources.get(target)?.kind === 'file';
  const staging = newStagingPath(stateFolder);
  try {
    const hostContent = (target: string) =>
      (isOutput(target) ? hostOutputs.get(target) : sentByPath.get(target))?.content;
    const collected = await place.collect(
      {
        staging,
        paths: [...roots, ...task.sources.includes.map(({ base }) => base)],
        hostContent,
        wants: (target) => isOutput(target) || isOwnSource(target),
      },
      progress,
    );
    const made = collected.filter((item) => isOutput(item.path));
    const objection = objectionTo(made, roots);
    if (objection) throw new TaskEnd('failed', `its outputs cannot be brought back: ${objection}`);

    const edited = collected.filter(
      (item) => !isOutput(item.path) && item.kind === 'file' && item.content !== sentByPath.get(item.path)?.content,
    );
    const current = [
      ...hostOutputs.items.filter((item) => isOutput(item.path) && !place.isMounted(item.path)),
      ...edited.flatMap((item) => hostSources.get(item.path) ?? []),
    ];
    const changes = changesBetween(current, [...made, ...edited]);

    const inContainer = new Map(collected.map((item) => [item.path, item]));
    const signature = (item: FileEntry | undefined) => item && signatureOf(item);
    const conflicts = new Set<string>();
    const mayChange = ({ path: target }: FileEntry) => {
      const asSent = signature(sentByPath.get(target));
      if (signature(hostOutputs.get(target) ?? hostSources.get(target)) === asSent || !outputs.isUsersWork(target))
        return true;
      if (signature(inContainer.get(target)) !== asSent) conflicts.add(portablePath(task.directory, target));
      return false;
    };
    await outputs.apply(
      { remove: changes.remove.filter(mayChange), create: changes.create.filter(mayChange) },
      (item: CollectedFile, to) =>
        // Without a staged file the host has the content, and only the mode differs.
        item.staged ? moveFile(item.staged, to) : fs.promises.copyFile(item.path, to),
    );
    return [...conflicts];
  } finally {
    await removeTree(staging);
  }
}
