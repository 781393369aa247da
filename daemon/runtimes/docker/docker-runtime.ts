import type { Readable } from 'node:stream';
import type { Workload } from '../../../schema/reports';
import type { Builder } from '../../engine/runtime/builder';
import type {
  Arguments,
  Attachment,
  AttachRequest,
  ContainerRuntime,
  Place,
  PlaceSpec,
  Progress,
  ServiceHandle,
} from '../../engine/runtime/runtime';
import { TaskEnd } from '../../engine/runtime/runtime';
import { abortable, ignore, onAbort, orTimeout, sleep } from '../../system/async';
import { isOrphan, LABEL, type Lifetime } from '../container/labels';
import { attach } from './attach';
import { build, holds } from './builder';
import type { Client } from './client';
import { RELAYED_PORTS } from './container-spec';
import { explained } from './errors';
import { Images } from './images';
import { followLog } from './logs';
import { removeNetworkLimitsOf } from './network-limit';
import { Networks } from './networks';
import type { DockerParts } from './parts';
import { DockerPlace } from './place';
import { removeOrphanedSecrets } from './secrets';
import { startService, stopContainer } from './service';
import { Volumes } from './volumes';

const ANSWER_TIMEOUT_MS = 15_000;
const RECONNECT_MS = 5000;

export class DockerRuntime implements ContainerRuntime {
  readonly kind = 'docker';
  readonly target: string;
  readonly builder: Builder = {
    build: (spec, progress) => this.#use(() => build(this.#parts, spec, progress), progress.signal),
    holds: (image) => this.#use(() => holds(this.client, image)),
  };
  readonly #parts: DockerParts;
  #firstContact: Promise<void> | undefined;

  constructor(readonly client: Client) {
    this.target = client.endpoint.url;
    this.#parts = {
      client,
      images: new Images(client),
      networks: new Networks(client),
      volumes: new Volumes(client),
      imagesWithTools: new Map(),
    };
  }

  check(): Promise<string> {
    return this.#use(async () => `version ${(await this.client.docker.version()).Version} at ${this.target}`);
  }

  identifyImage(name: string, options: { pull: boolean }, progress: Progress): Promise<string> {
    return this.#use(async () => (await this.#parts.images.ensure(name, options, progress)).digest, progress.signal);
  }

  open(spec: PlaceSpec, progress: Progress): Promise<Place> {
    return this.#use(() => DockerPlace.open(this.#parts, spec, progress), progress.signal);
  }

  startService(...[spec, start]: Arguments<'startService'>): Promise<ServiceHandle> {
    const { form, name } = spec.service;
    if (form.type !== 'container') throw new TaskEnd('scheduling-failed', `${name} needs a Kubernetes environment`);
    return this.#use(() => startService(this.#parts, spec, form, start), start.signal);
  }

  stopServices(names: string[] | undefined): Promise<string[]> {
    return this.#use(async () => {
      const standing = await this.client.containers({ [LABEL.lifetime]: 'up', [LABEL.kind]: 'service' });
      const chosen = standing.filter(({ Labels }) => names?.includes(Labels[LABEL.name] ?? '') ?? true);
      // Newest first, so that a service outlives those that need it.
      for (const { Id, Labels } of chosen) {
        await stopContainer(this.#parts, Id);
        await removeNetworkLimitsOf(this.#parts, Labels[LABEL.name] ?? '');
      }
      await this.#parts.networks.removeUpIfUnused();
      return chosen.map(({ Labels }) => Labels[LABEL.name] ?? '');
    });
  }

  removeVolumes(...[selection]: Arguments<'removeVolumes'>): Promise<void> {
    return this.#use(() => this.#parts.volumes.remove(selection));
  }

  unexportedStamp(paths: string[]): Promise<string | undefined> {
    return this.#use(() => this.#parts.volumes.unexportedStamp(paths));
  }

  workloads(): Promise<Workload[]> {
    return this.#use(async () =>
      (await this.client.containers()).flatMap(({ Names, Labels, State, Ports, NetworkSettings }): Workload[] => {
        const kind = Labels[LABEL.kind];
        if (kind !== 'task' && kind !== 'service') return [];
        const relayed = Labels[RELAYED_PORTS];
        return [
          {
            id: Names[0]?.slice(1) ?? '',
            kind,
            name: Labels[LABEL.name] ?? '',
            lifetime: Labels[LABEL.lifetime] as Lifetime,
            phase: State,
            ready: State === 'running',
            ports: relayed
              ? JSON.parse(relayed)
              : Ports.filter(({ PublicPort }) => PublicPort).map(({ PublicPort, PrivatePort }) => ({
                  host: PublicPort,
                  container: PrivatePort,
                })),
            containers: [],
            address: Object.values(NetworkSettings.Networks)[0]?.IPAddress || undefined,
          },
        ];
      }),
    );
  }

  watchWorkloads(onChange: () => void, signal: AbortSignal): void {
    const filters = {
      ...this.client.filter(),
      type: ['container' as const],
      event: ['start', 'rename', 'die', 'destroy'],
    };
    void (async () => {
      while (!signal.aborted) {
        const events = (await this.client.docker.getEvents({ filters }).catch(ignore)) as Readable | undefined;
        if (events) {
          const stopListening = onAbort(signal, () => events.destroy());
          onChange();
          await new Promise((resolve) => events.on('data', onChange).on('error', ignore).on('close', resolve));
          stopListening();
        }
        await sleep(RECONNECT_MS, signal).catch(ignore);
      }
    })();
  }

  attach({ id }: Workload, _container: string | undefined, request: AttachRequest): Promise<Attachment> {
    return this.#use(() => attach(this.client.docker.getContainer(id), request));
  }

  readLog(...[{ id }, request]: Arguments<'readLog'>): Promise<void> {
    return this.#use(() => followLog(this.client.docker.getContainer(id), request));
  }

  async sweep(): Promise<void> {
    const { client } = this;
    removeOrphanedSecrets(client.context.runtimeFolder);
    await Promise.all(
      (await client.containers()).filter(({ Labels }) => isOrphan(Labels)).map(({ Id }) => client.remove(Id)),
    );
    const networks = await client.docker.listNetworks({ filters: client.filter() });
    for (const { Id } of networks.filter(({ Labels }) => isOrphan(Labels))) await this.#parts.networks.remove(Id);
  }

  async close(): Promise<void> {}

  /** First it clears away what dead processes and outages left, which may be holding a port or a volume. */
  async #use<T>(action: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    try {
      this.#firstContact ??= this.#makeContact();
      const cleared = this.#firstContact.then(() => this.client.pendingRemovals.flush());
      await (signal ? abortable(cleared, signal) : cleared);
      return await action();
    } catch (error) {
      signal?.throwIfAborted();
      throw explained(error, this.target);
    }
  }

  async #makeContact(): Promise<void> {
    try {
      if (!(await orTimeout(ANSWER_TIMEOUT_MS, this.client.docker.ping()))) {
        throw new TaskEnd(
          'scheduling-failed',
          `Docker at ${this.target} does not answer. Restart it, or set DOCKER_HOST`,
        );
      }
    } catch (error) {
      this.#firstContact = undefined;
      throw error;
    }
    await this.sweep().catch(ignore);
    await this.#parts.volumes.expire().catch(ignore);
  }
}
