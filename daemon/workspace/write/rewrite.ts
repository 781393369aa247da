// The one place that changes the user's files: restoring, copying back from a container, and cleaning.

import fs from 'node:fs';
import path from 'node:path';
import { codeOf } from '../../../schema/errors';
import { ancestorsOf } from '../../analysis/paths';
import { raw } from '../../system/file-names';
import { lstatIfPresent, removeFile, temporaryBeside } from '../../system/files';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import type { ScannedEntry } from '../scan/snapshot';
import { type FileEntry, signatureOf } from '../scan/snapshot';
import { sameStamp } from '../scan/stamps';
import type { TrashBag } from './trash';

export interface Changes {
  /** Children before their parents. */
  remove: ScannedEntry[];
  /** Parents before their children. */
  create: FileEntry[];
}

/** What turns `current` into `wanted`. */
export function changesBetween(current: readonly ScannedEntry[], desired: readonly FileEntry[]): Changes {
  const index = (entries: readonly FileEntry[]) => new Map(entries.map((entry) => [entry.path, entry]));
  const missingFrom = (others: Map<string, FileEntry>) => (entry: FileEntry) => {
    const other = others.get(entry.path);
    return !other || signatureOf(other) !== signatureOf(entry);
  };
  const byDepth = (a: FileEntry, b: FileEntry) => a.path.length - b.path.length;
  return {
    remove: current
      .filter(missingFrom(index(desired)))
      .sort(byDepth)
      .reverse(),
    create: desired.filter(missingFrom(index(current))).sort(byDepth),
  };
}

/**
 * Why these entries may not be written as the content of `roots` or as matches below `globBases`, if they may not. They come from a cache or a
 * container, so nothing about them is taken on trust.
 */
export function objectionTo(
  entries: readonly FileEntry[],
  roots: string[],
  globBases: string[] = [],
  show = (target: string) => target,
): string | undefined {
  const folders = new Set(entries.filter(({ kind }) => kind === 'folder').map((entry) => entry.path));
  const seen = new Set<string>();
  for (const entry of entries) {
    const parent = path.dirname(entry.path);
    // `/` is its own parent, so an entry for it would make every path pass this check.
    const hasParent = parent !== entry.path && folders.has(parent);
    const isTopRoot =
      !hasParent && roots.includes(entry.path) && !roots.some((root) => entry.path.startsWith(root + path.sep));
    const isMatch = globBases.includes(entry.path) || globBases.includes(parent);
    if (!(hasParent || isTopRoot || isMatch) || seen.has(entry.path))
      return `${show(entry.path)} lies outside the declared outputs`;
    seen.add(entry.path);
  }
  const link = [...roots, ...globBases.map((base) => path.join(base, '*'))].map(linkAbove).find(Boolean);
  return link && `${show(link)} is a symbolic link, and Swage does not write through links`;
}

export function linkAbove(target: string): string | undefined {
  for (const ancestor of ancestorsOf(target)) {
    if (!lstatIfPresent(ancestor)) continue;
    if (fs.existsSync(ancestor) && fs.realpathSync.native(ancestor) === ancestor) return undefined;
    return [ancestor, ...ancestorsOf(ancestor)].find((candidate) => lstatIfPresent(candidate)?.isSymbolicLink());
  }
  return undefined;
}

export interface Rewrite {
  /** Writes a file's content to a new path. */
  provide(entry: FileEntry, to: string): Promise<void> | void;
  /** Whether a task is known to have made this content from nothing, so that it need not go to the trash. */
  isDisposable(item: FileEntry): boolean;
  trash: TrashBag;
}

export async function applyChanges(
  { remove, create }: Changes,
  { provide, isDisposable, trash }: Rewrite,
): Promise<void> {
  const modes = new Map<string, number>();
  /** Tools such as Go leave folders read-only. */
  const inParent = async (target: string, change: () => Promise<void> | void) => {
    if (isOverdue()) await yieldToEventLoop();
    try {
      await change();
    } catch (error) {
      const parent = path.dirname(target);
      if (codeOf(error) === 'ENOENT') fs.mkdirSync(raw(parent), { recursive: true });
      else if (codeOf(error) === 'EACCES') {
        modes.set(parent, fs.statSync(raw(parent)).mode);
        fs.chmodSync(raw(parent), 0o700);
      } else throw error;
      await change();
    }
  };

  /** What is there may have been written since the scan, and is then the user's. */
  const rescue = async (target: string, scanned: ScannedEntry | undefined) => {
    const now = lstatIfPresent(target);
    if (now && !now.isDirectory() && !(scanned && sameStamp(scanned, now) && isDisposable(scanned)))
      await trash.take(target);
  };
  // A file that is replaced stays until its successor is ready.
  const newFiles = new Set(create.filter(({ kind }) => kind === 'file').map((entry) => entry.path));
  const replaced = new Map<string, ScannedEntry>();
  for (const entry of remove) {
    await inParent(entry.path, async () => {
      if (entry.kind === 'folder') return removeIfEmpty(entry.path);
      if (newFiles.has(entry.path)) return void replaced.set(entry.path, entry);
      await rescue(entry.path, entry);
      removeFile(entry.path);
    });
  }
  for (const entry of create) {
    await inParent(entry.path, async () => {
      if (entry.kind === 'link') return fs.symlinkSync(raw(entry.content), raw(entry.path));
      if (entry.kind === 'file') return writeFile(entry, provide, () => rescue(entry.path, replaced.get(entry.path)));
      fs.mkdirSync(raw(entry.path), { recursive: true });
      // mkdir also succeeds on a link to a folder: one that was not removed, or whose name differs only in case.
      if (!fs.lstatSync(raw(entry.path)).isDirectory())
        throw new Error(`${entry.path} is a symbolic link, and Swage does not write through links`);
      modes.set(entry.path, entry.mode);
    });
  }
  for (const [folder, mode] of [...modes].reverse())
    if (lstatIfPresent(folder)?.isDirectory()) fs.chmodSync(raw(folder), mode & 0o777);
}

async function writeFile(entry: FileEntry, provide: Rewrite['provide'], rescue: () => Promise<void>): Promise<void> {
  const temporary = temporaryBeside(entry.path);
  try {
    await provide(entry, temporary);
    fs.chmodSync(raw(temporary), entry.mode & 0o777);
    await rescue();
    fs.renameSync(raw(temporary), raw(entry.path));
  } catch (error) {
    fs.rmSync(raw(temporary), { force: true });
    throw error;
  }
}

/** A folder stays if something in it was left alone. */
function removeIfEmpty(folder: string): void {
  try {
    fs.rmdirSync(raw(folder));
  } catch (error) {
    if (!['ENOTEMPTY', 'EEXIST', 'ENOENT', 'EBUSY'].includes(codeOf(error) ?? '')) throw error;
  }
}
