import fs from 'node:fs';
import path from 'node:path';
import type { Texts } from '../../analysis/model';
import { type ParsedFile, parseBuildFile } from '../../analysis/parse';
import { isSettled, type Stamp, sameStamp } from '../scan/stamps';
import { readText } from './read-text';

type Found = { stats: fs.Stats | undefined; result: ReturnType<Texts['find']> };
type Read = { stamp: Stamp | undefined; text: string | Error };

/** The files for one analysis. It remembers what it saw, so that it can tell when the analysis is out of date. */
export class DiskTexts implements Texts {
  readonly parsed = new Map<string, ParsedFile>();
  readonly #found = new Map<string, Found>();
  readonly #read = new Map<string, Read>();

  readonly #parsedBefore: ReadonlyMap<string, ParsedFile>;
  readonly #seenBefore: { found: Map<string, Found>; read: Map<string, Read> } | undefined;

  constructor(
    /** Unsaved editor buffers, which hide the files on disk. */
    readonly buffers: ReadonlyMap<string, string>,
    readonly checkoutOf: Texts['checkoutOf'],
    before: DiskTexts | undefined,
    { isDiskUnchanged }: { isDiskUnchanged: boolean },
  ) {
    this.#parsedBefore = before?.parsed ?? new Map();
    // Not `before` itself, which would keep every earlier analysis alive.
    this.#seenBefore = before && isDiskUnchanged ? { found: before.#found, read: before.#read } : undefined;
  }

  /** The files that were read, and those that would be if they existed. */
  get files(): string[] {
    // The search for a git repository goes up to `/`, which is too much to watch.
    return [...this.#found].flatMap(([file, { result }]) =>
      result?.isFolder || path.basename(file) === '.git' ? [] : file,
    );
  }

  find(target: string): ReturnType<Texts['find']> {
    let found = this.#found.get(target) ?? this.#seenBefore?.found.get(target);
    if (!found) {
      const stats = statOf(target);
      const result = stats ? { path: fs.realpathSync.native(target), isFolder: stats.isDirectory() } : undefined;
      found = { stats, result: result ?? (this.buffers.has(target) ? { path: target, isFolder: false } : undefined) };
    }
    this.#found.set(target, found);
    return found.result;
  }

  read(file: string): string | Error {
    this.find(file);
    const before = this.buffers.has(file) ? undefined : this.#seenBefore?.read.get(file);
    if (before) this.#read.set(file, before);
    return before?.text ?? this.#readAfresh(file);
  }

  #readAfresh(file: string): string | Error {
    const stats = statOf(file);
    const stamp = stats && isSettled(stats, Date.now()) ? stats : undefined;
    const text = this.buffers.get(file) ?? readText(file);
    this.#read.set(file, { stamp, text });
    return text;
  }

  parse(file: string, text: string): ParsedFile {
    const before = this.#parsedBefore.get(file);
    const parsed = before?.text === text ? before : parseBuildFile(file, text);
    this.parsed.set(file, parsed);
    return parsed;
  }

  /** Looks at the disk again. Changes to buffers are for their owner to track. */
  isCurrent(): boolean {
    for (const [target, { stats: before }] of this.#found) {
      const now = statOf(target);
      const read = this.#read.get(target);
      if (!read) {
        if (now?.ino !== before?.ino && !(now && before && path.basename(target) === '.git')) return false;
      } else if (!this.buffers.has(target) && !(now && read.stamp && sameStamp(now, read.stamp))) {
        if (String(read.text) !== String(this.#readAfresh(target))) return false;
      }
    }
    return true;
  }
}

function statOf(target: string): fs.Stats | undefined {
  try {
    return fs.statSync(target, { throwIfNoEntry: false });
  } catch {
    return undefined;
  }
}
