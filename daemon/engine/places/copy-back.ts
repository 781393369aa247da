import fs from 'node:fs';
import { outputHolding } from '../../analysis/keys/outputs';
import { foldersAbove, isWithin } from '../../analysis/paths';
import type { Output } from '../../analysis/resolved';
import { shownPath } from '../../analysis/shown';
import { raw } from '../../system/file-names';
import { removeTree } from '../../system/files';
import { newStagingPath } from '../../system/staging';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { signatureOf } from '../../workspace/scan/snapshot';
import { changesBetween, oneByOne } from '../../workspace/write/rewrite';
import { moveFile } from '../../workspace/write/trash';
import { objectionToOutputs } from '../plan/task-paths';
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
  wanted: Output[];
}

export interface CopiedBack {
  /** The paths that the task wrote, with new content or the same. */
  written: Set<string>;
  /** The sources that were left alone, because they changed on the host too. */
  conflicts: string[];
}

/**
 * Does to the workspace what the task did to its outputs and, as a formatter does, to its own sources. What the task
 * left alone stays as it is on the host, however it has changed there.
 */
export async function copyBack(
  { files, stateFolder, outputs, place, sent, wanted }: CopyBack,
  progress: Progress,
): Promise<CopiedBack> {
  const { task } = outputs;
  const asSent = new Map(sent.map((item) => [item.path, item]));
  const isOutput = (target: string) => outputHolding({ ...task, outputs: wanted }, target) !== undefined;
  const globs = wanted.flatMap(({ pattern }) => (pattern.glob ? pattern : []));
  const sources = await files.wholeSources(task);
  const isOwnSource = (target: string) => asSent.get(target)?.kind === 'file' && sources.get(target)?.kind === 'file';
  const staging = newStagingPath(stateFolder);
  try {
    const collected = await place.collect(
      {
        staging,
        paths: [...wanted.map(({ path }) => path), ...task.sources.includes.map(({ base }) => base)],
        hostContent: (target) => asSent.get(target)?.content,
        wants: (target, kind) =>
          isOutput(target) ||
          isOwnSource(target) ||
          (kind === 'folder' && globs.some(({ base }) => isWithin(base, target))),
      },
      progress,
    );
    const aboveMatches = foldersAbove(
      globs.length ? collected.flatMap(({ path }) => (isOutput(path) ? path : [])) : [],
    );
    const made = collected.filter(
      ({ path }) => isOutput(path) || (aboveMatches.has(path) && !isWithin(path, task.directory)),
    );
    const objection = objectionToOutputs(task, made);
    if (objection) throw new TaskEnd('failed', `its outputs cannot be brought back: ${objection}`);

    const edited = collected.filter(
      ({ path, kind, content }) => !isOutput(path) && kind === 'file' && content !== asSent.get(path)?.content,
    );
    const inContainer = new Map([...made, ...edited].map((item) => [item.path, item]));
    const [hostOutputs, hostSources, ownership] = [
      await outputs.scan(),
      await files.wholeSources(task),
      outputs.ownership(),
    ];
    const onHost = (target: string) => hostOutputs.get(target) ?? hostSources.get(target);
    const signature = (item: FileEntry | undefined) => item && signatureOf(item);
    const touched = [
      ...new Set([
        ...inContainer.keys(),
        ...[...asSent.keys()].filter((target) => isOutput(target) && !place.isMounted(target)),
      ]),
    ].filter((target) => signature(inContainer.get(target)) !== signature(asSent.get(target)));
    const conflicts = new Set(
      touched.filter((target) => {
        const [now, before] = [onHost(target), asSent.get(target)];
        const isContested =
          signature(now) !== signature(before) && signature(now) !== signature(inContainer.get(target));
        return isContested && ownership.isProtected(now ?? (before as FileEntry));
      }),
    );
    const applied = touched.filter((target) => !conflicts.has(target));
    await outputs.apply(
      changesBetween(
        applied.flatMap((target) => onHost(target) ?? []),
        applied.flatMap((target) => inContainer.get(target) ?? []),
      ),
      // Without a staged file the host has the content, and only the mode differs.
      oneByOne((item: CollectedFile, to) =>
        item.staged ? moveFile(item.staged, to) : fs.promises.copyFile(raw(item.path), raw(to)),
      ),
      progress,
    );
    const isInPlace = (item: FileEntry) => signature(onHost(item.path)) === signatureOf(item);
    const rewritten = made.filter((item) => item.isWritten && isInPlace(item)).map(({ path }) => path);
    return {
      written: new Set([...applied, ...rewritten]),
      conflicts: [...conflicts].map((target) => shownPath(task, target)),
    };
  } finally {
    await removeTree(staging);
  }
}
