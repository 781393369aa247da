import { createHash, hash } from 'node:crypto';
import fs from 'node:fs';
import { raw } from './file-names';

export function sha256(data: string | Uint8Array): string {
  return hash('sha256', data);
}

export function sha256OfPieces(pieces: Iterable<string | Uint8Array>): string {
  const digest = createHash('sha256');
  for (const piece of pieces) digest.update(piece);
  return digest.digest('hex');
}

export function shortHash(text: string, length = 12): string {
  return sha256(raw(text)).slice(0, length);
}

/** Files below this size are read in one blocking call. */
export const SMALL_FILE_BYTES = 256 * 1024;
const scratch = Buffer.allocUnsafeSlow(SMALL_FILE_BYTES);

/** Undefined if the file is not of that size after all. */
export function hashSmallFile(file: string, size: number): string | undefined {
  const fd = fs.openSync(raw(file), 'r');
  try {
    const length = fs.readSync(fd, scratch, 0, size + 1, null);
    return length === size ? sha256(scratch.subarray(0, length)) : undefined;
  } finally {
    fs.closeSync(fd);
  }
}

/** One buffer serves the whole file, so memory stays flat whatever its size. */
export async function hashLargeFile(file: string): Promise<string> {
  const digest = createHash('sha256');
  const handle = await fs.promises.open(raw(file), 'r');
  try {
    const buffer = Buffer.allocUnsafeSlow(2 ** 20);
    for (;;) {
      const { bytesRead } = await handle.read(buffer);
      if (!bytesRead) return digest.digest('hex');
      digest.update(buffer.subarray(0, bytesRead));
    }
  } finally {
    await handle.close();
  }
}

export async function hashFile(file: string, size: number): Promise<string> {
  return (size < SMALL_FILE_BYTES && hashSmallFile(file, size)) || hashLargeFile(file);
}
