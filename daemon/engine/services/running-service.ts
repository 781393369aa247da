import { messageOf } from '../../../schema/errors';
import type { ServiceRecord, Workload } from '../../../schema/reports';
import { publishedPorts } from '../../analysis/ports';
import type { LogWriter } from '../../runs/log';
import { deferred, ignore } from '../../system/async';
import { CleanupStack, logFailure } from '../../system/cleanup';
import type { ReadyService, ServiceDriver, ServiceLifetime } from '../runtime/services';
import { isTaskEnd, TaskEnd } from '../runtime/task-end';
import { untilHealthy } from './health';
import type { Lease, LeaseRequest } from './lease';

const LAST_LINES = 10;

/** docs/architecture.md has the diagram. `lifetime` is what was asked for, until the runtime finds the service up. */
type State = { lifetime: ServiceLifetime } & (
  | { name: 'finding' }
  /** An adopted service was complete before this start, so a failure of the start does not remove it. */
  | { name: 'starting'; driver: ServiceDriver; isAdopted: boolean }
  /** One that serves the ports of a service that is up stays after its last user, until `down`. */
  | { name: 'ready'; driver: ServiceDriver; servesPorts: boolean }
  /** With `stays`, this process only lets go of it. */
  | { name: 'stopping'; stays: boolean }
);

export interface Holder {
  request: LeaseRequest;
  onCrash?: (message: string) => void;
  isIdle?: () => boolean;
}

/** What this process does with a service, which its engine cannot tell. */
export interface Handling {
  /** Absent once it has failed and is gone. */
  phase?: 'starting' | 'ready' | 'stopping';
  activity?: string;
  lifetime?: ServiceLifetime;
  /** It is nothing but ports that lead to something of somebody else's. */
  isForward?: boolean;
  forwarded: Workload['ports'];
  /** The titles of the runs that hold it. */
  usedBy: string[];
  /** How it failed, in one line and in full. */
  cause?: string;
  error?: string;
  isStartFailure?: boolean;
}

/** One service as this process follows it, from its start to its end, with those who hold it. */
export class RunningService {
  readonly ready: Promise<ReadyService>;
  /** Runs between its stop and the start of any successor. */
  readonly cleanup: CleanupStack;
  readonly #holders = new Set<Holder>();
  readonly #needs: Lease[] = [];
  readonly #controller = new AbortController();
  readonly #gone = deferred();
  readonly #log: LogWriter;
  #record: ServiceRecord;
  #state: State;
  #reached: ReadyService | undefined;
  #failure: Pick<Handling, 'cause' | 'error' | 'isStartFailure'> | undefined;

  constructor(
    readonly request: LeaseRequest,
    /** `inheritsPorts`: it replaces an instance that served the ports of a service that is up. */
    readonly options: { inheritsPorts: boolean; onGone(): void; onChange(): void },
  ) {
    const { name } = request.service;
    this.cleanup = new CleanupStack(`service ${name}`);
    this.#log = request.recipe.openLog();
    this.#record = { name, phase: 'starting', log: this.#log.id };
    this.#state = { name: 'finding', lifetime: request.lifetime };
    this.ready = this.#start().catch((error) => this.#onStartFailed(error));
    this.ready.catch(() => this.stop());
  }

  get gone(): Promise<void> {
    return this.#gone.promise;
  }

  get isUp(): boolean {
    return this.#state.lifetime === 'up';
  }

  get isStopping(): boolean {
    return this.#state.name === 'stopping';
  }

  get servesPorts(): boolean {
    return this.#state.name === 'ready' && this.#state.servesPorts;
  }

  get handling(): Handling {
    const state = this.#state;
    const { service } = this.request;
    return {
      ...this.#failure,
      phase: state.name === 'finding' ? 'starting' : state.name === 'stopping' && state.stays ? 'ready' : state.name,
      activity: this.#record.activity,
      lifetime: state.lifetime,
      isForward: service.form.type === 'forward',
      forwarded: this.#reached?.forwarder?.isListening ? publishedPorts(service) : [],
      usedBy: [...new Set([...this.#holders].filter(({ isIdle }) => !isIdle?.()).map(({ request }) => request.user))],
    };
  }

  suits({ identity, lifetime, pull, run }: LeaseRequest): boolean {
    if (pull && run !== this.request.run && this.#isIdle()) return false;
    // It may have been scaled down or deleted while this process only served its ports.
    if (this.#reached?.isServing?.() === false && this.#isIdle()) return false;
    const isWhole = !this.isStopping && !this.#needs.some(({ hasEnded }) => hasEnded);
    return isWhole && identity === this.request.identity && (lifetime === 'run' || this.isUp);
  }

  mayBeReplacedFor({ watch }: LeaseRequest): boolean {
    const yields = ({ request, isIdle }: Holder) => isIdle?.() || (watch !== undefined && request.watch === watch);
    return this.isStopping || [...this.#holders].every(yields);
  }

  add(holder: Holder): void {
    this.#holders.add(holder);
    // The notes say what the start changed, which a later run did not do.
    const isStarter = holder.request.run === this.request.run;
    holder.request.onChange(isStarter ? this.#record : { ...this.#record, notes: undefined });
    this.options.onChange();
  }

  /** The last holder stays until the service has stopped, to hear of that. */
  async remove(holder: Holder): Promise<void> {
    if (!this.#holders.has(holder)) return;
    if (this.#holders.size === 1 && !this.servesPorts) await this.stop();
    this.#holders.delete(holder);
    this.options.onChange();
  }

  /** A service that is up is only let go of, unless this is `down` or its own start has failed. */
  async stop({ isDown = false, cause }: { isDown?: boolean; cause?: string } = {}): Promise<void> {
    const state = this.#state;
    if (state.name === 'stopping') return this.gone;
    const isComplete = state.name === 'ready' || (state.name === 'starting' && state.isAdopted);
    const stays = state.lifetime === 'up' && isComplete && !isDown;
    this.#state = { name: 'stopping', lifetime: state.lifetime, stays };
    this.options.onChange();
    if (cause) {
      const message = this.#fail(cause);
      if (!isDown) this.#failure = { cause, error: message };
      for (const { onCrash } of this.#holders) onCrash?.(message);
    }
    this.#controller.abort(new TaskEnd('canceled', ''));
    await this.ready.catch(ignore);

    if (state.name !== 'finding') {
      if (stays || this.request.recipe.isKept) state.driver.detach();
      else await state.driver.remove().catch(logFailure(`removing service ${this.#record.name}`));
    }
    await this.cleanup.run();
    if (!stays && this.#record.phase !== 'failed') this.#update({ phase: 'stopped', activity: undefined });
    this.#log.end();
    await Promise.all(this.#needs.map((need) => need.release()));
    this.options.onGone();
    this.#gone.resolve();
  }

  async #start(): Promise<ReadyService> {
    const { recipe, service } = this.request;
    const { signal } = this.#controller;
    const progress = { signal, activity: (activity: string) => this.#update({ activity }), output: this.#log.write };
    const driver = await recipe.find(progress, (lease) => this.#dependOn(lease));
    const { isUp, isEqual, owesInit } = driver.found;
    // What `up` started stays up, also when a run has to replace it.
    const lifetime = isUp ? 'up' : this.request.lifetime;
    this.#enter({ name: 'starting', lifetime, driver, isAdopted: isEqual && !owesInit });

    if (!isEqual) await driver.create(lifetime);
    const ready = await untilHealthy(driver, service, progress);
    this.#reached = ready;
    void ready.crashed?.then((cause) => this.stop({ cause }));
    const isNew = owesInit || !(isEqual || ready.isUnchanged);
    await recipe.initialise(ready, isNew, progress);
    if (isNew) await driver.markInitialised();

    // A run that has replaced what `up` left must serve its ports again.
    const owesPorts = lifetime === 'up' && (isNew || this.options.inheritsPorts || this.request.lifetime === 'up');
    if (owesPorts || recipe.publishes) await ready.forwarder?.listen();
    this.#enter({ name: 'ready', lifetime, driver, servesPorts: owesPorts && !!ready.forwarder?.isListening });
    this.#update({ phase: 'ready', activity: undefined, notes: ready.notes });
    return ready;
  }

  /** Nothing follows `stopping`. */
  #enter(state: State): void {
    this.#controller.signal.throwIfAborted();
    this.#state = state;
  }

  #onStartFailed(error: unknown): never {
    if (this.#record.error) throw new TaskEnd('failed', this.#record.error);
    this.#controller.signal.throwIfAborted();
    const cause = `did not start: ${messageOf(error)}`;
    const message = this.#fail(cause);
    this.#failure = { cause: cause.split('\n')[0], error: message, isStartFailure: true };
    throw new TaskEnd(isTaskEnd(error) ? error.phase : 'failed', message);
  }

  #dependOn(lease: Lease): void {
    this.#needs.push(lease);
    lease.yieldWhile(() => this.#isIdle());
    lease.onCrash((message) => this.#isIdle() || this.stop({ cause: `lost what it needs: ${message}` }));
  }

  #isIdle(): boolean {
    return this.#state.name === 'ready' && [...this.#holders].every(({ isIdle }) => isIdle?.());
  }

  #fail(cause: string): string {
    const lines = this.#log.lastLines(LAST_LINES).map((line) => `\n  ${line}`);
    const error = `service ${this.#record.name} ${cause}${lines.length ? `\nIts last lines:${lines.join('')}` : ''}`;
    this.#update({ phase: 'failed', error, activity: undefined });
    return error;
  }

  #update(patch: Partial<ServiceRecord>): void {
    this.#record = { ...this.#record, ...patch };
    for (const { request } of this.#holders) request.onChange(this.#record);
    this.options.onChange();
  }
}
