import fs from 'node:fs';
import path from 'node:path';
import type { Added } from '../system/file-jobs';
import type { FileThreads } from '../system/file-threads';
import { lstatIfPresent, removeFile, temporaryBeside, writeAtomically } from '../system/files';
import { hashFile } from '../system/hash';
import { amountOf, type Listener, type Meter, metered } from '../system/meter';
import { isOverdue, yieldToEventLoop } from '../system/pace';
import type { Stamp } from '../system/stamps';
import { decodeEntry, type Entry, encodeEntry } from './entry';

interface KnownFile {
  path: string;
  /** Its hash. */
  content: string;
  size: number;
}

export class DamagedBlob extends Error {
  constructor(readonly hash: string) {
    super(`the cache's file ${hash} is missing or damaged`);
  }
}

/**
 * The local cache, shared by all workspaces and processes without locks: every file appears whole, by rename, an
 * entry only after its blobs, and whatever is read is checked against its hash.
 */
export class Store {
  /** Bytes of disk taken since eviction last asked. */
  addedBytes = 0;
  readonly #used = new Map<string, number>();

  readonly #blobs: string;

  constructor(
    readonly folder: string,
    readonly threads: FileThreads,
  ) {
    this.#blobs = path.join(folder, 'blobs');
  }

  entryFile(key: string): string {
    return path.join(this.folder, 'entries', `${key}.json`);
  }

  blobFile(hash: string): string {
    return `${this.#blobs}${path.sep}${hash.slice(0, 2)}${path.sep}${hash}`;
  }

  entry(key: string): Entry | undefined {
    const file = this.entryFile(key);
    const entry = lstatIfPresent(file)?.isFile() ? decodeEntry(fs.readFileSync(file)) : undefined;
    return entry?.key === key ? entry : undefined;
  }

  putEntry(entry: Entry): void {
    this.addedBytes += diskBytes(writeAtomically(this.entryFile(entry.key), encodeEntry(entry)));
  }

  removeEntry(key: string): void {
    fs.rmSync(this.entryFile(key), { force: true });
  }

  /** Noted now and written by `recordUse`, to keep it off the path of a run with nothing to do. */
  markUsed(key: string): void {
    this.#used.set(key, Date.now());
  }

  recordUse(): void {
    for (const [key, time] of this.#used) {
      try {
        fs.utimesSync(this.entryFile(key), time / 1000, time / 1000);
      } catch {
        // It was evicted; the outputs in the workspace are still right.
      }
    }
    this.#used.clear();
  }

  hasBlob(hash: string): boolean {
    return fs.existsSync(this.blobFile(hash));
  }

  /** A damaged blob is removed, so that the next result can take its place. */
  async verifyBlob(hash: string): Promise<boolean> {
    if (isOverdue()) await yieldToEventLoop();
    const file = this.blobFile(hash);
    const stats = lstatIfPresent(file);
    if (stats?.isFile() && (await hashFile(file, stats.size)) === hash) return true;
    if (stats) fs.rmSync(file, { force: true, recursive: true });
    return false;
  }

  /** Stops at a file that no longer has its hash, and gives it as `changed`. `holding` are those with a needle in them. */
  async addFiles<T extends KnownFile>(
    files: readonly T[],
    listener: Listener,
    needles: string[] = [],
  ): Promise<{ changed?: T; holding: Set<T> }> {
    const found: { changed?: T; holding: Set<T> } = { holding: new Set() };
    await metered(listener, 'storing', amountOf(files), (meter) =>
      this.threads.each({
        job: 'addFile',
        items: until(files, () => found.changed),
        meter,
        inputOf: ({ path: file, content: hash, size }) => ({ file, blob: this.blobFile(hash), hash, size, needles }),
        onResult: (file, added) => {
          if (!added) found.changed ??= file;
          else this.#count(added, file.size);
          if (added?.holds) found.holding.add(file);
        },
      }),
    );
    return found;
  }

  /** Stops at a blob that has another hash than it claims, and gives that claim. */
  async addData(blobs: AsyncIterable<{ hash: string; data: Uint8Array }>, meter: Meter): Promise<string | undefined> {
    let wrong: string | undefined;
    await this.threads.each({
      job: 'addData',
      items: until(blobs, () => wrong),
      meter,
      inputOf: ({ hash, data }) => ({ blob: this.blobFile(hash), hash, size: data.length, data }),
      onResult: ({ hash, data }, added) => {
        if (added) this.#count(added, data.length);
        else wrong ??= hash;
      },
    });
    return wrong;
  }

  /** Checks each blob as it copies it to a new path. Throws `DamagedBlob` at one that is missing or damaged. */
  async copyOut<T extends KnownFile & { mode: number }>(
    files: readonly T[],
    { placeOf, onCopy, meter }: { placeOf(file: T): string; onCopy(file: T, stamp: Stamp): void; meter: Meter },
  ): Promise<void> {
    await this.threads
      .each({
        job: 'copyBlob',
        items: files,
        meter,
        inputOf: (file) => {
          const { content: hash, size, mode } = file;
          return { blob: this.blobFile(hash), hash, size, mode: mode & 0o777, to: placeOf(file) };
        },
        onResult: (file, stamp) => {
          if (!stamp) throw new DamagedBlob(file.content);
          onCopy(file, stamp);
        },
      })
      .catch(async (error) => {
        if (error instanceof DamagedBlob) await this.verifyBlob(error.hash);
        throw error;
      });
  }

  async addBlob(hash: string, write: (to: string) => Promise<void> | void): Promise<boolean> {
    const target = this.blobFile(hash);
    const temporary = temporaryBeside(target);
    try {
      if (fs.mkdirSync(path.dirname(target), { recursive: true, mode: 0o700 })) this.addedBytes += diskBytes(1);
      await write(temporary);
      const { size } = fs.statSync(temporary);
      if ((await hashFile(temporary, size)) !== hash) return false;
      fs.chmodSync(temporary, 0o600);
      fs.renameSync(temporary, target);
      this.addedBytes += diskBytes(size);
      return true;
    } finally {
      removeFile(temporary);
    }
  }

  #count({ isNew, hasNewFolder }: Added, size: number): void {
    this.addedBytes += (isNew ? diskBytes(size) : 0) + (hasNewFolder ? diskBytes(1) : 0);
  }
}

async function* until<T>(items: Iterable<T> | AsyncIterable<T>, isOver: () => unknown): AsyncGenerator<T> {
  for await (const item of items) {
    if (isOver()) return;
    yield item;
  }
}

/** What a file takes on the usual file systems. A cache of tiny files takes many times their sizes. */
export function diskBytes(size: number): number {
  return Math.ceil(size / 4096) * 4096;
}
