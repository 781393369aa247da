import { channel } from 'node:diagnostics_channel';
import { messageOf } from '../../schema/errors';

/** Each bundle has its own copy of this module, and a channel is shared by all of them. */
export const FAILED_CLEANUPS = channel('swage:failed-cleanup');

/** For a `catch` on clean-up whose failure must not hide the result. It leaves a line in the daemon's log. */
export function logFailure(what: string): (error: unknown) => undefined {
  return (error) => void FAILED_CLEANUPS.publish(`${what} failed: ${messageOf(error)}`);
}

/** Undoes steps, last first. One that fails is logged, and the rest still run. */
export class CleanupStack {
  readonly #steps: (() => unknown)[] = [];

  constructor(readonly owner: string) {}

  add(step: () => unknown): void {
    this.#steps.push(step);
  }

  /** Calling it twice is harmless. */
  async run(): Promise<void> {
    for (const step of this.#steps.splice(0).reverse())
      await (async () => step())().catch(logFailure(`cleaning up after ${this.owner}`));
  }
}
