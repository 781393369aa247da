import { abortable, type Deferred, deferred } from './async';

/** Limits how many tasks of a run work at once. First come, first served. */
export class Semaphore {
  #free: number;
  readonly #waiting = new Set<Deferred<void>>();

  /** 0 is unlimited. */
  constructor(limit: number) {
    this.#free = limit || Number.POSITIVE_INFINITY;
  }

  async take(signal: AbortSignal): Promise<() => void> {
    signal.throwIfAborted();
    if (this.#free > 0) {
      this.#free--;
    } else {
      const turn = deferred();
      this.#waiting.add(turn);
      await abortable(turn.promise, signal).catch((reason) => {
        if (!this.#waiting.delete(turn)) this.#pass();
        throw reason;
      });
    }
    // A turn later, so that a failure has stopped the run before the next task could slip in.
    return () => void setImmediate(() => this.#pass());
  }

  #pass(): void {
    const [next] = this.#waiting;
    if (next) {
      this.#waiting.delete(next);
      next.resolve();
    } else {
      this.#free++;
    }
  }
}
