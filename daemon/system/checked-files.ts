// Reading and copying a file whose content is known, in one pass that also checks it.

import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { raw } from './file-names';
import { SMALL_FILE_BYTES, sha256 } from './hash';
import { advance, type Count } from './meter';

export interface Content {
  hash: string;
  size: number;
}

/** Gets each piece of a file in turn. The buffer is used again afterwards. */
type Look = (piece: Buffer) => void;

const PIECE_BYTES = 2 ** 20;
const CLONE = fs.constants.COPYFILE_FICLONE_FORCE | fs.constants.COPYFILE_EXCL;
const scratch = Buffer.allocUnsafeSlow(SMALL_FILE_BYTES);
/** The garbage collector is slow to free such buffers, so one is kept for the next large file. */
let spare: Buffer | undefined;

/** Whether the file has that content. */
export async function readChecked(file: string, content: Content, count: Count, look?: Look): Promise<boolean> {
  if (content.size >= SMALL_FILE_BYTES) return readLarge(file, content, count, look);
  const data = readSmall(file, content, count);
  if (data) look?.(data);
  return data !== undefined;
}

/**
 * Makes a new file and gives its stats, or nothing if `from` has other content; `to` may then hold anything. A large
 * copy shares blocks where the file system can. It is never a hard link: editing an output would damage the cache.
 */
export async function copyChecked(
  from: string,
  to: string,
  content: Content & { mode: number },
  count: Count,
  look?: Look,
): Promise<fs.Stats | undefined> {
  if (content.size >= SMALL_FILE_BYTES) return copyLarge(from, to, content, count, look);
  const data = readSmall(from, content, count);
  if (!data) return undefined;
  look?.(data);
  return writeNew(to, data, content.mode);
}

export function writeNew(file: string, data: Uint8Array, mode: number): fs.Stats {
  const fd = fs.openSync(raw(file), 'wx', mode);
  try {
    for (let written = 0; written < data.length; ) written += fs.writeSync(fd, data, written);
    const stats = fs.fstatSync(fd);
    if ((stats.mode & 0o777) === mode) return stats;
    // The umask has taken something away.
    fs.fchmodSync(fd, mode);
    return fs.fstatSync(fd);
  } finally {
    fs.closeSync(fd);
  }
}

/** The result lasts until the next call. */
function readSmall(file: string, { hash, size }: Content, count: Count): Buffer | undefined {
  // Without waiting, in case a pipe has taken the file's place.
  const fd = fs.openSync(raw(file), fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  try {
    let length = fs.readSync(fd, scratch, 0, size + 1, null);
    for (let more = length; more && length < size; length += more)
      more = fs.readSync(fd, scratch, length, size + 1 - length, null);
    advance(count, { bytes: size });
    const data = scratch.subarray(0, length);
    return sha256(data) === hash ? data : undefined;
  } finally {
    fs.closeSync(fd);
  }
}

async function readLarge(
  file: string,
  { hash }: Content,
  count: Count,
  look?: (piece: Buffer) => Promise<void> | void,
): Promise<boolean> {
  const digest = createHash('sha256');
  const handle = await fs.promises.open(raw(file), fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  const buffer = spare ?? Buffer.allocUnsafeSlow(PIECE_BYTES);
  spare = undefined;
  try {
    for (;;) {
      const piece = buffer.subarray(0, (await handle.read(buffer)).bytesRead);
      if (!piece.length) return digest.digest('hex') === hash;
      digest.update(piece);
      await look?.(piece);
      advance(count, { bytes: piece.length });
    }
  } finally {
    spare = buffer;
    await handle.close();
  }
}

async function copyLarge(
  from: string,
  to: string,
  content: Content & { mode: number },
  count: Count,
  look?: Look,
): Promise<fs.Stats | undefined> {
  const isClone = await fs.promises.copyFile(raw(from), raw(to), CLONE).then(
    () => true,
    () => false,
  );
  const handle = isClone ? undefined : await fs.promises.open(raw(to), 'wx', 0o600);
  const isWhole = await readLarge(isClone ? to : from, content, count, (piece) => {
    look?.(piece);
    return handle?.writeFile(piece);
  }).finally(() => handle?.close());
  if (!isWhole) return undefined;
  fs.chmodSync(raw(to), content.mode);
  return fs.lstatSync(raw(to));
}
