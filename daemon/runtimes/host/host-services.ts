import { UserError } from '../../../schema/errors';
import type { Workload } from '../../../schema/reports';
import type { ObserveRequest, Observer } from '../../engine/runtime/observer';
import type { Attachment, AttachRequest } from '../../engine/runtime/places';
import type { LoggedProgress } from '../../engine/runtime/progress';
import type { ServiceDriver, ServiceSpec } from '../../engine/runtime/services';
import { onAbort } from '../../system/async';
import { type HostPlace, HostService, type HostSpec } from './host-service';
import { isListening } from './loopback';

/** A server may close its port and live on, as under `node --watch`, and no event tells of that. */
const LOOK_MS = 3000;

/** The services that this process runs on the host. */
export class HostServices {
  readonly #running = new Set<HostService>();
  readonly #listeners = new Set<() => void>();
  /** By service. They outlast a restart, as the containers do that use them. */
  readonly #relayAddresses = new Map<string, Set<string>>();
  #timer: NodeJS.Timeout | undefined;

  constructor(readonly uses: { isDaemon: boolean; open(spec: HostSpec): Promise<HostPlace> }) {}

  get running(): Workload[] {
    return [...this.#running].flatMap(({ workload }) => workload ?? []);
  }

  async find(spec: ServiceSpec, progress: LoggedProgress): Promise<ServiceDriver> {
    const { form, name } = spec.service;
    if (form.type !== 'host') throw new Error(`${name} does not run on the host`);
    const relayAddresses = this.#relayAddresses.get(name) ?? new Set();
    this.#relayAddresses.set(name, relayAddresses);
    return new HostService({ ...this.uses, relayAddresses, onChange: this.#note }, spec, form, progress);
  }

  async attach({ name }: Workload, _container: string | undefined, request: AttachRequest): Promise<Attachment> {
    const service = [...this.#running].find(({ workload }) => workload?.name === name);
    if (!service) throw new UserError(`${name} is no longer running`);
    return service.attach(request);
  }

  observe({ onChange, signal }: ObserveRequest): Observer {
    if (onChange) {
      this.#listeners.add(onChange);
      onAbort(signal, () => this.#listeners.delete(onChange));
    }
    return {
      look: async () => {
        const workloads = (await Promise.all([...this.#running].map(lookAt))).filter((each) => each !== undefined);
        const services = workloads.map(({ name, lifetime }) => ({
          name,
          lifetime: lifetime === 'up' ? ('up' as const) : ('run' as const),
        }));
        return { workloads, services };
      },
    };
  }

  readonly #note = (service: HostService): void => {
    if (service.workload) this.#running.add(service);
    else this.#running.delete(service);
    clearInterval(this.#timer);
    if ([...this.#running].some(({ checkedPort }) => checkedPort))
      this.#timer = setInterval(() => this.#tell(), LOOK_MS).unref();
    this.#tell();
  };

  #tell(): void {
    for (const listener of this.#listeners) listener();
  }
}

async function lookAt({ workload, checkedPort }: HostService): Promise<Workload | undefined> {
  if (!workload?.ready || !checkedPort || (await isListening(checkedPort))) return workload;
  return { ...workload, ready: false, trouble: { kind: 'unhealthy', text: 'its port is closed' } };
}
