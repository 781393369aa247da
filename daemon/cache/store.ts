import fs from 'node:fs';
import path from 'node:path';
import { raw } from '../system/file-names';
import { lstatIfPresent, removeFile, temporaryBeside, writeAtomically } from '../system/files';
import { hashFile, SMALL_FILE_BYTES } from '../system/hash';
import { isOverdue, yieldToEventLoop } from '../system/pace';
import { decodeEntry, type Entry, encodeEntry } from './entry';

/**
 * The local cache, shared by all workspaces and processes without locks: every file appears whole, by rename, an
 * entry only after its blobs, and whatever is read is checked against its hash.
 */
export class Store {
  /** Bytes of disk taken since eviction last asked. */
  addedBytes = 0;
  readonly #used = new Map<string, number>();

  constructor(readonly folder: string) {}

  entryFile(key: string): string {
    return path.join(this.folder, 'entries', `${key}.json`);
  }

  blobFile(hash: string): string {
    return path.join(this.folder, 'blobs', hash.slice(0, 2), hash);
  }

  entry(key: string): Entry | undefined {
    const file = this.entryFile(key);
    const entry = lstatIfPresent(file)?.isFile() ? decodeEntry(fs.readFileSync(file, 'utf8')) : undefined;
    return entry?.key === key ? entry : undefined;
  }

  putEntry(entry: Entry): void {
    const text = encodeEntry(entry);
    writeAtomically(this.entryFile(entry.key), text);
    this.addedBytes += diskBytes(text.length);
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

  /** Returns false if the file no longer has that hash. */
  async addFile(file: string, hash: string, size: number): Promise<boolean> {
    return (await this.verifyBlob(hash)) || this.addBlob(hash, (to) => copyFile(file, to, size));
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
}

/** What a file takes on the usual file systems. A cache of tiny files takes many times their sizes. */
export function diskBytes(size: number): number {
  return Math.ceil(size / 4096) * 4096;
}

/** Shares blocks where the file system can. Never a hard link: editing an output would then damage the cache. */
export function copyFile(from: string, to: string, size: number): Promise<void> | void {
  // Without EXCL the new file is truncated first, and ext4 writes such a file to the disk as it is closed.
  const mode = fs.constants.COPYFILE_FICLONE | fs.constants.COPYFILE_EXCL;
  return size < SMALL_FILE_BYTES
    ? fs.copyFileSync(raw(from), raw(to), mode)
    : fs.promises.copyFile(raw(from), raw(to), mode);
}
