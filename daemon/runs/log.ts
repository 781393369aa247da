import fs from 'node:fs';
import { stripVTControlCharacters } from 'node:util';
import { messageOf } from '../../schema/errors';
import { type Deferred, deferred } from '../system/async';
import { inFolderOf } from '../system/files';
import { SEGMENT_BYTES, SEGMENTS_KEPT, segmentFile } from './log-files';
import type { MaskFilter } from './masking';

/** The end of a log is in memory too, so that those who follow it see it when the disk is full or the file deleted. */
const TAIL_BYTES = 256 * 1024;
const LAST_LINES_BYTES = 4096;
const MOST_UNREAD_BYTES = 8 * 2 ** 20;

/** Writes block, which is what holds back a task that prints faster than the disk takes it. */
export class LogWriter {
  size = 0;
  hasEnded = false;
  #failure: { index: number; message: string } | undefined;
  #open: { fd: number; index: number } | undefined;
  /** Grows to twice the tail's size, so that making room is rare. */
  #tail = Buffer.alloc(0);
  #tailLength = 0;
  #change: Deferred<void> | undefined;
  #readTo: number | undefined;
  #room: Deferred<void> | undefined;

  constructor(
    readonly id: string,
    readonly base: string,
    readonly filter: MaskFilter,
    readonly onEnd: () => void,
  ) {}

  /** Why some output is not stored, such as a full disk. */
  get trouble(): string | undefined {
    if (this.#open && !this.#failure && !fs.existsSync(segmentFile(this.base, this.#open.index)))
      this.#failure = { index: this.#open.index, message: 'its file was deleted' };
    return this.#failure && `part of the log was not stored: ${this.#failure.message}`;
  }

  readonly write = (data: Uint8Array | string): void => {
    if (!this.hasEnded) this.#store(this.filter.push(typeof data === 'string' ? Buffer.from(data) : data));
  };

  /** Lets out what was held back as the possible start of a secret. */
  flush(): void {
    if (!this.hasEnded) this.#store(this.filter.flush());
  }

  #store(bytes: Uint8Array): void {
    if (!bytes.length) return;
    this.#remember(bytes.subarray(-TAIL_BYTES));
    for (let done = 0; done < bytes.length; ) {
      const part = bytes.subarray(done, done + SEGMENT_BYTES - (this.size % SEGMENT_BYTES));
      this.#append(Math.floor(this.size / SEGMENT_BYTES), part);
      done += part.length;
      this.size += part.length;
    }
    this.#wake();
  }

  /** A segment that has missed bytes takes no more, or its offsets would be wrong. */
  #append(index: number, bytes: Uint8Array): void {
    if (this.#failure?.index === index) return;
    try {
      fs.writeFileSync(this.#segment(index), bytes);
    } catch (error) {
      this.#failure = { index, message: messageOf(error) };
    }
  }

  #remember(bytes: Uint8Array): void {
    if (this.#tailLength + bytes.length > this.#tail.length) {
      const kept = this.#tail.subarray(0, this.#tailLength).subarray(-TAIL_BYTES);
      this.#tail = Buffer.concat([kept], Math.min(2 * (kept.length + bytes.length), 2 * TAIL_BYTES));
      this.#tailLength = kept.length;
    }
    this.#tail.set(bytes, this.#tailLength);
    this.#tailLength += bytes.length;
  }

  /** What is in memory from this offset on, or from the first one after it. */
  recall(offset: number, limit: number): { offset: number; data: Buffer } {
    const first = this.size - this.#tailLength;
    const start = Math.max(offset, first);
    return { offset: start, data: this.#tail.subarray(start - first, this.#tailLength).subarray(0, limit) };
  }

  /** As much of its end as is in memory, from the start of a line. */
  tail(): Buffer {
    this.flush();
    const { offset, data } = this.recall(this.size - TAIL_BYTES, TAIL_BYTES);
    return Buffer.concat(
      offset ? [Buffer.from('[earlier lines were not kept]\n'), data.subarray(data.indexOf('\n') + 1)] : [data],
    );
  }

  lastLines(count: number): string[] {
    const { data } = this.recall(this.size - LAST_LINES_BYTES, LAST_LINES_BYTES);
    // Of a line that was drawn over, the last state.
    const lines = stripVTControlCharacters(data.toString()).split(/\r*\n/);
    return lines
      .map((line) => line.split('\r').findLast(Boolean) ?? '')
      .filter(Boolean)
      .slice(-count);
  }

  /** Resolves at the next write, or at the end. */
  changed(): Promise<void> {
    this.#change ??= deferred();
    return this.#change.promise;
  }

  /** A reader has all that it wants before this offset. */
  noteRead(offset: number): void {
    this.#readTo = offset;
    if (this.size - offset <= MOST_UNREAD_BYTES) this.#makeRoom();
  }

  /** For a log with one reader, who must miss nothing: what to wait for, if that reader has begun and is far behind. */
  room(): Promise<void> | undefined {
    if (this.hasEnded || this.#readTo === undefined || this.size - this.#readTo <= MOST_UNREAD_BYTES) return undefined;
    this.#room ??= deferred();
    return this.#room.promise;
  }

  end(): void {
    if (this.hasEnded) return;
    this.flush();
    this.hasEnded = true;
    this.onEnd();
    this.#close();
    this.#wake();
    this.#makeRoom();
  }

  #segment(index: number): number {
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

  #makeRoom(): void {
    this.#room?.resolve();
    this.#room = undefined;
  }

  #wake(): void {
    this.#change?.resolve();
    this.#change = undefined;
  }
}
