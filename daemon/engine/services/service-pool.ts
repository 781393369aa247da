import type { Workload } from '../../../schema/reports';
import { abortable, deferred, ignore } from '../../system/async';
import { TaskEnd } from '../runtime/runtime';
import { type Holder, type Lease, RunningService, type ServiceRequest } from './running-service';

/** The services that runs of this process use. One instance serves all who need it, and ends with the last of them. */
export class ServicePool {
  readonly #instances = new Map<string, RunningService>();
  #nextRelease = deferred();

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
    let joined: RunningService | undefined;
    const ready = (async () => {
      let owesPorts = false;
      for (
        let other = this.#instances.get(request.id);
        other && !other.suits(request);
        other = this.#instances.get(request.id)
      ) {
        if (other.mayBeReplacedFor(request)) {
          owesPorts ||= other.servesPorts;
          void other.end();
        } else
          request.onChange({
            name: request.name,
            phase: 'starting',
            activity: 'waiting for another run to finish with it',
          });
        await abortable(Promise.race([other.gone, this.#nextRelease.promise]), waiting.signal);
      }
      joined = this.#instances.get(request.id) ?? this.#start(request, owesPorts);
      joined.add(holder);
      return joined.ready;
    })();
    ready.catch(ignore);
    return {
      ready,
      get hasEnded() {
        return joined?.isEnding ?? false;
      },
      onCrash: (listener) => {
        holder.onCrash = listener;
      },
      yieldWhile: (isIdle) => {
        holder.isIdle = isIdle;
      },
      release: async () => {
        waiting.abort(new TaskEnd('canceled', ''));
        await joined?.remove(holder);
        this.#nextRelease.resolve();
        this.#nextRelease = deferred();
      },
    };
  }

  /** Runs `action` now, or when the service's last user has let go of it. */
  async afterLastUse(id: string, action: () => Promise<void>): Promise<void> {
    const instance = this.#instances.get(id);
    if (instance && !instance.isEnding) instance.afterEnd = action;
    else await action();
  }

  /** Ends what `up` left in this process, such as port forwards. Returns the names. */
  async down(isWanted: (id: string, name: string) => boolean): Promise<string[]> {
    const instances = [...this.#instances.values()].filter(
      ({ request, isUp }) => isUp && isWanted(request.id, request.name),
    );
    await Promise.all(instances.map((instance) => instance.end({ isDown: true, tell: 'was stopped by "swage down"' })));
    return instances.map(({ request }) => request.name);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#instances.values()].map((instance) => instance.end()));
  }

  #start(request: ServiceRequest, owesPorts: boolean): RunningService {
    const instance = new RunningService(request, owesPorts, () => this.#instances.delete(request.id));
    this.#instances.set(request.id, instance);
    return instance;
  }
}
