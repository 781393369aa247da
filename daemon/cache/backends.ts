import fs from 'node:fs';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { listIfPresent, lstatIfPresent, temporaryBeside } from '../system/files';
import { peekArchive } from './archive';
import type { Entry } from './entry';
import { beyond, type Retention } from './eviction';

/**
 * Somewhere that archives are shared. A miss is a result; anything else that goes wrong throws, with the code `EACCES`
 * if the caller lacks the right.
 */
export interface Backend {
  get(key: string, signal: AbortSignal): Promise<AsyncIterable<Uint8Array> | undefined>;
  /** `onSent` is given each piece of the file as it leaves. */
  put(upload: Upload, signal: AbortSignal, onSent: OnSent): Promise<void>;
  markUsed?(key: string): Promise<void>;
  /** Throws if `put` would be refused. */
  checkUploads?(signal: AbortSignal): Promise<void>;
  prune?(retention: Retention): Promise<Pruned>;
}

export type Upload = Pick<Entry, 'key' | 'identity'> & { file: string };
export type Pruned = { entries: number; bytes: number };
export type OnSent = (piece: { length: number }) => void;

export const ARCHIVE_SUFFIX = '.swage.tgz';

export function openArchive(file: string, signal: AbortSignal): fs.ReadStream {
  return fs.createReadStream(file, { signal, highWaterMark: 2 ** 20 });
}

interface HeldArchive {
  name: string;
  size: number;
  identity: string;
  usedAt: number;
}

export async function pruneArchives(
  archives: HeldArchive[],
  retention: Retention,
  remove: (name: string) => Promise<void>,
): Promise<Pruned> {
  const holdings = archives
    .toSorted((a, b) => b.usedAt - a.usedAt)
    .map((each) => ({
      ...each,
      key: each.name,
      task: '',
      createdAt: each.usedAt,
      parts: new Map([[each.name, each.size]]),
    }));
  const evicted = beyond(holdings, retention);
  await Promise.all(evicted.map(({ name }) => remove(name)));
  return { entries: evicted.length, bytes: evicted.reduce((sum, { size }) => sum + size, 0) };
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

  async put({ key, file }: Upload, signal: AbortSignal, onSent: OnSent): Promise<void> {
    const temporary = temporaryBeside(this.#fileOf(key)) + key.slice(0, 8);
    try {
      fs.mkdirSync(this.folder, { recursive: true });
      await pipeline(openArchive(file, signal).on('data', onSent), fs.createWriteStream(temporary));
      await fs.promises.rename(temporary, this.#fileOf(key));
    } finally {
      await fs.promises.rm(temporary, { force: true });
    }
  }

  async prune(retention: Retention): Promise<Pruned> {
    const archives: HeldArchive[] = [];
    for (const name of listIfPresent(this.folder).filter((candidate) => candidate.endsWith(ARCHIVE_SUFFIX))) {
      const file = path.join(this.folder, name);
      const { size = 0, mtimeMs: usedAt = 0 } = lstatIfPresent(file) ?? {};
      const entry = retention.keepPerTask ? await peekArchive(fs.createReadStream(file)) : undefined;
      archives.push({ name: file, size, usedAt, identity: entry?.identity ?? file });
    }
    return pruneArchives(archives, retention, (file) => fs.promises.rm(file, { force: true }));
  }

  #fileOf(key: string): string {
    return path.join(this.folder, key + ARCHIVE_SUFFIX);
  }
}
