import fs from 'node:fs';
import path from 'node:path';
import { messageOf, UserError } from '../../schema/errors';
import { isWithin } from '../analysis/paths';
import { isExcluded, type SourcePattern, type SourceSet } from '../analysis/sources';
import { isAbsent, listIfPresent, lstatIfPresent } from '../system/files';
import { hashLargeFile, hashSmallFile, SMALL_FILE_BYTES } from '../system/hash';
import { breathe, isOverdue } from '../system/pace';
import { KnownItems } from './known-items';
import { type SeenItem, Snapshot } from './snapshot';
import { isSettled, sameStamp } from './stamps';

/** The fresh look: every call lists the folders and stats every file. Only reading is spared, by the stamps. */
export class Scanner {
  readonly #known: KnownItems;
  readonly #last = new Map<string, Snapshot>();

  constructor(readonly options: { workspace: string; stampFile: string; skip: string }) {
    this.#known = new KnownItems(options.stampFile);
  }

  /** `id` names the look, so that an unchanged one gives the same snapshot again, with its digest. */
  async sources(id: string, base: string, sources: SourceSet): Promise<Snapshot> {
    const { skip, workspace } = this.options;
    const isLeftOut = (target: string) => target === skip || isExcluded(sources, target);
    const walk = new Walk(this.#known, sources.excludes.length ? isLeftOut : (target) => target === skip);
    for (const pattern of sources.includes) {
      if (pattern.glob) await walk.matches(pattern, pattern.glob);
      else await walk.tree(pattern.base);
    }
    // A task reads through a link, so what it points to is a source as well. The loop sees what it appends.
    const followed = new Set<string>();
    for (const link of walk.links) {
      const target = targetOf(link);
      if (!target || followed.has(target.path) || isWithin(target.path, link)) continue;
      followed.add(target.path);
      const isDeclared = sources.includes.some((pattern) => pattern.base === link);
      if (!target.isFolder || isDeclared || isWithin(workspace, target.path)) await walk.tree(target.path);
    }
    return this.#snapshot(id, base, walk.items, sources.includes.length + followed.size > 1);
  }

  /** Everything at and below the paths. Links are not followed. */
  async trees(id: string, base: string, paths: string[]): Promise<Snapshot> {
    const walk = new Walk(this.#known, () => false);
    for (const target of paths.length > 1 ? paths.toSorted() : paths) await walk.tree(target);
    return this.#snapshot(id, base, walk.items, paths.length > 1);
  }

  /** Lets the next process skip the hashing. */
  save(): void {
    this.#known.save();
  }

  #snapshot(id: string, base: string, found: SeenItem[], mayRepeat: boolean): Snapshot {
    const items = mayRepeat ? [...new Map(found.map((item) => [item.path, item])).values()] : found;
    const last = this.#last.get(id);
    const isSame =
      last?.base === base && last.items.length === items.length && items.every((item, i) => item === last.items[i]);
    if (isSame) return last;
    const snapshot = new Snapshot(base, items);
    if (last && last.items.length > 0) {
      const present = new Set(items.map((item) => item.path));
      for (const item of last.items) if (!present.has(item.path)) this.#known.delete(item.path);
    }
    this.#last.set(id, snapshot);
    return snapshot;
  }
}

function targetOf(link: string): { path: string; isFolder: boolean } | undefined {
  try {
    return { path: fs.realpathSync.native(link), isFolder: fs.statSync(link).isDirectory() };
  } catch {
    return undefined;
  }
}

class Walk {
  readonly items: SeenItem[] = [];
  readonly links: string[] = [];

  constructor(
    readonly known: KnownItems,
    readonly isLeftOut: (target: string) => boolean,
  ) {}

  async tree(root: string): Promise<void> {
    const pending = [root];
    for (let target = pending.pop(); target !== undefined; target = pending.pop()) {
      if (this.isLeftOut(target)) continue;
      if (isOverdue()) await breathe();
      try {
        const stats = lstatIfPresent(target);
        if (!stats) continue;
        const known = this.known.get(target);
        const item = known?.isSettled && sameStamp(known, stats) ? known : await this.#read(target, stats, known);
        if (!item) continue;
        this.items.push(item);
        if (item.kind === 'link') this.links.push(target);
        if (item.kind === 'folder') for (const name of listIfPresent(target)) pending.push(target + path.sep + name);
      } catch (error) {
        if (!isAbsent(error)) throw new UserError(`cannot read ${target}: ${messageOf(error)}`);
      }
    }
  }

  async matches({ base }: SourcePattern, glob: NonNullable<SourcePattern['glob']>): Promise<void> {
    const pending = [{ folder: base, prefix: '', depth: 1 }];
    for (let next = pending.pop(); next; next = pending.pop()) {
      if (isOverdue()) await breathe();
      for (const entry of entriesOf(next.folder)) {
        const target = path.join(next.folder, entry.name);
        if (glob.matches(next.prefix + entry.name)) await this.tree(target);
        else if (next.depth < glob.depth && !this.isLeftOut(target) && this.#mayEnter(entry, target, glob.depth)) {
          pending.push({ folder: target, prefix: `${next.prefix}${entry.name}/`, depth: next.depth + 1 });
        }
      }
    }
  }

  /** As in a shell, `*` goes through a link to a folder, and `**` does not. */
  #mayEnter(entry: fs.Dirent, target: string, depth: number): boolean {
    return (
      entry.isDirectory() || (entry.isSymbolicLink() && Number.isFinite(depth) && targetOf(target)?.isFolder === true)
    );
  }

  async #read(target: string, stats: fs.Stats, known: SeenItem | undefined): Promise<SeenItem | undefined> {
    const { size, mtimeMs, ctimeMs, ino, mode } = stats;
    const kind = stats.isFile() ? 'file' : stats.isDirectory() ? 'folder' : stats.isSymbolicLink() ? 'link' : undefined;
    if (!kind) return undefined;
    // Judged before the read: a write after this moment gets a later stamp.
    const settled = isSettled(stats, Date.now());
    let content = kind === 'link' ? fs.readlinkSync(target) : '';
    if (kind === 'file') content = (size < SMALL_FILE_BYTES && hashSmallFile(target)) || (await hashLargeFile(target));
    if (known?.content === content && sameStamp(known, stats)) {
      known.isSettled = settled;
      return known;
    }
    const item: SeenItem = { path: target, kind, content, mode, size, mtimeMs, ctimeMs, ino, isSettled: settled };
    this.known.set(item);
    return item;
  }
}

function entriesOf(folder: string): fs.Dirent[] {
  try {
    return fs.readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    if (isAbsent(error)) return [];
    throw new UserError(`cannot read ${folder}: ${messageOf(error)}`);
  }
}
