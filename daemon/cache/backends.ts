import fs from 'node:fs';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { listIfPresent, lstatIfPresent, temporaryBeside } from '../system/files';
import { beyond, type Holding, type Retention } from './eviction';

/** Somewhere that archives are shared. A miss is a result; anything else that goes wrong throws. */
export interface Backend {
  get(key: string, signal: AbortSignal): Promise<AsyncIterable<Uint8Array> | undefined>;
  /** `onSent` is given each piece of the file as it leaves. */
  put(key: string, file: string, signal: AbortSignal, onSent: OnSent): Promise<void>;
  markUsed?(key: string): Promise<void>;
}

export type OnSent = (piece: { length: number }) => void;

export const ARCHIVE_SUFFIX = '.swage.tgz';

export function openArchive(file: string, signal: AbortSignal): fs.ReadStream {
  return fs.createReadStream(file, { signal, highWaterMark: 2 ** 20 });
}

/** A folder, such as a network share. */
export class FolderBackend implements Backend {
  constructor(readonly folder: string) {}

  async get(key: string, signal: AbortSignal): Promise<AsyncIterable<Uint8Array> | undefined> {
    const file = this.#fileOf(key);
    const stats = await fs.promises.stat(file).catch(() => undefined);
    return stats && openArchive(file, signal);
  }

  async markUsed(key: string): Promise<void> {
    // A read-only share keeps no record of use, and serves all the same.
    await fs.promises.utimes(this.#fileOf(key), new Date(), new Date()).catch(() => {});
  }

  async put(key: string, file: string, signal: AbortSignal, onSent: OnSent): Promise<void> {
    const temporary = temporaryBeside(this.#fileOf(key)) + key.slice(0, 8);
    try {
      fs.mkdirSync(this.folder, { recursive: true });
      await pipeline(openArchive(file, signal).on('data', onSent), fs.createWriteStream(temporary));
      await fs.promises.rename(temporary, this.#fileOf(key));
    } finally {
      await fs.promises.rm(temporary, { force: true });
    }
  }

  /** `identityOf` reads which task an archive belongs to. */
  async prune(
    retention: Retention,
    identityOf: (file: string) => Promise<string>,
  ): Promise<{ entries: number; bytes: number }> {
    const holdings: (Holding & { file: string; size: number })[] = [];
    for (const name of listIfPresent(this.folder).filter((candidate) => candidate.endsWith(ARCHIVE_SUFFIX))) {
      const file = path.join(this.folder, name);
      const { size = 0, mtimeMs: usedAt = 0 } = lstatIfPresent(file) ?? {};
      const identity = retention.keepPerTask ? await identityOf(file) : name;
      holdings.push({
        file,
        size,
        usedAt,
        identity,
        key: name,
        task: '',
        createdAt: usedAt,
        parts: new Map([[name, size]]),
      });
    }
    const evicted = beyond(
      holdings.sort((a, b) => b.usedAt - a.usedAt),
      retention,
    );
    for (const { file } of evicted) fs.rmSync(file, { force: true });
    return { entries: evicted.length, bytes: evicted.reduce((sum, { size }) => sum + size, 0) };
  }

  #fileOf(key: string): string {
    return path.join(this.folder, key + ARCHIVE_SUFFIX);
  }
}
