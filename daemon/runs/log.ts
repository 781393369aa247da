import fs from 'node:fs';
import path from 'node:path';
import { messageOf } from '../../schema/errors';
import { type Deferred, deferred } from '../system/async';
import { inFolderOf, isAbsent, listIfPresent } from '../system/files';
import type { MaskFilter } from './masking';

// A log is a row of files, `<name>.0.log` and on. Past the limit the first and the newest are kept, because that is
// where a cause and a result are found. Offsets count all bytes ever written, so readers can resume across a gap.
const SEGMENT_BYTES = 16 * 2 ** 20;
const SEGMENTS_KEPT = 16;
const TAIL_BYTES = 4096;

const segmentFile = (base: string, index: number) => `${base}.${index}.log`;

/** Writes block, which is what holds back a task that prints faster than the disk takes it. */
export class LogWriter {
  size = 0;
  hasEnded = false;
  /** Why some output was not stored, such as a full disk. */
  trouble: string | undefined;
  #open: { fd: number; index: number } | undefined;
  #tail = Buffer.alloc(0);
  #change: Deferred<void> | undefined;

  constructor(
    readonly id: string,
    readonly base: string,
    readonly filter: MaskFilter,
    readonly onEnd: () => void,
  ) {}

  readonly write = (data: Uint8Array | string): void => {
    if (!this.hasEnded) this.#store(this.filter.push(typeof data === 'string' ? Buffer.from(data) : data));
  };

  /** Lets out what was held back as the possible start of a secret. */
  flush(): void {
    if (!this.hasEnded) this.#store(this.filter.flush());
  }

  #store(bytes: Uint8Array): void {
    if (!bytes.length) return;
    this.#tail = Buffer.concat([this.#tail, bytes.subarray(-TAIL_BYTES)]).subarray(-TAIL_BYTES);
    try {
      for (let done = 0; done < bytes.length; ) {
        const room = SEGMENT_BYTES - (this.size % SEGMENT_BYTES);
        const written = fs.writeSync(this.#segment(), bytes, done, Math.min(room, bytes.length - done));
        done += written;
        this.size += written;
      }
    } catch (error) {
      this.trouble ??= `part of the log was lost: ${messageOf(error)}`;
    }
    this.#wake();
  }

  lastLines(count: number): string[] {
    return this.#tail.toString().split(/\r?\n/).filter(Boolean).slice(-count);
  }

  /** Resolves at the next write, or at the end. */
  changed(): Promise<void> {
    this.#change ??= deferred();
    return this.#change.promise;
  }

  end(): void {
    if (this.hasEnded) return;
    this.flush();
    this.hasEnded = true;
    this.#close();
    this.onEnd();
    this.#wake();
  }

  #segment(): number {
    const index = Math.floor(this.size / SEGMENT_BYTES);
    if (this.#open?.index !== index) {
      this.#close();
      if (index >= SEGMENTS_KEPT) fs.rmSync(segmentFile(this.base, index - SEGMENTS_KEPT + 1), { force: true });
      const file = segmentFile(this.base, index);
      this.#open = { index, fd: inFolderOf(file, () => fs.openSync(file, 'a', 0o600)) };
    }
    return this.#open.fd;
  }

  #close(): void {
    if (this.#open) fs.closeSync(this.#open.fd);
    this.#open = undefined;
  }

  #wake(): void {
    this.#change?.resolve();
    this.#change = undefined;
  }
}

/** A negative offset counts from the end. The result is empty only at the end of what has been written. */
export function readLog(base: string, offset: number, limit: number): { offset: number; data: Buffer } {
  const start = offset < 0 ? Math.max(0, storedSize(base) + offset) : offset;
  const index = Math.floor(start / SEGMENT_BYTES);
  try {
    const fd = fs.openSync(segmentFile(base, index), 'r');
    try {
      const position = start % SEGMENT_BYTES;
      const buffer = Buffer.allocUnsafe(Math.max(0, Math.min(limit, fs.fstatSync(fd).size - position)));
      return { offset: start, data: buffer.subarray(0, fs.readSync(fd, buffer, 0, buffer.length, position)) };
    } finally {
      fs.closeSync(fd);
    }
  } catch (error) {
    if (!isAbsent(error)) throw error;
    const next = segmentsOf(base).find((candidate) => candidate > index);
    return next === undefined ? { offset: start, data: Buffer.alloc(0) } : readLog(base, next * SEGMENT_BYTES, limit);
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
