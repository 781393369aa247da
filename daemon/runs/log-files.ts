import fs from 'node:fs';
import path from 'node:path';
import { isAbsent, listIfPresent } from '../system/files';

// A log is a row of files, `<name>.0.log` and on. Past the limit the first and the newest are kept, because that is
// where a cause and a result are found. Offsets count all bytes ever written, so readers can resume across a gap.
export const SEGMENT_BYTES = 16 * 2 ** 20;
export const SEGMENTS_KEPT = 16;

export const segmentFile = (base: string, index: number) => `${base}.${index}.log`;

/** A negative offset counts from the end. The result is empty only at the end of what has been written. */
export function readLog(base: string, offset: number, limit: number): { offset: number; data: Buffer } {
  const start = offset < 0 ? Math.max(0, storedSize(base) + offset) : offset;
  const index = Math.floor(start / SEGMENT_BYTES);
  const data = readPart(segmentFile(base, index), start % SEGMENT_BYTES, limit);
  const next = data.length ? undefined : segmentsOf(base).find((candidate) => candidate > index);
  if (next === undefined) return { offset: start, data };
  // Another process may have filled this segment between the two looks.
  const late = readPart(segmentFile(base, index), start % SEGMENT_BYTES, limit);
  return late.length ? { offset: start, data: late } : readLog(base, next * SEGMENT_BYTES, limit);
}

function readPart(file: string, position: number, limit: number): Buffer {
  let fd: number | undefined;
  try {
    fd = fs.openSync(file, 'r');
    const buffer = Buffer.allocUnsafe(Math.max(0, Math.min(limit, fs.fstatSync(fd).size - position)));
    return buffer.subarray(0, fs.readSync(fd, buffer, 0, buffer.length, position));
  } catch (error) {
    if (!isAbsent(error)) throw error;
    return Buffer.alloc(0);
  } finally {
    if (fd !== undefined) fs.closeSync(fd);
  }
}

function segmentsOf(base: string): number[] {
  const prefix = `${path.basename(base)}.`;
  return listIfPresent(path.dirname(base))
    .filter((name) => name.startsWith(prefix) && name.endsWith('.log'))
    .map((name) => Number.parseInt(name.slice(prefix.length), 10))
    .sort((a, b) => a - b);
}

export function storedSize(base: string): number {
  const last = segmentsOf(base).at(-1);
  return last === undefined ? 0 : last * SEGMENT_BYTES + fs.statSync(segmentFile(base, last)).size;
}
