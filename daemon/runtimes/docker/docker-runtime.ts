import type { ContainerInfo } from 'dockerode';
import type { Check } from '../../../schema/reports';
import type { Builder } from '../../engine/runtime/builder';
import type { Places } from '../../engine/runtime/places';
import type { Capabilities, VolumeSelection, Workloads } from '../../engine/runtime/runtime';
import type { SandboxSite } from '../../engine/runtime/sandboxes';
import type { Services } from '../../engine/runtime/services';
import { TaskEnd } from '../../engine/runtime/task-end';
import { abortable, orTimeout } from '../../system/async';
import { logFailure } from '../../system/cleanup';
import { isOrphan, LABEL, sandboxContext } from '../container/labels';
import { attach } from './attach';
import { Client } from './client/client';
import { explained } from './client/errors';
import { Disk } from './disk';
import { findingsOf } from './findings';
import { build, holds } from './images/builder';
import { Images } from './images/images';
import { Layers } from './layers/layers';
import { followLog } from './logs';
import { Networks } from './networks/networks';
import type { DockerParts } from './parts';
import { DockerSandbox } from './sandbox';
import { removeOrphanedSecrets } from './secrets';
import { DockerService, removeUp, UP_SERVICES } from './services/service';
import { DockerPlace } from './tasks/place';
import { WarmContainers } from './tasks/warm';
import { Volumes } from './volumes';
import { lookAtEngine, watchWorkloads } from './workloads';

const ANSWER_TIMEOUT_MS = 15_000;

export class DockerRuntime implements Capabilities {
  readonly kind = 'docker';
  readonly id: string;
  readonly places: Places = {
    open: (spec, progress) => this.#use(() => DockerPlace.open(this.#parts, spec, progress), progress.signal),
  };
  readonly services: Services = {
    find: (spec, progress) => this.#use(() => DockerService.find(this.#parts, spec, progress), progress.signal),
    removeUp: (names) => this.#use(() => this.#removeUp(names)),
  };
  readonly images: Capabilities['images'] = {
    identify: (name, options, progress) =>
      this.#use(async () => (await this.#parts.images.ensure(name, options, progress)).digest, progress.signal),
  };
  readonly volumes: Capabilities['volumes'] = {
    remove: (selection) => this.#use(() => this.#removeVolumes(selection)),
    stampOf: (paths) => this.#use(() => this.#parts.volumes.stampOf(paths)),
  };
  readonly workloads: Workloads = {
    list: () => this.#use(async () => (await lookAtEngine(this.client)).workloads),
    observe: ({ onChange, signal }) => {
      if (onChange) watchWorkloads(this.client, onChange, signal);
      return { look: () => this.#use(() => lookAtEngine(this.client)) };
    },
    watch: (onChange, signal) => watchWorkloads(this.client, onChange, signal),
    attach: ({ id }, _, request) => this.#use(() => attach(this.client.docker.getContainer(id), request)),
    readLog: ({ id }, request) => this.#use(() => followLog(this.client.docker.getContainer(id), request)),
  };
  readonly builder: Builder = {
    build: (spec, progress) => this.#use(() => build(this.#parts, spec, progress), progress.signal),
    holds: (image) => this.#use(() => holds(this.client, image)),
  };
  readonly #parts: DockerParts;
  #firstContact: Promise<void> | undefined;

  /** A lasting sandbox lies on the layers of its `checkout`, which also does the sweeping. */
  constructor(
    readonly client: Client,
    checkout?: DockerParts,
  ) {
    this.id = client.engine.url;
    const volumes = new Volumes(client);
    this.#parts = {
      client,
      disk: new Disk(client),
      images: new Images(client),
      networks: new Networks(client),
      volumes,
      layers: checkout?.layers ?? new Layers(volumes),
      warm: new WarmContainers(client),
      imagesWithTools: new Map(),
      imageUsers: new Map(),
    };
    if (checkout) this.#firstContact = Promise.resolve();
  }

  async sandbox(id: string): Promise<SandboxSite> {
    const { context, engine, caller } = this.client;
    const own = new DockerRuntime(new Client(sandboxContext(context, id), engine, caller), this.#parts);
    return new DockerSandbox(own.#parts, own, (action) => this.#use(action));
  }

  check(): Promise<string> {
    return this.#use(async () => `version ${(await this.client.docker.version()).Version} at ${this.id}`);
  }

  findings(): Promise<Check[]> {
    return this.#use(() => findingsOf(this.#parts));
  }

  async sweep(): Promise<void> {
    const { client } = this;
    removeOrphanedSecrets(client.context.runtimeFolder);
    await Promise.all(
      (await client.containers()).filter(({ Labels }) => isOrphan(Labels)).map(({ Id }) => client.remove(Id)),
    );
    const networks = await client.docker.listNetworks({ filters: client.filter() });
    for (const { Id } of networks.filter(({ Labels }) => isOrphan(Labels))) await this.#parts.networks.remove(Id);
    await this.#parts.volumes.sweep();
    await this.#parts.layers.sweep();
  }

  close(): Promise<void> {
    return this.#parts.warm.close();
  }

  async #removeVolumes(selection: VolumeSelection): Promise<void> {
    const { warm, volumes, layers } = this.#parts;
    await warm.dropAll();
    await volumes.remove(selection);
    await layers.remove(selection.trees ?? [], { unused: selection.tasks.length > 0 });
  }

  async #removeUp(names: string[] | undefined): Promise<string[]> {
    if (!names) await this.#parts.warm.dropAll();
    const nameOf = ({ Labels }: ContainerInfo) => Labels[LABEL.name] ?? '';
    // They come newest first, so a service outlives those that need it.
    const chosen = (await this.client.containers(UP_SERVICES)).filter((each) => names?.includes(nameOf(each)) ?? true);
    await removeUp(this.#parts, chosen);
    return chosen.map(nameOf);
  }

  /** First it clears away what dead processes and outages left, which may be holding a port or a volume. */
  async #use<T>(action: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    try {
      this.#firstContact ??= this.#makeContact();
      const cleared = this.#firstContact.then(() => this.client.pendingRemovals.flush());
      await (signal ? abortable(cleared, signal) : cleared);
      return await action();
    } catch (error) {
      signal?.throwIfAborted();
      throw explained(error, this.id);
    }
  }

  async #makeContact(): Promise<void> {
    try {
      if (!(await orTimeout(ANSWER_TIMEOUT_MS, this.client.docker.ping()))) {
        throw new TaskEnd('scheduling-failed', `Docker at ${this.id} does not answer. Restart it, or set DOCKER_HOST`);
      }
    } catch (error) {
      this.#firstContact = undefined;
      throw error;
    }
    await this.sweep().catch(logFailure('a sweep of Docker'));
    await this.#parts.volumes.expire().catch(logFailure('expiring volumes'));
  }
}
