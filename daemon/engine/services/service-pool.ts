import type { Workload } from '../../../schema/reports';
import { publishedPorts } from '../../analysis/ports';
import { abortable, deferred, ignore } from '../../system/async';
import { TaskEnd } from '../runtime/task-end';
import type { Lease, LeaseRequest } from './lease';
import { type Holder, RunningService } from './running-service';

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
      const { name, form } = request.service;
      if (form.type !== 'forward') return [];
      const about = { id: name, name, ports: publishedPorts(request.service), containers: [] };
      return { ...about, kind: 'service', lifetime: isUp ? 'up' : 'run', phase: 'forwarding', ready: true };
    });
  }

  lease(request: LeaseRequest): Lease {
    const holder: Holder = { request };
    const waiting = new AbortController();
    let joined: RunningService | undefined;
    const ready = (async () => {
      let inheritsPorts = false;
      for (;;) {
        const other = this.#instances.get(request.id);
        if (!other || other.suits(request)) break;
        if (other.mayBeReplacedFor(request)) {
          inheritsPorts ||= other.servesPorts;
          void other.stop();
        } else {
          const activity = 'waiting for another run to finish with it';
          request.onChange({ name: request.service.name, phase: 'starting', activity });
        }
        await abortable(Promise.race([other.gone, this.#nextRelease.promise]), waiting.signal);
      }
      joined = this.#instances.get(request.id) ?? this.#start(request, inheritsPorts);
      joined.add(holder);
      return joined.ready;
    })();
    ready.catch(ignore);
    return {
      ready,
      get hasEnded() {
        return joined?.isStopping ?? false;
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
    if (instance && !instance.isStopping) instance.cleanup.add(action);
    else await action();
  }

  /** Ends what `up` left in this process, such as port forwards. Returns the names. */
  async down(isWanted: (id: string, name: string) => boolean): Promise<string[]> {
    const instances = [...this.#instances.values()].filter(
      ({ request, isUp }) => isUp && isWanted(request.id, request.service.name),
    );
    await Promise.all(
      instances.map((instance) => instance.stop({ isDown: true, cause: 'was stopped by "swage down"' })),
    );
    return instances.map(({ request }) => request.service.name);
  }

  async close(): Promise<void> {
    await Promise.all([...this.#instances.values()].map((instance) => instance.stop()));
  }

  #start(request: LeaseRequest, inheritsPorts: boolean): RunningService {
    const instance = new RunningService(request, { inheritsPorts, onGone: () => this.#instances.delete(request.id) });
    this.#instances.set(request.id, instance);
    return instance;
  }
}
