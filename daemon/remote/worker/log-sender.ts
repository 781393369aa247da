// Logs lie in the cluster's own database, so each keeps its start and its end, and of the rest only the newest.

import { gzipSync } from 'node:zlib';
import type { Request } from '../../../schema/protocol';
import type { LogChunk } from '../../../schema/reports';
import type { LogPiece, RemoteRuntime } from '../../engine/runtime/remote';

const HEAD_BYTES = 2 ** 20;
/** Also the end that is kept, and how far a follower may fall behind. */
const PIECE_BYTES = 2 ** 18;
/** Each write stores its whole object anew. */
const PART_BYTES = 2 ** 17;
const MOST_LASTING_PARTS = 128;
const ROLLING_PARTS = 8;

type Sink = Pick<RemoteRuntime, 'addLogs' | 'removeLogs'>;
export type ReadLog = (request: Omit<Request<'log.read'>, 'log' | 'wait'>) => Promise<LogChunk>;

/** A row of objects, each of which takes pieces until it is full. */
class Parts {
  number = 0;
  #bytes = 0;
  readonly #queue: LogPiece[] = [];

  constructor(
    readonly sink: Sink,
    readonly id: string,
    readonly prefix: string,
    readonly mostKept = Infinity,
  ) {}

  add(log: string, { offset, data }: LogChunk): void {
    const bytes = Buffer.from(data, 'base64');
    this.#queue.push({ log, offset, length: bytes.length, data: gzipSync(bytes).toString('base64') });
  }

  /** What a failure leaves unsent goes with the next call. */
  async send(): Promise<void> {
    while (this.#queue.length) {
      if (this.#bytes >= PART_BYTES) {
        if (this.number + 1 >= this.mostKept)
          await this.sink.removeLogs(this.id, `${this.prefix}${this.number + 1 - this.mostKept}`);
        [this.number, this.#bytes] = [this.number + 1, 0];
      }
      let [count, bytes] = [0, this.#bytes];
      while (count < this.#queue.length && bytes < PART_BYTES) bytes += (this.#queue[count++]?.data.length ?? 0) + 64;
      await this.sink.addLogs(this.id, `${this.prefix}${this.number}`, this.#queue.slice(0, count));
      this.#queue.splice(0, count);
      this.#bytes = bytes;
    }
  }
}

export class LogSender {
  readonly ended: string[] = [];
  readonly #open = new Map<string, { read: ReadLog; sentTo: number; lastsTo: number }>();
  readonly #known = new Set<string>();
  readonly #lasting: Parts;
  readonly #rolling: Parts;

  /** `prefix` tells this worker's parts from those of one that gave way. */
  constructor(sink: Sink, id: string, prefix: string) {
    this.#lasting = new Parts(sink, id, `${prefix}-l`);
    this.#rolling = new Parts(sink, id, `${prefix}-r`, ROLLING_PARTS);
  }

  add(name: string, read: ReadLog): void {
    if (!this.#known.has(name)) this.#open.set(name, { read, sentTo: 0, lastsTo: 0 });
    this.#known.add(name);
  }

  /** When it resolves, the cluster has what the logs held at its call. */
  async send(): Promise<void> {
    for (const [name, log] of this.#open) {
      const readAt = (offset: number) => log.read({ offset, limit: PIECE_BYTES });
      const hasRoom = this.#lasting.number < MOST_LASTING_PARTS;
      let chunk = await readAt(log.sentTo);
      const { size } = chunk;
      while (chunk.data && log.sentTo < size) {
        const isLasting = hasRoom && log.sentTo < HEAD_BYTES;
        if (!isLasting && size - log.sentTo > PIECE_BYTES) chunk = await readAt(size - PIECE_BYTES);
        (isLasting ? this.#lasting : this.#rolling).add(name, chunk);
        log.sentTo = endOf(chunk);
        if (isLasting) log.lastsTo = log.sentTo;
        chunk = await readAt(log.sentTo);
      }
      if (!chunk.ended) continue;
      for (
        let offset = Math.max(log.lastsTo, log.sentTo - PIECE_BYTES);
        hasRoom && offset < log.sentTo;
        offset = endOf(chunk)
      ) {
        chunk = await readAt(offset);
        if (!chunk.data) break;
        this.#lasting.add(name, chunk);
      }
      this.#open.delete(name);
      this.ended.push(name);
    }
    await this.#rolling.send();
    await this.#lasting.send();
  }
}

function endOf({ offset, data }: LogChunk): number {
  return offset + Buffer.byteLength(data, 'base64');
}
