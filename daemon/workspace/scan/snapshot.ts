import nodePath from 'node:path';
import { portablePath } from '../../analysis/paths';
import { raw } from '../../system/file-names';
import { sha256 } from '../../system/hash';
import { type Stamp, sameStamp } from './stamps';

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
    this.#digest ??= sha256(
      raw(
        this.items
          .map((item) => `${portablePath(this.base, item.path)}\0${signatureOf(item)}`)
          .sort()
          .join('\0'),
      ),
    );
    return this.#digest;
  }

  get hasFiles(): boolean {
    return this.items.some(({ kind }) => kind !== 'folder');
  }

  get(path: string): ScannedEntry | undefined {
    this.#byPath ??= new Map(this.items.map((entry) => [entry.path, entry]));
    return this.#byPath.get(path);
  }

  /** The chosen entries, with the folders that lead to them. */
  filter(isChosen: (item: ScannedEntry) => boolean): Snapshot {
    const chosen = new Set<string>();
    for (const item of this.items.filter(isChosen))
      for (let step = item.path; this.get(step) && !chosen.has(step); step = nodePath.dirname(step)) chosen.add(step);
    return chosen.size === this.items.length
      ? this
      : new Snapshot(
          this.base,
          this.items.filter(({ path }) => chosen.has(path)),
        );
  }

  /** Signatures by relative path, to compare with later. */
  signatures(): Record<string, string> {
    return Object.fromEntries(this.items.map((entry) => [portablePath(this.base, entry.path), signatureOf(entry)]));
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

/** Of a file's mode only the executable bit counts: the rest follows each machine's umask. */
export function signatureOf({ kind, content, mode }: FileEntry): string {
  if (kind === 'file') return (mode & 0o100 ? 'x' : 'f') + content;
  return kind === 'link' ? `l${content}` : 'd';
}
