import { abortable, type Deferred, deferred } from './async';

/** Higher comes first. It is asked only when there is a choice. */
type Priority = () => number;

/** How long a free turn is kept for someone who is expected. */
const LONGEST_HOLD_MS = 100;

/** Limits how many work at once. Of equal priority, the first to come is served first. */
export class Semaphore {
  #free: number;
  readonly #waiting = new Map<Deferred<void>, Priority | undefined>();
  readonly #expected = new Map<unknown, Priority>();
  #hold: NodeJS.Timeout | undefined;

  /** 0 is unlimited. */
  constructor(limit: number) {
    this.#free = limit || Number.POSITIVE_INFINITY;
  }

  async take(signal: AbortSignal, priority?: Priority): Promise<() => void> {
    signal.throwIfAborted();
    const turn = deferred();
    this.#waiting.set(turn, priority);
    this.#grant();
    if (this.#waiting.has(turn))
      await abortable(turn.promise, signal).catch((reason) => {
        if (!this.#waiting.delete(turn)) this.#giveBack();
        throw reason;
      });
    // A turn later, so that a failure has stopped the run before the next task could slip in.
    return () => void setImmediate(() => this.#giveBack());
  }

  /** Someone is about to ask, and is not to be overtaken by those with a lower priority. */
  expect(who: unknown, priority: Priority): void {
    this.#expected.set(who, priority);
  }

  withdraw(who: unknown): void {
    if (this.#expected.delete(who)) this.#grant();
  }

  #giveBack(): void {
    this.#free++;
    this.#grant();
  }

  #grant(): void {
    while (this.#free > 0 && this.#waiting.size) {
      const next = this.#next();
      if (!next) {
        this.#hold ??= setTimeout(() => {
          this.#expected.clear();
          this.#grant();
        }, LONGEST_HOLD_MS);
        return;
      }
      this.#waiting.delete(next);
      this.#free--;
      next.resolve();
    }
    clearTimeout(this.#hold);
    this.#hold = undefined;
  }

  /** Undefined if the free turns are all owed to those who are expected. */
  #next(): Deferred<void> | undefined {
    const [[first, hasPriority] = []] = this.#waiting;
    if (!hasPriority || this.#waiting.size + this.#expected.size <= this.#free) return first;
    let [best, highest] = [first, Number.NEGATIVE_INFINITY];
    for (const [turn, priority] of this.#waiting) {
      const value = priority?.() ?? 0;
      if (value > highest) [best, highest] = [turn, value];
    }
    let ahead = 0;
    for (const priority of this.#expected.values()) if (priority() > highest && ++ahead >= this.#free) return undefined;
    return best;
  }
}
