// One result as one file, for shared caches and `swage store`: a gzipped tar of `entry.json` and `blobs/<hash>`.
import fs from 'node:fs';
import os from 'node:os';
import { pipeline } from 'node:stream/promises';
import { promisify } from 'node:util';
import { constants, createGunzip, gzip } from 'node:zlib';
import { type Extract, extract, pack } from 'tar-stream';
import { codeOf } from '../../schema/errors';
import { ignore } from '../system/async';
import { inFolderOf } from '../system/files';
import { SMALL_FILE_BYTES } from '../system/hash';
import { advance, advanceBy, type Listener, type Meter, metered } from '../system/meter';
import { isOverdue, yieldToEventLoop } from '../system/pace';
import { blobsOf, decodeEntry, type Entry, encodeEntry } from './entry';
import type { Store } from './store';

const MOST_ENTRY_BYTES = 256 * 2 ** 20;
/** Each call of zlib is a trip to another thread, so it is given much at a time. */
const PIECE_BYTES = 2 ** 20;
/** Node has four threads for zlib and for files. */
const MOST_COMPRESSING = 3;

export async function writeArchive(store: Store, entry: Entry, file: string, listener?: Listener): Promise<void> {
  const blobs = blobsOf(entry);
  const fd = inFolderOf(file, () => fs.openSync(file, 'w'));
  const archive = pack();
  const written = pipeline(archive, compress, fs.createWriteStream(file, { fd }));
  written.catch(ignore);
  const add = (name: string, data: Buffer) =>
    new Promise<void>((resolve, reject) =>
      archive.entry({ name }, data, (error) => (error ? reject(error) : resolve())),
    );
  const addAll = async (meter: Meter) => {
    let entryBytes = 0;
    for (const piece of encodeEntry(entry)) entryBytes += Buffer.byteLength(piece);
    await pipeline(encodeEntry(entry), archive.entry({ name: 'entry.json', size: entryBytes }));
    for (const [hash, size] of blobs) {
      if (isOverdue()) await yieldToEventLoop();
      meter.signal?.throwIfAborted();
      const [name, blob] = [`blobs/${hash}`, store.blobFile(hash)];
      if (size < SMALL_FILE_BYTES) await add(name, readBlob(blob, size));
      else {
        const source = fs.createReadStream(blob, { highWaterMark: PIECE_BYTES, signal: meter.signal });
        await pipeline(source.on('data', advanceBy(meter)), archive.entry({ name, size }));
      }
      advance(meter.count, { files: 1, bytes: size < SMALL_FILE_BYTES ? size : 0 });
    }
    archive.finalize();
  };
  await metered(listener, 'packing', amountIn(blobs), (meter) => {
    addAll(meter).catch((error) => archive.destroy(error));
    return written;
  });
}

function readBlob(file: string, size: number): Buffer {
  const [fd, data] = [fs.openSync(file, 'r'), Buffer.allocUnsafe(size + 1)];
  try {
    const whole = fs.readSync(fd, data) === size ? data.subarray(0, size) : fs.readFileSync(file);
    if (whole.length !== size) throw new Error(`${file} is damaged`);
    return whole;
  } finally {
    fs.closeSync(fd);
  }
}

/** Several pieces at once. Gzip files that follow each other are one gzip file. */
async function* compress(source: AsyncIterable<unknown>): AsyncGenerator<Buffer> {
  const most = Math.min(MOST_COMPRESSING, os.availableParallelism());
  const running: Promise<Buffer>[] = [];
  let [chunks, bytes]: [Uint8Array[], number] = [[], 0];
  const start = () => {
    const piece = promisify(gzip)(Buffer.concat(chunks), { level: constants.Z_BEST_SPEED, chunkSize: PIECE_BYTES });
    piece.catch(ignore);
    running.push(piece);
    [chunks, bytes] = [[], 0];
  };
  for await (const chunk of source as AsyncIterable<Uint8Array>) {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes < PIECE_BYTES) continue;
    if (running.length >= most) yield running.shift() as Promise<Buffer>;
    start();
  }
  if (bytes) start();
  for (const piece of running) yield piece;
}

/** Takes the blobs into the store and returns the entry, which the caller may then add. Throws if it is damaged. */
export function readArchive(
  store: Store,
  source: AsyncIterable<Uint8Array>,
  listener: Listener,
  verb: string,
): Promise<Entry> {
  const archive = extract();
  const fed = pipeline(source, createGunzip({ chunkSize: PIECE_BYTES }), archive);
  fed.catch(ignore);
  const members = archive[Symbol.asyncIterator]();
  const damagedAt = (name: string) => new Error(`the archive is damaged at ${name}`);

  /** Large ones go straight to the store. */
  async function* smallBlobs(missing: Map<string, number>, meter: Meter) {
    for (let next = await members.next(); !next.done; next = await members.next()) {
      const member = next.value;
      const { name, size = 0 } = member.header;
      const hash = name.slice('blobs/'.length);
      if (missing.get(hash) !== size) throw damagedAt(name);
      missing.delete(hash);
      if (size < SMALL_FILE_BYTES) {
        yield { hash, data: await bytesOf(member) };
        continue;
      }
      const write = (to: string) => {
        const writing = pipeline(member, fs.createWriteStream(to), { signal: meter.signal });
        member.on('data', (chunk) => advanceBy(meter)(chunk as Buffer));
        return writing;
      };
      if (!(await store.addBlob(hash, write))) throw damagedAt(name);
      advance(meter.count, { files: 1 });
    }
  }

  return metered(listener, verb, {}, async (meter) => {
    const entry = await entryOf(await members.next());
    if (!entry) throw new Error('the archive is damaged, or of a later format');
    const missing = blobsOf(entry);
    Object.assign(meter, amountIn(missing));
    const wrong = await store.addData(smallBlobs(missing, meter), meter);
    if (wrong) throw damagedAt(`blobs/${wrong}`);
    await fed;
    if (missing.size) throw new Error('the archive is incomplete');
    return entry;
  }).finally(() => archive.destroy());
}

/** Reads the entry alone; undefined if the archive is damaged. It throws if a server breaks off. */
export async function peekArchive(source: AsyncIterable<Uint8Array>): Promise<Entry | undefined> {
  const archive = extract();
  pipeline(source, createGunzip(), archive).catch(ignore);
  return archive[Symbol.asyncIterator]()
    .next()
    .then(entryOf)
    .catch((error) => (codeOf(error) === 'ECONNRESET' ? Promise.reject(error) : undefined))
    .finally(() => archive.destroy());
}

type Member = Extract extends AsyncIterable<infer M> ? M : never;

async function entryOf(first: IteratorResult<Member>): Promise<Entry | undefined> {
  if (first.done) return undefined;
  const { name, size = 0 } = first.value.header;
  return name === 'entry.json' && size < MOST_ENTRY_BYTES ? decodeEntry(await bytesOf(first.value)) : undefined;
}

/** In memory of its own, since a message takes along all that a buffer is a part of. */
async function bytesOf(member: Member): Promise<Buffer> {
  const data = Buffer.allocUnsafeSlow(member.header.size ?? 0);
  let length = 0;
  for await (const chunk of member) length += (chunk as Buffer).copy(data, length);
  return data.subarray(0, length);
}

function amountIn(blobs: Map<string, number>): { files: number; bytes: number } {
  let bytes = 0;
  for (const size of blobs.values()) bytes += size;
  return { files: blobs.size, bytes };
}
