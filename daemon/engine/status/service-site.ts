import { messageOf } from '../../../schema/errors';
import { backoffMs, orTimeout } from '../../system/async';
import type { ObserveRequest, Observer, Sighting } from '../runtime/observer';
import type { ContainerRuntime, Host } from '../runtime/runtime';
import { type Handling, type ServicePool, serviceId } from '../services/service-pool';

/** Events come in bursts. */
const GATHER_MS = 100;
/** After this long, what was seen before no longer counts. The look goes on, and its answer is still taken. */
const SILENCE_MS = 5000;
const RETRY_MS = { first: 2000, longest: 30_000 };

export const NO_ANSWER_YET = 'Its engine has not answered yet.';

/** One engine or namespace as it was last seen. Each looks by itself, so a silent one holds up no other. */
export class Site {
  /** A string is the reason why there is none. */
  sighting: Sighting | string = NO_ANSWER_YET;
  observedAt: number | undefined;
  /** Resolves when the first look has an answer, or has failed. */
  readonly looked: Promise<void>;
  readonly #controller = new AbortController();
  readonly #observer: Observer;
  /** Starts and stops that the sighting may be older than. They count as going on until a later look. */
  #unsettled = new Map<string, Handling>();
  #sinceLook = new Map<string, Handling>();
  #timer: NodeJS.Timeout | undefined;
  #isLooking = false;
  #isOutdated = false;
  #failures = 0;

  constructor(
    readonly runtime: ContainerRuntime | Host,
    readonly pool: ServicePool,
    readonly request: Omit<ObserveRequest, 'signal'>,
  ) {
    const onChange = request.onChange && (() => this.#lookSoon());
    this.#observer = runtime.workloads.observe({ ...request, onChange, signal: this.#controller.signal });
    this.looked = this.#look();
  }

  handlingOf(name: string): Handling | undefined {
    const now = this.#inPool(name);
    return isInTransit(now) ? now : (this.#unsettled.get(name) ?? now);
  }

  /** To be called whenever the pool has changed. */
  noteTransits(names: string[]): void {
    for (const name of names) {
      const now = this.#inPool(name);
      if (isInTransit(now)) for (const transits of [this.#unsettled, this.#sinceLook]) transits.set(name, now);
      else if (this.#unsettled.has(name)) this.#lookAgain();
    }
  }

  close(): void {
    this.#controller.abort();
    clearTimeout(this.#timer);
  }

  /** A start or stop has ended, so an engine that had failed may be back. */
  #lookAgain(): void {
    if (this.#failures) {
      clearTimeout(this.#timer);
      this.#timer = undefined;
    }
    this.#lookSoon();
  }

  #lookSoon(): void {
    this.#isOutdated = true;
    // After a failure the next look is planned already.
    if (!this.#isLooking && !this.#timer) this.#plan(GATHER_MS);
  }

  #plan(delayMs: number): void {
    if (this.request.onChange && !this.#controller.signal.aborted)
      this.#timer = setTimeout(() => void this.#look(), delayMs);
  }

  async #look(): Promise<void> {
    [this.#timer, this.#isLooking, this.#isOutdated] = [undefined, true, false];
    this.#sinceLook = new Map([...this.#unsettled].filter(([name]) => isInTransit(this.#inPool(name))));
    const answer = this.#observer.look().catch(messageOf);
    if (this.request.onChange && !(await orTimeout(SILENCE_MS, answer)) && !this.#failures)
      this.#show(`${this.runtime.kind === 'docker' ? 'Docker' : 'The cluster'} at ${this.runtime.id} does not answer.`);
    const sighting = await answer;
    this.#isLooking = false;
    this.#unsettled = new Map(this.#sinceLook);
    this.#failures = typeof sighting === 'string' ? this.#failures + 1 : 0;
    if (this.#failures) this.#plan(backoffMs(this.#failures - 1, RETRY_MS.first, RETRY_MS.longest));
    else this.observedAt = Date.now();
    if (this.#isOutdated) this.#lookSoon();
    this.#show(sighting);
  }

  #inPool(name: string): Handling | undefined {
    return this.pool.handlingOf(serviceId(this.runtime, name), name);
  }

  #show(sighting: Sighting | string): void {
    this.sighting = sighting;
    if (!this.#controller.signal.aborted) this.request.onChange?.();
  }
}

function isInTransit(handling: Handling | undefined): handling is Handling & { phase: 'starting' | 'stopping' } {
  return handling?.phase === 'starting' || handling?.phase === 'stopping';
}
