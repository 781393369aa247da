import { messageOf } from '../../schema/errors';
import type { ServiceRecord, Workload } from '../../schema/reports';
import type { LogWriter } from '../runs/log';
import { abortable, deferred, ignore } from '../system/async';
import { type LoggedProgress, type ServiceHandle, TaskEnd } from './runtime';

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
}

export interface Lease {
  readonly ready: Promise<ServiceHandle>;
  onCrash(listener: (message: string) => void): void;
  /** Resolves when the service has stopped, if this was the last lease. Calling it twice is harmless. */
  release(): Promise<void>;
}

interface Holder {
  request: ServiceRequest;
  onCrash?: (message: string) => void;
}

/** The services that runs of this process use. One instance serves all who need it, and ends with the last of them. */
export class ServicePool {
  readonly #instances = new Map<string, Instance>();

  /** Whether anything would become unreachable if this process ended. */
  get isBusy(): boolean {
    return this.#instances.size > 0;
  }

  /** Port forwards to things that are not ours exist in this process alone, so no engine lists them. */
  get forwards(): Workload[] {
    return [...this.#instances.values()].flatMap(({ request, isUp }) => {
      const { name, forwardedPorts: ports } = request;
      return ports
        ? [
            {
              id: name,
              name,
              kind: 'service',
              lifetime: isUp ? 'up' : 'run',
              phase: 'forwarding',
              ready: true,
              ports,
              containers: [],
            },
          ]
        : [];
    });
  }

  lease(request: ServiceRequest): Lease {
    const holder: Holder = { request };
    const waiting = new AbortController();
    let joined: Instance | undefined;
    const ready = (async () => {
      for (
        let other = this.#instances.get(request.id);
        other && !other.suits(request);
        other = this.#instances.get(request.id)
      ) {
        if (other.mayBeReplacedFor(request)) void other.end({ stop: !other.isUp });
        else
          request.onChange({
            name: request.name,
            phase: 'starting',
            activity: 'waiting for another run to finish with it',
          });
        await abortable(other.gone, waiting.signal);
      }
      joined = this.#instances.get(request.id) ?? this.#start(request);
      joined.add(holder);
      return joined.ready;
    })();
    ready.catch(ignore);
    return {
      ready,
      onCrash: (listener) => {
        holder.onCrash = listener;
      },
      release: async () => {
        waiting.abort(new TaskEnd('canceled', ''));
        await joined?.remove(holder);
      },
    };
  }

  /** Ends what `up` left in this process, such as port forwards. Returns the names. */
  async down(isWanted: (id: string, name: string) => boolean): Promise<string[]> {
    const instances = [...this.#instances.values()].filter(
      ({ request, isUp }) => isUp && isWanted(request.id, request.name),
    );
    await Promise.all(instances.map((instance) => instance.end({ stop: true, tell: 'was stopped by "swage down"' })));
    return instances.map(({ request }) => request.name);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#instances.values()].map((instance) => instance.end({ stop: !instance.isUp })));
  }

  #start(request: ServiceRequest): Instance {
    const instance = new Instance(request, () => this.#instances.delete(request.id));
    this.#instances.set(request.id, instance);
    return instance;
  }
}

class Instance {
  readonly ready: Promise<ServiceHandle>;
  readonly #holders = new Set<Holder>();
  readonly #needs: Lease[] = [];
  readonly #controller = new AbortController();
  readonly #gone = deferred();
  readonly #log: LogWriter;
  #record: ServiceRecord;
  #handle: ServiceHandle | undefined;
  #isEnding = false;

  constructor(
    readonly request: ServiceRequest,
    readonly forget: () => void,
  ) {
    this.#log = request.openLog();
    this.#record = { name: request.name, phase: 'starting', log: this.#log.id };
    this.ready = this.#start();
    this.ready.catch(() => this.end({ stop: true }));
  }

  get gone(): Promise<void> {
    return this.#gone.promise;
  }

  get isUp(): boolean {
    return (this.#handle ?? this.request).lifetime === 'up';
  }

  suits({ identity, lifetime }: ServiceRequest): boolean {
    return !this.#isEnding && identity === this.request.identity && (lifetime === 'run' || this.isUp);
  }

  mayBeReplacedFor({ watch }: ServiceRequest): boolean {
    return this.#isEnding || [...this.#holders].every(({ request }) => watch !== undefined && request.watch === watch);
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
    const staysUp = this.isUp && this.#record.phase === 'ready';
    if (
      this.#holders.size === 1 &&
      !(staysUp && this.#handle?.needsProcess && (this.request.lifetime === 'up' || this.#handle.isNew))
    ) {
      await this.end({ stop: !staysUp });
    }
    this.#holders.delete(holder);
  }

  async end({ stop, tell }: { stop: boolean; tell?: string }): Promise<void> {
    if (this.#isEnding) return this.gone;
    this.#isEnding = true;
    if (tell) this.#fail(tell);
    this.#controller.abort(new TaskEnd('canceled', ''));
    await this.ready.catch(ignore);
    if (stop) await this.#handle?.stop().catch(ignore);
    else this.#handle?.detach();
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
        dependOn: (lease) => {
          this.#needs.push(lease);
          lease.onCrash((message) => void this.end({ stop: true, tell: `lost what it needs: ${message}` }));
        },
        started: (started) => {
          this.#handle = started;
          void started.crashed.then((cause) => this.end({ stop: true, tell: cause }));
        },
      });
      this.#controller.signal.throwIfAborted();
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
