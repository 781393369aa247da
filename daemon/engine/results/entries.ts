// Between a task's files and a cache entry.

import { outputHolding } from '../../analysis/keys/outputs';
import { isWithin, portablePath, resolvePortable } from '../../analysis/paths';
import { isSource } from '../../analysis/patterns/sources';
import type { Task } from '../../analysis/resolved';
import type { Entry, StoredFile } from '../../cache/entry';
import { sha256, shortHash } from '../../system/hash';
import type { FileEntry, Snapshot } from '../../workspace/scan/snapshot';
import { signatureOf } from '../../workspace/scan/snapshot';
import { exportedPaths } from '../plan/task-paths';

/** Where a result that is good for one checkout alone is stored, so that it displaces no other checkout's. */
export function localKeyOf(key: string, workspace: string): string {
  return sha256(`${key}\0${workspace}`);
}

export function storedFilesOf({ base, items }: Snapshot): StoredFile[] {
  return items.map(({ path: itemPath, kind, content, mode, size }) => ({
    path: portablePath(base, itemPath),
    kind,
    content,
    mode: process.platform === 'win32' ? modeFromWindows(mode) : mode & 0o777,
    size: kind === 'file' ? size : 0,
  }));
}

/** Windows tells only whether a file is read-only. As in a container, any may be a program. */
function modeFromWindows(mode: number): number {
  return 0o555 | (mode & 0o200);
}

/** Earlier releases stored Windows' own modes, with which no folder can be entered. */
function hasWindowsModes({ outputs }: Entry): boolean {
  return outputs.some(({ kind }) => kind === 'folder') && outputs.every(({ mode }) => mode === 0o666 || mode === 0o444);
}

const placed = new WeakMap<Entry, { task: Task; files: FileEntry[] }>();

export function filesOf(task: Task, entry: Entry): FileEntry[] {
  const known = placed.get(entry);
  const files = known?.task === task ? known.files : place(task, entry);
  placed.set(entry, { task, files });
  return files;
}

function place(task: Task, entry: Entry): FileEntry[] {
  const isFromWindows = hasWindowsModes(entry);
  const files = entry.outputs.map(({ path, kind, content, mode, size }) => ({
    path: resolvePortable(task.directory, path),
    kind,
    content,
    mode: isFromWindows ? modeFromWindows(mode) : mode,
    size,
  }));
  if (!entry.isLegacy) return files;
  // Format 1 took in the task's own sources, tools' scratch folders and repositories.
  const isLeftOut = (target: string) =>
    exportedPaths(task).some((root) => isWithin(root, target)) && !outputHolding(task, target);
  return files.filter(
    (item) => !isLeftOut(item.path) && (item.kind === 'folder' || !isSource(task.sources, item.path)),
  );
}

/** Stands for a file in an entry's `found`, without telling others its name. */
export function digestOfFound(task: Task, item: FileEntry): string {
  return shortHash(`${portablePath(task.directory, item.path)}\0${signatureOf(item)}`, 24);
}

/** Those of an entry's `found` that are in the outputs now. */
export function foundAmong(task: Task, { found }: Pick<Entry, 'found'>, outputs: Snapshot): FileEntry[] {
  const digests = new Set(found);
  return digests.size ? outputs.items.filter((item) => digests.has(digestOfFound(task, item))) : [];
}
