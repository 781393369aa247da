import { messageOf } from '../../../schema/errors';
import type { ServiceRecord, Workload } from '../../../schema/reports';
import type { TerminalSize } from '../../../schema/terminal';
import { publishedPorts } from '../../analysis/keys/ports';
import type { LogWriter } from '../../runs/log';
import { deferred, ignore, withSignals } from '../../system/async';
import { CleanupStack, logFailure } from '../../system/cleanup';
import type { Terminal } from '../places/terminals';
import type { ReadyService, ServiceDriver, ServiceLifetime } from '../runtime/services';
import { isTaskEnd, TaskEnd } from '../runtime/task-end';
import { healthcheckOf, untilHealthy } from './health';
import type { CrashListener, Lease, LeaseRequest } from './lease';
import { LogCheck } from './log-check';

const LAST_LINES = 10;

/** docs/architecture.md has the diagram. `lifetime` is what was asked for, until the runtime finds the service up. */
type State = { lifetime: ServiceLifetime } & (
  | { name: 'finding' }
  /** An adopted service was complete before this start, so a failure of the start does not remove it. */
  | { name: 'starting'; driver: ServiceDriver; isAdopted: boolean }
  /** One that is up, and whose ports or program this process provides, stays after its last user, until `down`. */
  | { name: 'ready'; driver: ServiceDriver; isProvided: boolean }
  /** With `stays`, this process only lets go of it. */
  | { name: 'stopping'; stays: boolean }
);

export interface Holder {
  request: LeaseRequest;
  /** Unset while it waits for an instance. */
  instance?: RunningService;
  onCrash?: CrashListener;
  isIdle?: () => boolean;
  followsRestarts?: boolean;
  isReleased?: boolean;
  syncTrouble?: string;
}

/** What this process does with a service, which its engine cannot tell. */
export interface Handling {
  /** Absent once it has failed and is gone. */
  phase?: 'starting' | 'ready' | 'stopping';
  activity?: string;
  lifetime?: ServiceLifetime;
  /** It is nothing but ports that lead to something of somebody else's. */
  isForward?: boolean;
  isDebugged?: boolean;
  forwarded: Workload['ports'];
  /** The titles of the runs that hold it. */
  usedBy: string[];
  /** How it failed, in one line and in full. */
  cause?: string;
  error?: string;
  isStartFailure?: boolean;
  log?: string;
  terminal?: TerminalSize;
  /** Why a watch's edits do not reach it. */
  syncTrouble?: string;
}

/** What an instance takes over from the one that it replaces. */
export interface Predecessor {
  wasProvided: boolean;
  hadPorts: boolean;
}

/** One service as this process follows it, from its start to its end, with those who hold it. */
export class RunningService {
  /** Of its latest start. */
  ready!: Promise<ReadyService>;
  /** Runs between its stop and the start of any successor. */
  readonly cleanup: CleanupStack;
  readonly #holders = new Set<Holder>();
  readonly #needs: Lease[] = [];
  readonly #controller = new AbortController();
  readonly #gone = deferred();
  readonly #log: LogWriter;
  readonly #terminal: Terminal | undefined;
  #record: ServiceRecord;
  #state: State;
  #reached: ReadyService | undefined;
  #logCheck: LogCheck | undefined;
  /** Ends the wait for a start that a renewal has overtaken. */
  #overtaken = new AbortController();
  #renewal: Promise<void> | undefined;
  #hasBeenReady = false;
  #isRenewable = true;
  #failure: Pick<Handling, 'cause' | 'error' | 'isStartFailure'> | undefined;

  constructor(
    public request: LeaseRequest,
    readonly options: Predecessor & { onGone(): void; onChange(): void },
  ) {
    const { name } = request.service;
    this.cleanup = new CleanupStack(`service ${name}`);
    const { log, terminal } = request.recipe.openLog();
    this.#log = log;
    this.#terminal = terminal;
    this.#record = { name, phase: 'starting', log: log.id, ...terminal?.connected };
    this.#state = { name: 'finding', lifetime: request.lifetime };
    this.#await(this.#start());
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

  get isProvided(): boolean {
    return this.#state.name === 'ready' && this.#state.isProvided;
  }

  get hasHolders(): boolean {
    return this.#holders.size > 0;
  }

  get #isOnHost(): boolean {
    return this.request.service.form.type === 'host';
  }

  get handling(): Handling {
    const state = this.#state;
    const { service } = this.request;
    return {
      ...this.#failure,
      phase: state.name === 'finding' ? 'starting' : state.name === 'stopping' && state.stays ? 'ready' : state.name,
      activity: this.#record.activity,
      lifetime: state.lifetime,
      log: this.#log.id,
      terminal: this.#terminal?.connected.terminal,
      isForward: service.form.type === 'forward',
      isDebugged: this.request.isDebugged && !this.isStopping,
      forwarded: this.#reached?.forwarder?.isListening ? publishedPorts(service) : [],
      syncTrouble: [...this.#holders].find(({ syncTrouble }) => syncTrouble)?.syncTrouble,
      usedBy: [...new Set([...this.#holders].filter(({ isIdle }) => !isIdle?.()).map(({ request }) => request.user))],
    };
  }

  suits({ identity, lifetime, pull, restart, run, watch, service, isDebugged }: LeaseRequest): boolean {
    if ((restart || isDebugged) && run !== this.request.run) return false;
    if (this.#renewal || !this.#isRenewable) return false;
    if (watch && service.continuous && this.#reached?.copies === 'fixed' && this.#isIdle()) return false;
    if (pull && run !== this.request.run && this.#isIdle()) return false;
    // It may have been scaled down or deleted while this process only served its ports.
    if (this.#reached?.isServing?.() === false && this.#isIdle()) return false;
    const isWhole = !this.isStopping && (this.#isOnHost || !this.#needs.some(({ hasEnded }) => hasEnded));
    return isWhole && identity === this.request.identity && (lifetime === 'run' || this.isUp);
  }

  mayBeReplacedFor({ watch, restart }: LeaseRequest): boolean {
    const yields = ({ request, isIdle }: Holder) => isIdle?.() || (watch !== undefined && request.watch === watch);
    return this.isStopping || !!restart || [...this.#holders].every(yields);
  }

  /** Before a restart: gives up the holders that can use its successor, and tells the others that they lose it. */
  handOver(): Holder[] {
    if (this.isStopping) return [];
    const heirs = [...this.#holders].filter(({ followsRestarts }) => followsRestarts || this.#isOnHost);
    for (const heir of heirs) {
      this.#holders.delete(heir);
      heir.instance = undefined;
    }
    for (const { onCrash } of this.#holders) onCrash?.(`service ${this.#record.name} was restarted`);
    return heirs;
  }

  /** Whether only files differ, its own or its needs', so that it can stay where it is. */
  mayBeRenewedFor({ watch, restart, shape, identity }: LeaseRequest): boolean {
    if (restart) return false;
    const isFit =
      this.#isRenewable && this.#hasBeenReady && !this.isStopping && typeof this.#reached?.copies === 'object';
    return isFit && !!watch && shape === this.request.shape && (!!this.#renewal || identity !== this.request.identity);
  }

  /** Afterwards it suits the request, or has to be replaced. */
  renewFor(request: LeaseRequest): Promise<void> {
    this.#renewal ??= (async () => {
      this.#isRenewable = await this.#renew(request).catch(() => false);
      this.#renewal = undefined;
    })();
    return this.#renewal;
  }

  async catchUp(signal: AbortSignal): Promise<void> {
    const reached = this.#reached;
    const recipesByWatch = new Map([...this.#holders].map(({ request }) => [request.watch, request.recipe]));
    await Promise.all([
      ...[...recipesByWatch.values()].map((recipe) => reached && recipe.catchUp(reached, signal)),
      ...this.#needs.map((need) => need.catchUp(signal)),
    ]);
  }

  add(holder: Holder): void {
    this.#holders.add(holder);
    holder.instance = this;
    // The notes say what the start changed, which a later run did not do.
    const isStarter = holder.request.run === this.request.run;
    holder.request.onChange(isStarter ? this.#record : { ...this.#record, notes: undefined });
    this.options.onChange();
  }

  /** The last holder stays until the service has stopped, to hear of that. */
  async remove(holder: Holder): Promise<void> {
    if (!this.#holders.has(holder)) return;
    const others = [...this.#holders].filter((other) => other !== holder);
    if (holder.request.isDebugged && !others.some(({ request }) => request.isDebugged)) {
      // Without its debugger, its next process would wait for ever.
      const isUsed = others.some(({ isIdle }) => !isIdle?.());
      await this.stop({ isDown: true, cause: isUsed ? 'was stopped with its debugger' : undefined });
    } else if (!others.length && !this.isProvided) await this.stop();
    this.#holders.delete(holder);
    this.options.onChange();
  }

  /** A service that is up is only let go of, unless this is `down`, its own start has failed, or it runs on the host. */
  async stop({ isDown = false, cause }: { isDown?: boolean; cause?: string } = {}): Promise<void> {
    const state = this.#state;
    if (state.name === 'stopping') return this.gone;
    const isComplete = state.name === 'ready' || (state.name === 'starting' && state.isAdopted);
    const stays = state.lifetime === 'up' && isComplete && !isDown && !this.#isOnHost && !this.request.isDebugged;
    this.#state = { name: 'stopping', lifetime: state.lifetime, stays };
    // Before anybody hears of it, or a crash would first look like a stop that was asked for.
    if (cause && !isDown) this.#failure = { cause };
    this.options.onChange();
    if (cause) {
      const message = this.#fail(cause);
      if (!isDown) this.#failure = { cause, error: message };
      for (const { onCrash } of this.#holders) onCrash?.(message, isDown);
    }
    this.#controller.abort(new TaskEnd('canceled', ''));
    await this.ready.catch(ignore);

    if (state.name !== 'finding') {
      if (stays || this.request.recipe.isKept) state.driver.detach();
      else await state.driver.remove().catch(logFailure(`removing service ${this.#record.name}`));
    }
    await this.cleanup.run();
    if (!stays && this.#record.phase !== 'failed') this.#update({ phase: 'stopped', activity: undefined });
    this.#terminal?.close();
    this.#log.end();
    await Promise.all(this.#needs.map((need) => need.release()));
    this.options.onGone();
    this.#gone.resolve();
  }

  async #start(): Promise<ReadyService> {
    const { recipe, service } = this.request;
    const { signal } = this.#controller;
    const logged = this.#beginLogCheck();
    const output = (data: Uint8Array) => {
      this.#log.write(data);
      this.#logCheck?.take(data);
    };
    const progress = { signal, activity: (activity: string) => this.#update({ activity }), output };
    const find = () => recipe.find(progress, (lease) => this.#dependOn(lease), this.#terminal);
    let driver = await find();
    const { isUp } = driver.found;
    if (this.request.restart && driver.found.isEqual) driver = await driver.remove().then(find);
    const { isEqual, owesInit } = driver.found;
    // What `up` started stays up, also when a run has to replace it.
    const lifetime = isUp || (this.#isOnHost && this.options.wasProvided) ? 'up' : this.request.lifetime;
    this.#enter({ name: 'starting', lifetime, driver, isAdopted: isEqual && !owesInit });

    if (!isEqual) await driver.create(lifetime);
    // What is adopted has printed its line long ago.
    const ready = await untilHealthy(driver, service, progress, isEqual ? undefined : logged);
    this.#reached = ready;
    void ready.crashed?.then((cause) => this.stop({ cause }));
    const isNew = owesInit || !(isEqual || ready.isUnchanged);
    await recipe.initialise(ready, isNew, progress);
    if (isNew) await driver.markInitialised();

    // A run that has replaced what `up` left must serve its ports again.
    const owesPorts = lifetime === 'up' && (isNew || this.options.wasProvided || this.request.lifetime === 'up');
    if (owesPorts || recipe.publishes || this.options.hadPorts) await ready.forwarder?.listen();
    const isProvided = owesPorts && (this.#isOnHost || !!ready.forwarder?.isListening);
    this.#enter({ name: 'ready', lifetime, driver, isProvided });
    this.#update({ phase: 'ready', activity: undefined, notes: ready.notes });
    this.#hasBeenReady = true;
    return ready;
  }

  async #renew(request: LeaseRequest): Promise<boolean> {
    const { signal } = this.#controller;
    const { recipe, service } = request;
    await recipe.renewNeeds(signal);
    const [state, copies] = [this.#state, this.#reached?.copies];
    if (!('driver' in state) || typeof copies !== 'object' || this.#needs.some(({ hasEnded }) => hasEnded))
      return false;
    const hasNewFiles = request.ownIdentity !== this.request.ownIdentity;
    this.request = request;
    if (!hasNewFiles) return true;

    const { driver, lifetime } = state;
    this.#overtaken.abort(new TaskEnd('canceled', 'it was restarted'));
    this.#overtaken = new AbortController();
    this.#enter({ name: 'starting', lifetime, driver, isAdopted: false });
    this.#update({ phase: 'starting', activity: 'restarting with its new files' });
    const logged = this.#beginLogCheck();
    if (!(await recipe.restartInPlace(copies, signal))) return false;
    const restarted = withSignals([signal, this.#overtaken.signal], async (either) => {
      const progress = { signal: either, activity: (activity: string) => this.#update({ activity }) };
      const ready = await untilHealthy(driver, service, progress, logged);
      void ready.crashed?.then((cause) => this.stop({ cause }));
      await recipe.initialise(ready, true, progress);
      either.throwIfAborted();
      this.#enter({
        name: 'ready',
        lifetime,
        driver,
        isProvided: lifetime === 'up' && !!ready.forwarder?.isListening,
      });
      this.#update({ phase: 'ready', activity: undefined });
      return ready;
    });
    this.#await(restarted);
    return true;
  }

  /** Resolves when the service next prints what its `log` check waits for. */
  #beginLogCheck(): Promise<void> | undefined {
    const check = healthcheckOf(this.request.service);
    this.#logCheck = check && 'log' in check ? new LogCheck(check.log) : undefined;
    return this.#logCheck?.passed;
  }

  #await(start: Promise<ReadyService>): void {
    const { signal: overtaken } = this.#overtaken;
    this.ready = start.catch((error) =>
      overtaken.aborted ? Promise.reject(overtaken.reason) : this.#onStartFailed(error),
    );
    this.ready.catch(() => (overtaken.aborted ? undefined : this.stop()));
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
    // On the host it finds a need's successor at the same port. Its users hold its needs too, and hear of their crashes.
    lease.yieldWhile(() => this.#isOnHost || this.#isIdle());
    if (this.#isOnHost) lease.followRestarts();
    else lease.onCrash((message) => this.#isIdle() || this.stop({ cause: `lost what it needs: ${message}` }));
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
