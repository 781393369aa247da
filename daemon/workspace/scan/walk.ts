import fs from 'node:fs';
import path from 'node:path';
import { messageOf, UserError } from '../../../schema/errors';
import type { SourcePattern } from '../../analysis/patterns/sources';
import { decodePath, hasRawBytes, raw } from '../../system/file-names';
import { isAbsent, listIfPresent, lstatIfPresent } from '../../system/files';
import { hashLargeFile, hashSmallFile, SMALL_FILE_BYTES } from '../../system/hash';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import { isStaged } from '../../system/staging';
import { isSettled, sameStamp } from '../../system/stamps';
import type { HashCache } from './hash-cache';
import { targetOf } from './links';
import type { Gaps, ScannedEntry } from './snapshot';
import { addToManifest, type StatManifest } from './stat-manifest';

/** Above this many paths, the memory that a manifest takes matters more than the time that it saves. */
const MOST_IN_MANIFEST = 50_000;

type Listed = Pick<fs.Dirent, 'name' | 'isDirectory' | 'isSymbolicLink'>;

/** One pass over some files. It hashes those whose stamps have changed or are too recent to trust. */
export class Walk {
  readonly entries: ScannedEntry[] = [];
  readonly links: string[] = [];
  readonly #startedAt = Date.now();
  readonly gaps: Gaps = { searched: [], leftOut: [] };
  /** Dropped if equal stamps would not prove that nothing changed, as after a very recent write. */
  manifest: StatManifest | undefined = { paths: [], stamps: [], folders: [] };

  constructor(
    readonly hashes: HashCache,
    public isLeftOut: (target: string) => boolean,
  ) {}

  /** With `isShallow`, what is in a folder is not looked at. */
  async tree(root: string, { isShallow = false } = {}): Promise<void> {
    const pending = [root];
    for (let target = pending.pop(); target !== undefined; target = pending.pop()) {
      if (this.isLeftOut(target)) {
        this.gaps.leftOut.push(target);
        continue;
      }
      if (isOverdue()) await yieldToEventLoop();
      try {
        const stats = lstatIfPresent(target);
        const cached = stats && this.hashes.get(target);
        // The cached path is the same text, which is then kept once.
        if (this.manifest) addToManifest(this.manifest, cached?.path ?? target, stats);
        if (!stats && target === root) this.gaps.searched.push(path.dirname(root));
        if (!stats) continue;
        if (hasRawBytes(target) || this.entries.length > MOST_IN_MANIFEST) this.manifest = undefined;
        const entry = cached?.isSettled && sameStamp(cached, stats) ? cached : await this.#read(target, stats, cached);
        if (!entry) continue;
        this.entries.push(entry);
        if (!entry.isSettled && entry.kind !== 'folder') this.manifest = undefined;
        if (entry.kind === 'link') this.links.push(target);
        if (entry.kind !== 'folder' || isShallow) continue;
        const names = listIfPresent(target);
        this.manifest?.folders.push({ path: target, names });
        for (const name of names) pending.push(target + path.sep + name);
      } catch (error) {
        this.manifest = undefined;
        if (!isAbsent(error)) throw unreadable(target, error);
      }
    }
  }

  async matches(
    { base }: SourcePattern,
    glob: NonNullable<SourcePattern['glob']>,
    { followsLinks = true } = {},
  ): Promise<void> {
    const pending = [{ folder: base, prefix: '', depth: 1 }];
    for (let next = pending.pop(); next; next = pending.pop()) {
      if (isOverdue()) await yieldToEventLoop();
      // The folder's stamp tells if a file in it has become a folder of the same name.
      const stats = lstatIfPresent(next.folder);
      if (stats && !(stats.isDirectory() && isSettled(stats, Date.now()))) this.manifest = undefined;
      const entries = entriesOf(next.folder);
      this.gaps.searched.push(stats ? next.folder : path.dirname(next.folder));
      if (this.manifest) addToManifest(this.manifest, next.folder, stats);
      if (stats) this.manifest?.folders.push({ path: next.folder, names: entries.map(({ name }) => name) });
      for (const entry of entries) {
        if (entry.isSymbolicLink()) this.manifest = undefined;
        const target = path.join(next.folder, entry.name);
        if (isStaged(target)) this.gaps.leftOut.push(target);
        else if (glob.matches(next.prefix + entry.name)) await this.tree(target);
        else if (
          (followsLinks || entry.isDirectory()) &&
          next.depth < glob.depth &&
          !this.isLeftOut(target) &&
          this.#mayEnter(entry, target, glob.depth)
        ) {
          pending.push({ folder: target, prefix: `${next.prefix}${entry.name}/`, depth: next.depth + 1 });
        }
      }
    }
  }

  /** A `.gitignore` decides what a walk takes, even if it is not taken itself. */
  noteIgnoreFiles(): void {
    for (const folder of this.manifest?.folders.filter(({ names }) => names.includes('.gitignore')) ?? []) {
      const file = path.join(folder.path, '.gitignore');
      const stats = lstatIfPresent(file);
      if (!stats || !isSettled(stats, this.#startedAt)) this.manifest = undefined;
      if (this.manifest) addToManifest(this.manifest, file, stats);
    }
  }

  /** As in a shell, `*` goes through a link to a folder, and `**` does not. */
  #mayEnter(entry: Listed, target: string, depth: number): boolean {
    return (
      entry.isDirectory() || (entry.isSymbolicLink() && Number.isFinite(depth) && targetOf(target)?.isFolder === true)
    );
  }

  async #read(target: string, stats: fs.Stats, cached: ScannedEntry | undefined): Promise<ScannedEntry | undefined> {
    const { size, mtimeMs, ctimeMs, ino, mode } = stats;
    const kind = stats.isFile() ? 'file' : stats.isDirectory() ? 'folder' : stats.isSymbolicLink() ? 'link' : undefined;
    if (!kind) return undefined;
    // Judged before the read: a write after this moment gets a later stamp.
    const settled = isSettled(stats, Date.now());
    let content = kind === 'link' ? linkContentOf(target) : '';
    if (kind === 'file')
      content = (size < SMALL_FILE_BYTES && hashSmallFile(target, size)) || (await hashLargeFile(target));
    if (cached?.content === content && sameStamp(cached, stats)) {
      cached.isSettled = settled;
      return cached;
    }
    const entry: ScannedEntry = { path: target, kind, content, mode, size, mtimeMs, ctimeMs, ino, isSettled: settled };
    this.hashes.set(entry);
    return entry;
  }
}

function entriesOf(folder: string): Listed[] {
  try {
    const entries = fs.readdirSync(raw(folder), { withFileTypes: true });
    if (!entries.some(({ name }) => name.includes('\ufffd'))) return entries;
    return listIfPresent(folder).flatMap((name) => {
      const stats = lstatIfPresent(path.join(folder, name));
      return stats ? Object.assign(stats, { name }) : [];
    });
  } catch (error) {
    if (isAbsent(error)) return [];
    throw unreadable(folder, error);
  }
}

function unreadable(target: string, cause: unknown): UserError {
  return Object.assign(new UserError(`cannot read ${target}: ${messageOf(cause)}`), { cause });
}

/** Windows turns the slashes of a relative link round. A container, and another system's entry, have them forward. */
function linkContentOf(link: string): string {
  const content = decodePath(fs.readlinkSync(raw(link), 'buffer'));
  return path.isAbsolute(content) ? content : content.replaceAll(path.sep, '/');
}
