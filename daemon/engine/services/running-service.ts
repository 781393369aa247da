import { messageOf } from '../../../schema/errors';
import type { ServiceRecord, Workload } from '../../../schema/reports';
import type { LogWriter } from '../../runs/log';
import { deferred, ignore } from '../../system/async';
import { type LoggedProgress, type ServiceHandle, TaskEnd } from '../runtime/runtime';

const LAST_LINES = 10;

export interface ServiceRequest {
  /** The service and where it runs. */
  id: string;
  name: string;
  identity: string;
  run: string;
  lifetime: 'run' | 'up';
  /** A watch may replace an instance that only its own rounds use. */
  watch?: string;
  /** With `--pull`, an instance that is merely up is started again. */
  pull?: boolean;
  forwardedPorts?: Workload['ports'];
  openLog(): LogWriter;
  start(start: ServiceStart): Promise<ServiceHandle>;
  onChange(record: ServiceRecord): void;
}

export interface ServiceStart extends LoggedProgress {
  /** Holds a lease on another service for as long as this one runs, and fails with it. */
  dependOn(lease: Lease): void;
  /** Hands over what is running before its init task, so that it is stopped if that fails. */
  started(handle: ServiceHandle): void;
  /** It replaces an instance that served the ports of a service that is up. */
  owesPorts: boolean;
}

export interface Lease {
  readonly ready: Promise<ServiceHandle>;
  readonly hasEnded: boolean;
  onCrash(listener: (message: string) => void): void;
  /** While `isIdle`, this lease keeps nobody from replacing the service. */
  yieldWhile(isIdle: () => boolean): void;
  /** Resolves when the service has stopped, if this was the last lease. Calling it twice is harmless. */
  release(): Promise<void>;
}

export interface Holder {
  request: ServiceRequest;
  onCrash?: (message: string) => void;
  isIdle?: () => boolean;
}

/** One running service, as this process follows it, with those who hold it. */
export class RunningService {
  readonly ready: Promise<ServiceHandle>;
  readonly #holders = new Set<Holder>();
  readonly #needs: Lease[] = [];
  readonly #controller = new AbortController();
  readonly #gone = deferred();
  readonly #log: LogWriter;
  #record: ServiceRecord;
  #handle: ServiceHandle | undefined;
  #wasReady = false;
  isEnding = false;
  afterEnd: (() => Promise<void>) | undefined;

  constructor(
    readonly request: ServiceRequest,
    readonly owesPorts: boolean,
    readonly forget: () => void,
  ) {
    this.#log = request.openLog();
    this.#record = { name: request.name, phase: 'starting', log: this.#log.id };
    this.ready = this.#start();
    this.ready.catch(() => this.end());
  }

  get gone(): Promise<void> {
    return this.#gone.promise;
  }

  get isUp(): boolean {
    return (this.#handle ?? this.request).lifetime === 'up';
  }

  /** Such an instance stays after its last user, until `down`. */
  get servesPorts(): boolean {
    const isOwed = this.request.lifetime === 'up' || this.owesPorts || this.#handle?.isNew;
    return this.isUp && this.#wasReady && !!isOwed && !!this.#handle?.needsProcess;
  }

  suits({ identity, lifetime, pull, run }: ServiceRequest): boolean {
    if (pull && run !== this.request.run && this.#isIdle()) return false;
    const isWhole = !this.isEnding && !this.#needs.some(({ hasEnded }) => hasEnded);
    return isWhole && identity === this.request.identity && (lifetime === 'run' || this.isUp);
  }

  mayBeReplacedFor({ watch }: ServiceRequest): boolean {
    const yields = ({ request, isIdle }: Holder) => isIdle?.() || (watch !== undefined && request.watch === watch);
    return this.isEnding || [...this.#holders].every(yields);
  }

  add(holder: Holder): void {
    this.#holders.add(holder);
    // What its start changed is no news to those who come later.
    holder.request.onChange(
      holder.request.run === this.request.run ? this.#record : { ...this.#record, notes: undefined },
    );
  }

  async remove(holder: Holder): Promise<void> {
    if (!this.#holders.has(holder)) return;
    if (this.#holders.size === 1 && !this.servesPorts) await this.end();
    this.#holders.delete(holder);
  }

  /** Only `down` stops a service that is up, unless its own start has failed. */
  async end({ isDown = false, tell }: { isDown?: boolean; tell?: string } = {}): Promise<void> {
    if (this.isEnding) return this.gone;
    this.isEnding = true;
    if (tell) this.#fail(tell);
    this.#controller.abort(new TaskEnd('canceled', ''));
    await this.ready.catch(ignore);
    const stop = isDown || !this.isUp || (!this.#wasReady && this.#handle?.isNew !== false);
    if (stop) await this.#handle?.stop().catch(ignore);
    else this.#handle?.detach();
    await this.afterEnd?.().catch(ignore);
    if (stop && this.#record.phase !== 'failed') this.#update({ phase: 'stopped', activity: undefined });
    this.#log.end();
    await Promise.all(this.#needs.map((need) => need.release()));
    this.forget();
    this.#gone.resolve();
  }

  async #start(): Promise<ServiceHandle> {
    try {
      const handle = await this.request.start({
        signal: this.#controller.signal,
        activity: (activity) => this.#update({ activity }),
        output: this.#log.write,
        owesPorts: this.owesPorts,
        dependOn: (lease) => {
          this.#needs.push(lease);
          lease.yieldWhile(() => this.#isIdle());
          lease.onCrash((message) => this.#isIdle() || this.end({ tell: `lost what it needs: ${message}` }));
        },
        started: (started) => {
          this.#handle = started;
          void started.crashed.then((cause) => this.end({ tell: cause }));
        },
      });
      this.#controller.signal.throwIfAborted();
      this.#wasReady = true;
      this.#update({ phase: 'ready', activity: undefined, notes: handle.notes });
      return handle;
    } catch (error) {
      if (this.#record.error) throw new TaskEnd('failed', this.#record.error);
      this.#controller.signal.throwIfAborted();
      const message = this.#describe(`did not start: ${messageOf(error)}`);
      this.#update({ phase: 'failed', error: message, activity: undefined });
      throw new TaskEnd(error instanceof TaskEnd ? error.phase : 'failed', message);
    }
  }

  #isIdle(): boolean {
    return this.#wasReady && [...this.#holders].every(({ isIdle }) => isIdle?.());
  }

  #fail(cause: string): void {
    const message = this.#describe(cause);
    this.#update({ phase: 'failed', error: message, activity: undefined });
    for (const { onCrash } of this.#holders) onCrash?.(message);
  }

  #describe(cause: string): string {
    const lines = this.#log.lastLines(LAST_LINES).map((line) => `\n  ${line}`);
    return `service ${this.request.name} ${cause}${lines.length ? `\nIts last lines:${lines.join('')}` : ''}`;
  }

  #update(patch: Partial<ServiceRecord>): void {
    this.#record = { ...this.#record, ...patch };
    for (const { request } of this.#holders) request.onChange(this.#record);
  }
}
