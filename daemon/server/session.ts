import type { Duplex } from 'node:stream';
import type { Events } from '../../schema/protocol';
import type { Engine } from '../engine/engine';
import { TaskEnd } from '../engine/runtime/task-end';
import { ignore } from '../system/async';
import { Streams } from './streams';

/** A client that lets this much pile up has stopped reading, and is dropped. */
const MOST_UNREAD_BYTES = 64 * 2 ** 20;

/** One client's connection, and all that ends with it. */
export class Session {
  readonly streams: Streams;
  /** Runs and watches whose updates this client gets; `all` after it subscribes. */
  readonly following = new Set<string>();
  /** Runs and watches that end with this connection. */
  readonly foreground = new Set<string>();
  /** Remote runs that this client waits for, and that go on without it. */
  readonly awaited = new Set<string>();

  readonly #controller = new AbortController();
  readonly #undo = new Map<string, () => void>();

  constructor(
    readonly engine: Engine,
    readonly stream: Duplex,
  ) {
    this.streams = new Streams(engine, this.signal);
    const follows = (...ids: (string | undefined)[]) => ['all', ...ids].some((id) => id && this.following.has(id));
    this.own(
      'runs',
      engine.runs.subscribe((run) => follows(run.id, run.watch) && this.emit('run.updated', run)),
    );
    this.own(
      'watches',
      engine.onWatchUpdate((watch) => follows(watch.id) && this.emit('watch.updated', watch)),
    );
  }

  /** Aborts when the client has gone. */
  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** Whether it started a run in the foreground or has a terminal open. */
  get isAtWork(): boolean {
    return this.foreground.size + this.awaited.size + this.streams.size > 0;
  }

  /** Keeps something until the client goes, or until another thing takes its name. */
  own(name: string, undo: () => void): void {
    this.#undo.get(name)?.();
    if (this.signal.aborted) undo();
    else this.#undo.set(name, undo);
  }

  owns(name: string): boolean {
    return this.#undo.has(name);
  }

  emit<E extends keyof Events>(method: E, params: Events[E]): void {
    this.send({ jsonrpc: '2.0', method, params });
  }

  send(message: unknown): void {
    if (!this.stream.writable) return;
    if (this.stream.writableLength > MOST_UNREAD_BYTES) this.stream.destroy();
    else this.stream.write(`${JSON.stringify(message)}\n`);
  }

  async endWork(): Promise<void> {
    this.#controller.abort(new TaskEnd('canceled', 'the client left'));
    const cancellations = [...this.foreground].map((id) => this.engine.cancel({ id }).catch(ignore));
    // A client that was killed cannot ask for haste, and its tasks must not linger.
    const force = setTimeout(() => this.foreground.size && this.engine.forceStop(), 1000);
    await Promise.all([...cancellations, this.streams.closeAll()]);
    clearTimeout(force);
    for (const undo of this.#undo.values()) undo();
    this.#undo.clear();
  }
}
