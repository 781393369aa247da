import { on } from 'node:events';
import path from 'node:path';
import { MessageChannel, Worker } from 'node:worker_threads';
import { ARCHIVE_SUFFIX, type Backend, type OnSent, type Upload } from '../backends';
import type { BucketOptions, Piece, Reply, Transfer } from './messages';

/** A thread keeps its credentials and connections for the transfers that follow within this time. */
const IDLE_MS = 10_000;

type Variables = Record<string, string | undefined>;

const threads = new Map<string, BucketThread>();

/**
 * S3, and servers that speak its protocol. AWS's libraries read `process.env`, and must see the caller's variables and
 * not the daemon's, so they run in a thread that has those.
 */
export class S3Backend implements Backend {
  constructor(
    readonly options: BucketOptions,
    readonly env: Variables,
  ) {}

  async get(key: string, signal: AbortSignal): Promise<AsyncIterable<Uint8Array> | undefined> {
    const pieces = this.#transfer({ name: key + ARCHIVE_SUFFIX }, signal);
    return (await pieces.next()).done ? undefined : (pieces as AsyncIterable<Uint8Array>);
  }

  async put({ key, file }: Upload, signal: AbortSignal, onSent: OnSent): Promise<void> {
    for await (const piece of this.#transfer({ name: key + ARCHIVE_SUFFIX, file }, signal)) onSent(piece);
  }

  #transfer(transfer: Transfer, signal: AbortSignal): AsyncGenerator<Piece> {
    const id = JSON.stringify([this.options, this.env]);
    const thread = threads.get(id) ?? new BucketThread(id, this.options, this.env);
    threads.set(id, thread);
    return thread.carryOut(transfer, signal);
  }
}

class BucketThread {
  readonly #worker: Worker;
  #failure = 'it ended';
  #users = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    readonly id: string,
    options: BucketOptions,
    variables: Variables,
  ) {
    const env = Object.fromEntries(Object.entries(variables).filter(([, value]) => value !== undefined));
    this.#worker = new Worker(path.join(__dirname, 's3.js'), {
      workerData: options,
      // The warning is about later versions of the libraries than the bundled one.
      env: { ...env, NODE_OPTIONS: '', AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true' },
    });
    this.#worker.on('error', (error: Error) => {
      this.#failure = error.message;
      this.#retire();
    });
    this.#worker.unref();
  }

  async *carryOut(transfer: Transfer, signal: AbortSignal): AsyncGenerator<Piece> {
    const { port1: port, port2 } = new MessageChannel();
    this.#users++;
    clearTimeout(this.#timer);
    try {
      this.#worker.postMessage({ transfer, port: port2 }, [port2]);
      for await (const [reply] of on(port, 'message', { signal, close: ['close'] }) as AsyncIterable<[Reply]>) {
        if ('isDone' in reply) return;
        if ('message' in reply) {
          // The next run reads the credentials anew, which the user may have mended.
          this.#retire();
          throw Object.assign(new Error(reply.message), { code: reply.code });
        }
        yield reply.piece;
        port.postMessage('more');
      }
      throw new Error(`the thread that talks to S3 failed: ${this.#failure}`);
    } finally {
      port.close();
      if (!--this.#users) this.#timer = setTimeout(() => this.#end(), IDLE_MS).unref();
    }
  }

  #retire(): void {
    if (threads.get(this.id) === this) threads.delete(this.id);
  }

  #end(): void {
    this.#retire();
    void this.#worker.terminate();
  }
}
