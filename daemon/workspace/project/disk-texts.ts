import fs from 'node:fs';
import path from 'node:path';
import type { Texts } from '../../analysis/model';
import { tryOrUndefined } from '../../system/async';
import { isSettled, type Stamp, sameStamp } from '../../system/stamps';
import { ignoreRulesOf } from '../scan/git-ignore';
import { readText } from './read-text';

type Found = { stats: fs.Stats | undefined; result: ReturnType<Texts['find']> };
type Parsed = { parser: unknown; result: { text: string } };
type Read = { stamp: Stamp | undefined; text: string | Error };

/** The files for one analysis. It remembers what it saw, so that it can tell when the analysis is out of date. */
export class DiskTexts implements Texts {
  readonly parsed = new Map<string, Parsed>();
  readonly ignoreRulesOf = ignoreRulesOf;
  readonly #listed = new Map<string, string[]>();
  readonly #found = new Map<string, Found>();
  readonly #read = new Map<string, Read>();

  readonly #parsedBefore: ReadonlyMap<string, Parsed>;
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

  /** The files that were read, and those that would be if they existed. `folder/*` stands for any folder in one. */
  get files(): string[] {
    // The search for a git repository goes up to `/`, which is too much to watch.
    const files = [...this.#found].flatMap(([file, { result }]) =>
      result?.isFolder || path.basename(file) === '.git' ? [] : file,
    );
    return [...files, ...[...this.#listed.keys()].map((folder) => path.join(folder, '*'))];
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

  parse<Result extends { text: string }>(
    file: string,
    text: string,
    parser: (file: string, text: string) => Result,
  ): Result {
    const before = this.parsed.get(file) ?? this.#parsedBefore.get(file);
    const result =
      before?.parser === parser && before.result.text === text ? (before.result as Result) : parser(file, text);
    this.parsed.set(file, { parser, result });
    return result;
  }

  foldersIn(folder: string): string[] {
    const names = this.#listed.get(folder) ?? foldersIn(folder);
    this.#listed.set(folder, names);
    return names;
  }

  /** Looks at the disk again. Changes to buffers are for their owner to track. */
  isCurrent(): boolean {
    for (const [folder, names] of this.#listed) if (foldersIn(folder).join('/') !== names.join('/')) return false;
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

function foldersIn(folder: string): string[] {
  const isFolder = (entry: fs.Dirent) =>
    entry.isDirectory() || (entry.isSymbolicLink() && statOf(path.join(folder, entry.name))?.isDirectory());
  const entries = tryOrUndefined(() => fs.readdirSync(folder, { withFileTypes: true })) ?? [];
  return entries
    .filter(isFolder)
    .map(({ name }) => name)
    .sort();
}
