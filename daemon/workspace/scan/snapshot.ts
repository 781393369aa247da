import nodePath from 'node:path';
import { portablePath } from '../../analysis/paths';
import { raw } from '../../system/file-names';
import { sha256OfPieces } from '../../system/hash';
import { type Stamp, sameStamp } from '../../system/stamps';

/** A file, link or folder, by content. */
export interface FileEntry {
  /** Absolute. */
  path: string;
  kind: 'file' | 'link' | 'folder';
  /** A file's SHA-256, a link's target, or nothing. */
  content: string;
  mode: number;
  size: number;
}

/** An entry as it was seen on disk. The scanner hands out the same object for as long as nothing changes. */
export interface ScannedEntry extends FileEntry, Stamp {
  /** Whether an equal stamp proves equal content. */
  isSettled: boolean;
}

/** Where a scan took some names and not others. */
export interface Gaps {
  /** The folders in which it tried a glob, or missed a path. */
  searched: string[];
  /** What it passed over, without what is inside. */
  leftOut: string[];
}

/** What a task's sources or outputs were at one scan. Parents come before their children. */
export class Snapshot {
  gaps: Gaps = { searched: [], leftOut: [] };
  #digest: string | undefined;
  #byPath: Map<string, ScannedEntry> | undefined;

  constructor(
    /** Paths count relative to this folder, so a digest is the same in any checkout. */
    readonly base: string,
    readonly items: readonly ScannedEntry[],
  ) {}

  get digest(): string {
    this.#digest ??= sha256OfPieces(linesOf(this));
    return this.#digest;
  }

  get hasFiles(): boolean {
    return this.items.some(({ kind }) => kind !== 'folder');
  }

  get(path: string): ScannedEntry | undefined {
    this.#byPath ??= byPath(this.items);
    return this.#byPath.get(path);
  }

  /** The chosen entries, with the folders that lead to them. */
  filter(isChosen: (item: ScannedEntry) => boolean): Snapshot {
    const picked = this.items.filter(isChosen);
    if (picked.length === this.items.length) return this;
    const chosen = new Set<string>();
    for (const item of picked)
      for (let step = item.path; this.get(step) && !chosen.has(step); step = nodePath.dirname(step)) chosen.add(step);
    return chosen.size === this.items.length
      ? this
      : new Snapshot(
          this.base,
          this.items.filter(({ path }) => chosen.has(path)),
        );
  }

  /** The part that is these entries, if it has every one of them. No two of them have the same path. */
  holding(entries: readonly FileEntry[]): Snapshot | undefined {
    const isHeld = (entry: FileEntry) => {
      const item = this.get(entry.path);
      return item && signatureOf(item) === signatureOf(entry);
    };
    if (!entries.every(isHeld)) return undefined;
    if (entries.length === this.items.length) return this;
    const index = byPath(entries);
    return this.filter(({ path }) => index.has(path));
  }

  /** Signatures by relative path, to compare with later. */
  signatures(): Record<string, string> {
    // Without a prototype, a file may be named `__proto__`.
    const signatures: Record<string, string> = Object.create(null);
    for (const entry of this.items) signatures[portablePath(this.base, entry.path)] = signatureOf(entry);
    return signatures;
  }

  /** Whether both have the path with the same content, or neither has it. */
  agreesWith(other: Snapshot, path: string): boolean {
    const [here, there] = [this.get(path), other.get(path)];
    return (here && signatureOf(here)) === (there && signatureOf(there));
  }

  /** Paths that came, went or have other content now. */
  changedSince(before: Snapshot): string[] {
    return this.#differences(before, (a, b) => signatureOf(a) === signatureOf(b));
  }

  /** Also paths that were written and hold the same as before: a reader may have seen something else between. */
  writtenSince(before: Snapshot): string[] {
    return this.#differences(
      before,
      (a, b) => signatureOf(a) === signatureOf(b) && (a.kind === 'folder' || sameStamp(a, b)),
    );
  }

  /** Like `writtenSince`, but a new link to a file, or a new owner, does not count. */
  rewrittenSince(before: Snapshot): string[] {
    return this.#differences(
      before,
      (a, b) =>
        signatureOf(a) === signatureOf(b) && (a.kind === 'folder' || (a.mtimeMs === b.mtimeMs && a.ino === b.ino)),
    );
  }

  #differences(before: Snapshot, isSame: (a: ScannedEntry, b: ScannedEntry) => boolean): string[] {
    if (before === this) return [];
    const differs = (entry: ScannedEntry) => {
      const old = before.get(entry.path);
      return old !== entry && !(old && isSame(old, entry));
    };
    return [...this.items.filter(differs), ...before.items.filter(({ path }) => !this.get(path))].map(
      ({ path }) => path,
    );
  }
}

export function byPath<T extends FileEntry>(entries: readonly T[]): Map<string, T> {
  const index = new Map<string, T>();
  for (const entry of entries) index.set(entry.path, entry);
  return index;
}

/** Each path and its signature, in the order of the paths, a few hundred at a time. */
function* linesOf({ base, items }: Snapshot): Generator<string | Buffer> {
  const names = items.map((item) => portablePath(base, item.path));
  const order = names.map((_, index) => index).sort((a, b) => ((names[a] as string) < (names[b] as string) ? -1 : 1));
  const lineOf = (index: number) => `${names[index]}\0${signatureOf(items[index] as FileEntry)}`;
  for (let at = 0; at < order.length; at += 500)
    yield raw(
      (at ? '\0' : '') +
        order
          .slice(at, at + 500)
          .map(lineOf)
          .join('\0'),
    );
}

/** Windows has none, so there a file from a container or another system's entry is the same without it. */
const EXECUTABLE = process.platform === 'win32' ? 0 : 0o100;

/** Of a file's mode only the executable bit counts: the rest follows each machine's umask. */
export function signatureOf({ kind, content, mode }: FileEntry): string {
  if (kind === 'file') return (mode & EXECUTABLE ? 'x' : 'f') + content;
  return kind === 'link' ? `l${content}` : 'd';
}
