import { messageOf } from '../../../schema/errors';
import type { Workload } from '../../../schema/reports';
import { publishedPorts } from '../../analysis/keys/ports';
import { abortable, deferred } from '../../system/async';
import { TaskEnd } from '../runtime/task-end';
import type { Lease, LeaseRequest } from './lease';
import { type Handling, type Holder, type Predecessor, RunningService } from './running-service';

export type { Handling };

type Selector = (id: string, name: string) => boolean;

/** A service and where it runs. */
export function serviceId(runtime: { id: string }, name: string): string {
  return `${runtime.id}\0${name}`;
}

/** A cluster publishes no port, so a service's pod has only those that this process forwards. */
export function withForwardedPorts(
  workload: Workload,
  runtime: { id: string; kind: string },
  pool: ServicePool,
): Workload {
  const { kind, name } = workload;
  if (runtime.kind !== 'kubernetes' || kind !== 'service') return workload;
  return { ...workload, ports: pool.handlingOf(serviceId(runtime, name), name)?.forwarded ?? [] };
}

/** The services that runs of this process use. One instance serves all who need it, and ends with the last of them. */
export class ServicePool {
  readonly #instances = new Map<string, RunningService>();
  /** How instances failed, until the service is next started or stopped. */
  readonly #failures = new Map<string, { name: string; handling: Handling }>();
  readonly #stops = new Set<Selector>();
  readonly #listeners = new Set<() => void>();
  #nextRelease = deferred();

  /** Whether anything would become unreachable if this process ended. */
  get isBusy(): boolean {
    return this.#instances.size > 0;
  }

  /** Port forwards to things that are not ours exist in this process alone, so no engine lists them. */
  get forwards(): Workload[] {
    return [...this.#instances.values()].flatMap(({ request, isUp }) => {
      const { name, form } = request.service;
      if (form.type !== 'forward') return [];
      const about = { id: name, name, ports: publishedPorts(request.service), containers: [] };
      return { ...about, kind: 'service', lifetime: isUp ? 'up' : 'run', phase: 'forwarding', ready: true };
    });
  }

  handlingOf(id: string, name: string): Handling | undefined {
    const handling = this.#instances.get(id)?.handling ?? this.#failures.get(id)?.handling;
    const isStopping = [...this.#stops].some((isWanted) => isWanted(id, name));
    return isStopping ? { forwarded: [], usedBy: [], ...handling, phase: 'stopping' } : handling;
  }

  isOfRun(id: string): boolean {
    return this.#instances.get(id)?.isUp === false;
  }

  /** A port forward serves this machine, whichever environment is looked at. */
  forwardHandlingOf(name: string): Handling | undefined {
    const known = [...this.#instances.keys(), ...this.#failures.keys()].filter((id) => id.endsWith(`\0${name}`));
    return known.map((id) => this.handlingOf(id, name)).find((handling) => handling?.isForward);
  }

  /** Told whenever a handling may have changed. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  lease(request: LeaseRequest): Lease {
    const holder: Holder = { request };
    const waiting = new AbortController();
    const hasJoined = deferred();
    const ready = (async () => {
      const before: Predecessor = { wasProvided: false, hadPorts: false };
      const heirs: Holder[] = [];
      for (;;) {
        const other = this.#instances.get(request.id);
        if (!other || other.suits(request)) break;
        if (other.mayBeReplacedFor(request) && other.mayBeRenewedFor(request)) {
          await abortable(other.renewFor(request), waiting.signal);
          continue;
        }
        if (other.mayBeReplacedFor(request)) {
          before.wasProvided ||= other.isProvided;
          before.hadPorts ||= other.handling.forwarded.length > 0;
          if (request.restart) heirs.push(...other.handOver());
          void other.stop();
        } else {
          // What this watch holds from its last round may be all that the other run is waiting for.
          hasJoined.resolve();
          const activity = 'waiting for another run to finish with it';
          request.onChange({ name: request.service.name, phase: 'starting', activity });
        }
        await abortable(Promise.race([other.gone, this.#nextRelease.promise]), waiting.signal);
      }
      const joined = this.#instances.get(request.id) ?? this.#start(request, before);
      joined.add(holder);
      for (const heir of heirs.filter(({ isReleased }) => !isReleased)) {
        joined.add(heir);
        joined.ready.catch((error) => heir.isReleased || heir.onCrash?.(messageOf(error)));
      }
      hasJoined.resolve();
      return joined.ready;
    })();
    ready.catch(() => hasJoined.resolve());
    return {
      ready,
      joined: hasJoined.promise,
      get hasEnded() {
        return holder.instance?.isStopping ?? false;
      },
      onCrash: (listener) => {
        holder.onCrash = listener;
      },
      followRestarts: () => {
        holder.followsRestarts = true;
      },
      yieldWhile: (isIdle) => {
        holder.isIdle = isIdle;
      },
      catchUp: async (signal) => holder.instance?.catchUp(signal),
      noteSyncTrouble: (text) => {
        holder.syncTrouble = text;
        this.#tell();
      },
      release: async () => {
        waiting.abort(new TaskEnd('canceled', ''));
        holder.isReleased = true;
        await holder.instance?.remove(holder);
        this.#nextRelease.resolve();
        this.#nextRelease = deferred();
      },
    };
  }

  /** Runs `action` now, or when the service's last user has let go of it. */
  async afterLastUse(id: string, action: () => Promise<void>): Promise<void> {
    const instance = this.#instances.get(id);
    if (instance && !instance.isStopping) instance.cleanup.add(action);
    else await action();
  }

  /** The services count as stopping while `action` runs, so that their end is not taken for a crash. */
  async whileStopping<T>(isWanted: Selector, action: () => Promise<T>): Promise<T> {
    this.#stops.add(isWanted);
    this.#tell();
    try {
      return await action();
    } finally {
      this.#stops.delete(isWanted);
      for (const [id, { name }] of this.#failures) if (isWanted(id, name)) this.#failures.delete(id);
      this.#tell();
    }
  }

  /** Ends what `up` left in this process, such as port forwards, and with `ofRuns` what runs have started. */
  async down(isWanted: Selector, { cause, ofRuns }: { cause: string; ofRuns: boolean }) {
    const wanted = [...this.#instances.values()].filter(({ request }) => isWanted(request.id, request.service.name));
    const ends = ({ isUp, request }: RunningService) => isUp || (ofRuns && !request.recipe.isKept);
    const [ending, staying] = [wanted.filter(ends), wanted.filter((each) => !ends(each) && !each.isStopping)];
    await Promise.all(ending.map((instance) => instance.stop({ isDown: true, cause })));
    const namesOf = (instances: RunningService[]) => instances.map(({ request }) => request.service.name);
    return { stopped: namesOf(ending), staying: namesOf(staying) };
  }

  /** Lets go of what only `up` keeps in this process, so that another process can take its ports. */
  releaseUnused(): void {
    for (const instance of this.#instances.values())
      if (instance.isProvided && !instance.hasHolders) void instance.stop();
  }

  async close(): Promise<void> {
    await Promise.all([...this.#instances.values()].map((instance) => instance.stop()));
  }

  #start(request: LeaseRequest, before: Predecessor): RunningService {
    const { id, service } = request;
    const onGone = () => {
      const { cause, error, isStartFailure, isForward, log } = instance.handling;
      const handling = { cause, error, isStartFailure, isForward, log, forwarded: [], usedBy: [] };
      if (cause) this.#failures.set(id, { name: service.name, handling });
      this.#instances.delete(id);
      this.#tell();
    };
    this.#failures.delete(id);
    const instance = new RunningService(request, { ...before, onGone, onChange: () => this.#tell() });
    this.#instances.set(id, instance);
    return instance;
  }

  #tell(): void {
    for (const listener of this.#listeners) listener();
  }
}
