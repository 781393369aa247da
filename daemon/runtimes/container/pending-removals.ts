import { backoffMs } from '../../system/async';
import { logFailure } from '../../system/cleanup';

const PAUSE_MS = { first: 1000, longest: 30_000 };

type Removal = () => Promise<unknown>;

/**
 * Removals that failed while the engine was away, to be made up for when it is back. A sweep would pass them over,
 * because their owner lives.
 */
export class PendingRemovals {
  readonly #removals = new Set<Removal>();
  #flushing: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  /** `isRefusal` tells the engine's own answer, which another try would not change, from its absence. */
  constructor(readonly isRefusal: (error: unknown) => boolean) {}

  /** Rejects as `removal` does, which must be safe to repeat. */
  async attempt(removal: Removal): Promise<void> {
    try {
      await removal();
    } catch (error) {
      this.add(removal);
      throw error;
    }
  }

  add(removal: Removal): void {
    this.#removals.add(removal);
    this.#retry(0);
  }

  /** In their first order, so that a container goes before its network. Rejects if the engine is still away. */
  flush(): Promise<void> {
    this.#flushing ??= (async () => {
      for (const removal of this.#removals) {
        await removal().catch((error) => this.isRefusal(error) || Promise.reject(error));
        this.#removals.delete(removal);
      }
    })().finally(() => {
      this.#flushing = undefined;
    });
    return this.#flushing;
  }

  #retry(attempt: number): void {
    this.#timer ??= setTimeout(
      async () => {
        await this.flush().catch(logFailure('a repeated removal'));
        this.#timer = undefined;
        if (this.#removals.size) this.#retry(attempt + 1);
      },
      backoffMs(attempt, PAUSE_MS.first, PAUSE_MS.longest),
    ).unref();
  }
}
