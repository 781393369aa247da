// The one place that changes the user's files: restoring, copying back from a container, and cleaning.
import fs from 'node:fs';
import path from 'node:path';
import { codeOf } from '../../../schema/errors';
import { ancestorsOf } from '../../analysis/paths';
import { lstatIfPresent, temporaryBeside } from '../../system/files';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import { type FileEntry, signatureOf } from '../scan/snapshot';
import type { TrashBag } from './trash';

export interface Changes {
  /** Children before their parents. */
  remove: FileEntry[];
  /** Parents before their children. */
  create: FileEntry[];
}

/** What turns `current` into `wanted`. */
export function changesBetween(current: readonly FileEntry[], wanted: readonly FileEntry[]): Changes {
  const index = (items: readonly FileEntry[]) => new Map(items.map((item) => [item.path, item]));
  const missingFrom = (others: Map<string, FileEntry>) => (item: FileEntry) => {
    const other = others.get(item.path);
    return !other || signatureOf(other) !== signatureOf(item);
  };
  const byDepth = (a: FileEntry, b: FileEntry) => a.path.length - b.path.length;
  return {
    remove: current
      .filter(missingFrom(index(wanted)))
      .sort(byDepth)
      .reverse(),
    create: wanted.filter(missingFrom(index(current))).sort(byDepth),
  };
}

/**
 * Why these items may not be written as the content of `roots`, if they may not. They come from a cache or a
 * container, so nothing about them is taken on trust.
 */
export function objectionTo(items: readonly FileEntry[], roots: string[]): string | undefined {
  const folders = new Set(items.filter(({ kind }) => kind === 'folder').map((item) => item.path));
  const seen = new Set<string>();
  for (const item of items) {
    const parent = path.dirname(item.path);
    // The top of a file system is its own parent, and would vouch for every path.
    const hasParent = parent !== item.path && folders.has(parent);
    const isTopRoot =
      !hasParent && roots.includes(item.path) && !roots.some((root) => item.path.startsWith(root + path.sep));
    if (!(hasParent || isTopRoot) || seen.has(item.path)) return `${item.path} lies outside the declared outputs`;
    seen.add(item.path);
  }
  const link = roots.map(linkAbove).find(Boolean);
  return link && `${link} is a symbolic link, and Swage does not write through links`;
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
  provide(item: FileEntry, to: string): Promise<void> | void;
  /** Whether Swage wrote this content or holds a copy, so that it need not go to the trash. */
  isOurs(item: FileEntry): boolean;
  trash: TrashBag;
}

export async function applyChanges({ remove, create }: Changes, { provide, isOurs, trash }: Rewrite): Promise<void> {
  const modes = new Map<string, number>();
  /** Tools such as Go leave folders read-only. */
  const inParent = async (target: string, change: () => Promise<void> | void) => {
    if (isOverdue()) await yieldToEventLoop();
    try {
      await change();
    } catch (error) {
      const parent = path.dirname(target);
      if (codeOf(error) === 'ENOENT') fs.mkdirSync(parent, { recursive: true });
      else if (codeOf(error) === 'EACCES') {
        modes.set(parent, fs.statSync(parent).mode);
        fs.chmodSync(parent, 0o700);
      } else throw error;
      await change();
    }
  };

  const replaced = new Set(create.filter(({ kind }) => kind === 'file').map((item) => item.path));
  for (const item of remove) {
    await inParent(item.path, () => {
      if (item.kind === 'folder') return removeIfEmpty(item.path);
      if (!isOurs(item)) return lstatIfPresent(item.path) && trash.take(item.path);
      return replaced.has(item.path) ? undefined : fs.rmSync(item.path, { force: true });
    });
  }
  for (const item of create) {
    await inParent(item.path, async () => {
      if (item.kind === 'link') return fs.symlinkSync(item.content, item.path);
      if (item.kind === 'file') return writeFile(item, provide);
      fs.mkdirSync(item.path, { recursive: true });
      // A link satisfies mkdir: one that was left alone, or one whose name differs only in case.
      if (!fs.lstatSync(item.path).isDirectory())
        throw new Error(`${item.path} is a symbolic link, and Swage does not write through links`);
      modes.set(item.path, item.mode);
    });
  }
  for (const [folder, mode] of [...modes].reverse())
    if (lstatIfPresent(folder)?.isDirectory()) fs.chmodSync(folder, mode & 0o777);
}

async function writeFile(item: FileEntry, provide: Rewrite['provide']): Promise<void> {
  const temporary = temporaryBeside(item.path);
  try {
    await provide(item, temporary);
    fs.chmodSync(temporary, item.mode & 0o777);
    fs.renameSync(temporary, item.path);
  } catch (error) {
    fs.rmSync(temporary, { force: true });
    throw error;
  }
}

/** A folder stays if something in it was left alone. */
function removeIfEmpty(folder: string): void {
  try {
    fs.rmdirSync(folder);
  } catch (error) {
    if (!['ENOTEMPTY', 'EEXIST', 'ENOENT', 'EBUSY'].includes(codeOf(error) ?? '')) throw error;
  }
}
