// One result as one file, for shared caches and `swage store`: a gzipped tar of `entry.json` and `blobs/<hash>`.
import fs from 'node:fs';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { constants, createGunzip, createGzip } from 'node:zlib';
import { extract, pack } from 'tar-stream';
import { ignore } from '../system/async';
import { inFolderOf } from '../system/files';
import { blobsOf, decodeEntry, type Entry, encodeEntry } from './entry';
import type { Store } from './store';

const MOST_ENTRY_BYTES = 256 * 2 ** 20;

export async function writeArchive(store: Store, entry: Entry, file: string): Promise<void> {
  const fd = inFolderOf(file, () => fs.openSync(file, 'w'));
  const archive = pack();
  const written = pipeline(archive, createGzip({ level: constants.Z_BEST_SPEED }), fs.createWriteStream(file, { fd }));
  written.catch(ignore);
  try {
    archive.entry({ name: 'entry.json' }, encodeEntry(entry));
    for (const [hash, size] of blobsOf(entry)) {
      await pipeline(fs.createReadStream(store.blobFile(hash)), archive.entry({ name: `blobs/${hash}`, size }));
    }
    archive.finalize();
  } catch (error) {
    archive.destroy(error as Error);
  }
  await written;
}

/** Takes the blobs into the store and returns the entry, which the caller may then add. Throws if it is damaged. */
export async function readArchive(store: Store, source: AsyncIterable<Uint8Array>): Promise<Entry> {
  const archive = extract();
  const fed = pipeline(source, createGunzip(), archive);
  fed.catch(ignore);
  let entry: Entry | undefined;
  let missing = new Map<string, number>();
  for await (const member of archive) {
    const { name, size = 0 } = member.header;
    const hash = name.slice('blobs/'.length);
    if (!entry) {
      entry = name === 'entry.json' && size < MOST_ENTRY_BYTES ? decodeEntry(await text(member)) : undefined;
      if (!entry) throw new Error('the archive is damaged, or of a later format');
      missing = blobsOf(entry);
    } else if (
      missing.get(hash) === size &&
      (await store.addBlob(hash, (to) => pipeline(member, fs.createWriteStream(to))))
    ) {
      missing.delete(hash);
    } else {
      throw new Error(`the archive is damaged at ${name}`);
    }
  }
  await fed;
  if (!entry || missing.size) throw new Error('the archive is incomplete');
  return entry;
}

/** Reads the entry alone; undefined if the archive is damaged. */
export async function peekArchive(source: AsyncIterable<Uint8Array>): Promise<Entry | undefined> {
  const archive = extract();
  pipeline(source, createGunzip(), archive).catch(ignore);
  try {
    for await (const member of archive) return decodeEntry(await text(member));
  } catch {
    // Reported as undefined.
  }
  return undefined;
}
