// What goes into a container, and what comes back.
import fs from 'node:fs';
import { isWithin, portablePath } from '../../analysis/paths';
import type { Task, Work } from '../../analysis/resolved';
import { removeTree } from '../../system/files';
import { newStagingPath } from '../../system/staging';
import { type FileEntry, signatureOf } from '../../workspace/scan/snapshot';
import { changesBetween, objectionTo } from '../../workspace/write/rewrite';
import { moveFile } from '../../workspace/write/trash';
import { exportedPaths, type Fingerprinter, unexportedPaths } from '../results/fingerprinter';
import type { Outputs } from '../results/outputs';
import { type CollectedFile, type PlaceFiles, type PlaceSpec, type Progress, TaskEnd } from '../runtime/runtime';

/** A task sees its sources and its outputs, and those of all its deps. */
export async function visibleItems(inspector: Fingerprinter, work: Work): Promise<FileEntry[]> {
  const items = new Map<string, FileEntry>();
  for (const owner of inspector.plan.visibleTo(work)) {
    const snapshots = [
      await inspector.sources(owner),
      ...(owner.kind === 'task' ? [await inspector.outputs(owner)] : []),
    ];
    for (const snapshot of snapshots) for (const item of snapshot.items) items.set(item.path, item);
  }
  return [...items.values()];
}

export function visiblePaths(
  { plan, parts }: Fingerprinter,
  work: Work,
): Pick<PlaceSpec, 'paths' | 'unexportedPaths' | 'itemsAt'> {
  const owners = work.kind === 'task' && !work.image ? [] : plan.visibleTo(work);
  const tasks = owners.filter((owner) => owner.kind === 'task');
  const bases = owners.flatMap(({ sources }) => sources.includes.map(({ base }) => base));
  return {
    paths: [...new Set([...bases, ...tasks.flatMap(exportedPaths)])],
    unexportedPaths: [...new Set(tasks.flatMap(unexportedPaths))],
    itemsAt: async (target) => (await parts.scanner.trees(`mount ${target}`, target, [target])).items,
  };
}

interface CopyBack {
  inspector: Fingerprinter;
  outputs: Outputs;
  files: PlaceFiles;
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
  { inspector, outputs, files, sent, roots }: CopyBack,
  progress: Progress,
): Promise<string[]> {
  const task: Task = outputs.task;
  const sentByPath = new Map(sent.map((item) => [item.path, item]));
  const [hostOutputs, hostSources] = [await inspector.outputs(task), await inspector.sources(task)];
  const isOutput = (target: string) => roots.some((root) => isWithin(root, target));
  const isOwnSource = (target: string) =>
    sentByPath.get(target)?.kind === 'file' && hostSources.get(target)?.kind === 'file';
  const staging = newStagingPath(inspector.parts.stateFolder);
  try {
    const hostContent = (target: string) =>
      (isOutput(target) ? hostOutputs.get(target) : sentByPath.get(target))?.content;
    const collected = await files.collect(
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
      ...hostOutputs.items.filter((item) => isOutput(item.path) && !files.isMounted(item.path)),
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
