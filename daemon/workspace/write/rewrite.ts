// The one place that changes the user's files: restoring, copying back from a container, and cleaning.

import fs from 'node:fs';
import path from 'node:path';
import { codeOf } from '../../../schema/errors';
import { ancestorsOf } from '../../analysis/paths';
import { logFailure } from '../../system/cleanup';
import { raw } from '../../system/file-names';
import type { FileThreads } from '../../system/file-threads';
import { listIfPresent, lstatIfPresent, removeFile } from '../../system/files';
import { advance, amountOf, type Listener, type Meter, metered } from '../../system/meter';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import { sameStamp } from '../../system/stamps';
import type { ScannedEntry } from '../scan/snapshot';
import { byPath, type FileEntry, signatureOf } from '../scan/snapshot';
import { Staged } from './staged';
import type { TrashBag } from './trash';

export interface Changes {
  /** Children before their parents. */
  remove: ScannedEntry[];
  /** Parents before their children. */
  create: FileEntry[];
}

/** What turns `current` into `wanted`. */
export function changesBetween(current: readonly ScannedEntry[], desired: readonly FileEntry[]): Changes {
  const missingFrom = (others: Map<string, FileEntry>) => (entry: FileEntry) => {
    const other = others.get(entry.path);
    return !other || signatureOf(other) !== signatureOf(entry);
  };
  const byDepth = (a: FileEntry, b: FileEntry) => a.path.length - b.path.length;
  return {
    remove: current
      .filter(missingFrom(byPath(current.length ? desired : [])))
      .sort(byDepth)
      .reverse(),
    create: desired.filter(missingFrom(byPath(desired.length ? current : []))).sort(byDepth),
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
  /** Writes each file, with its mode, to the new path that `placeOf` gives. If it throws, nothing has been changed. */
  provide(files: FileEntry[], placeOf: (file: FileEntry) => string, meter: Meter): Promise<void>;
  /** Whether a task is known to have made this content from nothing, so that it need not go to the trash. */
  isDisposable(item: FileEntry): boolean;
  trash: TrashBag;
  threads: FileThreads;
  listener?: Listener;
  /** What the listener hears `provide` called. */
  verb: string;
}

/** All that is new is made before anything is removed or replaced. */
export async function applyChanges({ remove, create }: Changes, rewrite: Rewrite): Promise<void> {
  const { provide, isDisposable, trash, threads, listener, verb } = rewrite;
  const modes = new Map<string, number>();
  const opened = new Set<string>();
  /** Tools such as Go leave folders read-only. */
  const open = (folder: string) => {
    if (opened.has(folder)) return;
    opened.add(folder);
    try {
      fs.accessSync(raw(folder), fs.constants.W_OK);
    } catch (error) {
      if (codeOf(error) === 'ENOENT') return void fs.mkdirSync(raw(folder), { recursive: true });
      if (codeOf(error) !== 'EACCES') throw error;
      modes.set(folder, fs.statSync(raw(folder)).mode);
      fs.chmodSync(raw(folder), 0o700);
    }
  };
  /** What is there may have been written since the scan, and is then the user's. */
  const rescue = async (target: string, scanned: ScannedEntry | undefined) => {
    const now = lstatIfPresent(target);
    if (now && !now.isDirectory() && !(scanned && sameStamp(scanned, now) && isDisposable(scanned)))
      await trash.take(target);
  };
  const staged = new Staged();
  const replaced = new Map<string, ScannedEntry>();

  async function clear(meter: Meter): Promise<void> {
    // A file that is replaced stays until its successor takes its place.
    const successors = new Set([...staged.tops.keys()].flatMap(({ kind, path }) => (kind === 'file' ? path : [])));
    for (const entry of remove)
      if (entry.kind !== 'folder' && successors.has(entry.path)) replaced.set(entry.path, entry);
    const isLeaving = (entry: ScannedEntry) => entry.kind !== 'folder' && !replaced.has(entry.path);
    const gone = new Set<ScannedEntry>();
    await threads.each({
      job: 'removeUnchanged',
      items: remove.filter((entry) => isLeaving(entry) && isDisposable(entry)),
      meter,
      inputOf: ({ path, size, mtimeMs, ctimeMs, ino, mode }) => ({ path, size, mtimeMs, ctimeMs, ino, mode }),
      onResult: (entry, isGone) => void (isGone && gone.add(entry)),
    });
    for (const entry of remove) {
      if (gone.has(entry) || replaced.has(entry.path)) continue;
      if (isOverdue()) await yieldToEventLoop();
      const removeOne = async () => {
        if (entry.kind === 'folder') return removeIfEmpty(entry.path);
        await rescue(entry.path, entry);
        removeFile(entry.path);
        advance(meter.count, { files: 1 });
      };
      await removeOne().catch((error) => {
        if (codeOf(error) === 'EACCES') open(path.dirname(entry.path));
        else if (codeOf(error) !== 'ENOENT') throw error;
        return removeOne();
      });
    }
  }

  async function publish(place: string, target: string, isFolder: boolean): Promise<void> {
    if (isOverdue()) await yieldToEventLoop();
    const there = isFolder ? lstatIfPresent(target) : undefined;
    if (!there) {
      if (!isFolder) await rescue(target, replaced.get(target));
      return fs.renameSync(raw(place), raw(target));
    }
    // It is one that was not removed, or whose name differs only in case.
    if (there.isSymbolicLink()) throw new Error(`${target} is a symbolic link, and Swage does not write through links`);
    if (!there.isDirectory()) throw new Error(`${target} is in the way of a folder`);
    // Somebody has made the folder meanwhile.
    for (const name of listIfPresent(place)) {
      const inner = path.join(place, name);
      await publish(inner, path.join(target, name), fs.lstatSync(raw(inner)).isDirectory());
    }
    fs.rmdirSync(raw(place));
  }

  try {
    const files = create.filter(({ kind }) => kind === 'file');
    await metered(listener, verb, amountOf(files), async (meter) => {
      await staged.lay(create, open);
      await provide(files, (file) => staged.placeOf(file), meter);
    });
    // Once begun, a replacement is carried through.
    const remover = create.length ? listener && { activity: listener.activity } : listener;
    await metered(remover, 'removing', { files: remove.filter(({ kind }) => kind !== 'folder').length }, clear);
    for (const [entry, place] of staged.tops) await publish(place, entry.path, entry.kind === 'folder');
    for (const entry of create) if (entry.kind === 'folder') modes.set(entry.path, entry.mode);
  } catch (error) {
    await staged.discard().catch(logFailure('removing staged files'));
    throw error;
  } finally {
    for (const [folder, mode] of [...modes].sort(([a], [b]) => b.length - a.length)) {
      if (isOverdue()) await yieldToEventLoop();
      const stats = lstatIfPresent(folder);
      if (stats?.isDirectory() && (stats.mode & 0o777) !== (mode & 0o777)) fs.chmodSync(raw(folder), mode & 0o777);
    }
  }
}

/** A `provide` from a function that writes one file's content. */
export function oneByOne<T extends FileEntry>(
  write: (file: T, to: string) => Promise<void> | void,
): Rewrite['provide'] {
  return async (files, placeOf, { count }) => {
    for (const file of files) {
      if (isOverdue()) await yieldToEventLoop();
      const place = placeOf(file);
      await write(file as T, place);
      fs.chmodSync(raw(place), file.mode & 0o777);
      advance(count, { files: 1, bytes: file.size });
    }
  };
}

/** A folder stays if something in it was left alone. */
function removeIfEmpty(folder: string): void {
  try {
    fs.rmdirSync(raw(folder));
  } catch (error) {
    if (!['ENOTEMPTY', 'EEXIST', 'ENOENT', 'EBUSY'].includes(codeOf(error) ?? '')) throw error;
  }
}
