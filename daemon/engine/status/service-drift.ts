import { messageOf } from '../../../schema/errors';
import type { ReleaseDiff } from '../../../schema/reports';
import { withSignals } from '../../system/async';

/** A comparison makes several requests for each object, and may run `helm`, so a burst of changes gets one. */
const GATHER_MS = 400;
const DEADLINE_MS = 60_000;

/** How one deployed release differs from its files. */
export class Drift {
  /** A string is the reason why it could not be compared. */
  diff: ReleaseDiff | string | undefined;
  readonly #controller = new AbortController();
  #revision: string | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isComparing = false;
  #isOutdated = false;

  constructor(readonly uses: { compare(signal: AbortSignal): Promise<ReleaseDiff | undefined>; onChange(): void }) {}

  noteRevision(revision: string): void {
    if (revision !== this.#revision) this.compareSoon();
    this.#revision = revision;
  }

  compareSoon(): void {
    this.#isOutdated = true;
    if (!this.#isComparing) this.#timer ??= setTimeout(() => void this.compare(), GATHER_MS);
  }

  async compare(): Promise<void> {
    clearTimeout(this.#timer);
    [this.#timer, this.#isComparing, this.#isOutdated] = [undefined, true, false];
    const { signal } = this.#controller;
    this.diff = await withSignals([signal, DEADLINE_MS], this.uses.compare).catch(messageOf);
    this.#isComparing = false;
    if (signal.aborted) return;
    this.uses.onChange();
    if (this.#isOutdated) this.compareSoon();
  }

  close(): void {
    this.#controller.abort();
    clearTimeout(this.#timer);
  }
}
