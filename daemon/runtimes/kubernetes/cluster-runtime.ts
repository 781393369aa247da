import type { V1Deployment, V1Pod } from '@kubernetes/client-node';
import { UserError } from '../../../schema/errors';
import type { Check, Workload } from '../../../schema/reports';
import type { Deployer } from '../../engine/runtime/deployer';
import type { Place, PlaceSpec, Places } from '../../engine/runtime/places';
import type { LoggedProgress, Progress } from '../../engine/runtime/progress';
import type { Capabilities, Workloads } from '../../engine/runtime/runtime';
import type { SandboxSite } from '../../engine/runtime/sandboxes';
import type { ServiceDriver, ServiceSpec, Services } from '../../engine/runtime/services';
import { TaskEnd } from '../../engine/runtime/task-end';
import { abortable, ignore, onAbort, orTimeout, sleep } from '../../system/async';
import { LABEL, sandboxContext } from '../container/labels';
import { ApiError, hasStatus } from './client/api';
import { Cluster } from './client/cluster';
import { Informer } from './client/informer';
import { whenThereIsRoom } from './client/quota';
import { findingsOn } from './findings';
import { ClusterObserver } from './observer';
import { attach } from './pods/attach';
import { removeClaims, stampOfClaims } from './pods/claims';
import { readPodLog } from './pods/pod-log';
import { workloadOf } from './pods/pod-status';
import { removeOrphans, removeServiceLeftovers, removeServiceUnit } from './pods/removal';
import { Releases } from './releases/releases';
import { ClusterSandbox } from './sandbox';
import { forwardDriver } from './services/forward-service';
import { ClusterService } from './services/service';
import { TaskPlaces } from './tasks/task-places';

const RECONNECT_MS = 5000;
/** A leftover may be stuck, on a finalizer or a lost node, and must not hold up new work. */
const SWEEP_WAIT_MS = 10_000;

export class ClusterRuntime implements Capabilities {
  readonly kind = 'kubernetes';
  readonly deployer: Deployer = {
    find: (...args) => this.#releases.find(...args),
    diff: this.#settled((...args) => this.#releases.diff(...args)),
    remove: this.#settled((...args) => this.#releases.remove(...args)),
    workloads: this.#settled((...args) => this.#releases.workloads(...args)),
  };
  readonly places: Places = { open: (...args) => this.#open(...args) };
  readonly services: Services = {
    find: (...args) => this.#findService(...args),
    removeUp: (names) => this.#removeUp(names),
  };
  readonly images: Capabilities['images'] = { identify: (name, { pull }) => this.#identifyImage(name, pull) };
  readonly volumes: Capabilities['volumes'] = {
    remove: async (selection) => {
      await this.#places.dropWarm(
        ({ served, trees }) =>
          selection.tasks.some((name) => served.has(name)) ||
          trees.paths.some((path) => selection.trees?.includes(path)),
      );
      // With no claim to remove, `clean` needs no cluster.
      if (selection.named.length || selection.unexportedPaths.length) await this.cluster.settle();
      await removeClaims(this.cluster, selection);
    },
    stampOf: this.#settled((paths) => stampOfClaims(this.cluster, paths)),
  };
  readonly workloads: Workloads = {
    list: () => this.#listWorkloads(),
    watch: (...args) => this.#watchWorkloads(...args),
    observe: (request) => {
      if (request.onChange) this.#tellOfIdlePods(request.onChange, request.signal);
      return new ClusterObserver(this.cluster, request, (pod) => this.#workloadOf(pod));
    },
    attach: this.#settled((workload, container, request) =>
      attach(this.cluster.at(workload.namespace), workload.id, containerOf(workload, container), request),
    ),
    readLog: this.#settled(
      (workload, { container = workload.trouble?.container ?? containerOf(workload, undefined), ...request }) =>
        readPodLog(this.cluster.at(workload.namespace), { ...request, pod: workload.id, container }),
    ),
  };
  readonly #places: TaskPlaces;
  readonly #releases: Releases;
  readonly #watchers = new Set<() => void>();
  /** Images that the next pod to use them must pull. */
  readonly #toPull = new Set<string>();
  #allPods: Informer<V1Pod> | undefined;
  #firstContact: Promise<void> | undefined;

  constructor(
    readonly cluster: Cluster,
    readonly id: string,
  ) {
    this.#releases = new Releases(cluster, () => this.#contact());
    this.#places = new TaskPlaces(cluster, () => {
      for (const watcher of this.#watchers) watcher();
    });
  }

  async check(): Promise<string> {
    await this.cluster.settle();
    const { api, namespace } = this.cluster;
    const { gitVersion } = await api.call<{ gitVersion: string }>('/version');
    return `${gitVersion} at ${api.access.route}, context ${api.access.context}, namespace ${namespace}`;
  }

  async findings(): Promise<Check[]> {
    await this.cluster.settle();
    return findingsOn(this.cluster);
  }

  async sweep(): Promise<void> {
    await this.cluster.settle();
    await Promise.all([removeOrphans(this.cluster), this.#releases.sweep()]);
  }

  async sandbox(id: string): Promise<SandboxSite> {
    await this.cluster.settle();
    const { api, context, namespace } = this.cluster;
    const cluster = new Cluster(api, sandboxContext(context, id), { name: namespace });
    return new ClusterSandbox(cluster, new ClusterRuntime(cluster, this.id));
  }

  close(): Promise<void> {
    return this.#places.dropWarm();
  }

  async #identifyImage(name: string, pull: boolean): Promise<undefined> {
    if (!pull) return;
    this.#toPull.add(name);
    await this.#places.dropWarm(({ spec }) => spec.task.image === name);
  }

  async #open(spec: PlaceSpec, progress: Progress): Promise<Place> {
    await abortable(this.#contact(), progress.signal);
    const options = { pull: this.#toPull.delete(spec.task.image ?? '') };
    const open = () => this.#places.open(spec, options, progress);
    if (!this.cluster.context.worker) return open();
    return whenThereIsRoom(progress, open, () => this.#places.makeRoom());
  }

  async #findService(spec: ServiceSpec, start: LoggedProgress): Promise<ServiceDriver> {
    const { form } = spec.service;
    await abortable(this.cluster.settle(), start.signal);
    if (form.type === 'forward') return forwardDriver(this.cluster, spec, form);
    if (form.type !== 'container') throw new Error(`a service of the form "${form.type}" is for another driver`);
    if (spec.service.allowedHosts)
      throw new TaskEnd(
        'scheduling-failed',
        '"network" on a service is not supported on Kubernetes, and it will not run unlimited',
      );
    await abortable(this.#contact(), start.signal);
    const more = { pull: this.#toPull.delete(form.image), makeRoom: () => this.#places.makeRoom() };
    return ClusterService.find(this.cluster, spec, form, { ...start, ...more });
  }

  async #removeUp(names: string[] | undefined): Promise<string[]> {
    await this.#contact();
    const nameOf = ({ metadata }: V1Deployment) => metadata?.annotations?.[LABEL.name] ?? '';
    const standing = await this.cluster.list<V1Deployment>('deployments', { [LABEL.lifetime]: 'up' });
    const chosen = standing.filter((deployment) => names?.includes(nameOf(deployment)) ?? true);
    await Promise.all([
      names ? undefined : this.#places.dropWarm(),
      ...chosen.map(({ metadata }) => removeServiceUnit(this.cluster, metadata?.name ?? '')),
    ]);
    if (!names) await removeServiceLeftovers(this.cluster);
    return chosen.map(nameOf);
  }

  async #listWorkloads(): Promise<Workload[]> {
    await this.#contact();
    return (await this.cluster.api.list<V1Pod>(this.cluster.path('pods'))).map((pod) => this.#workloadOf(pod));
  }

  #workloadOf(pod: V1Pod): Workload {
    return workloadOf(pod, this.cluster.context.workspaceId, this.#places.isIdle(pod.metadata?.name));
  }

  #tellOfIdlePods(onChange: () => void, signal: AbortSignal): void {
    this.#watchers.add(onChange);
    onAbort(signal, () => this.#watchers.delete(onChange));
  }

  #watchWorkloads(onChange: () => void, signal: AbortSignal): void {
    this.#tellOfIdlePods(onChange, signal);
    // Once it has listed, the informer outlasts any outage by itself.
    const follow = this.#settled(() => {
      this.#allPods ??= new Informer(this.cluster.api, this.cluster.path('pods'), undefined);
      return this.#allPods.listen(onChange, signal);
    });
    const listen = (): Promise<void> =>
      follow().catch((error) => {
        if (!hasStatus(error, 401, 403)) sleep(RECONNECT_MS, signal).then(listen, ignore);
      });
    void listen();
  }

  #settled<Args extends unknown[], T>(use: (...args: Args) => Promise<T>): (...args: Args) => Promise<T> {
    return (...args) => this.cluster.settle().then(() => use(...args));
  }

  /** Before the first use it clears away what dead processes left. A refusal will be met again, and named, by the use. */
  async #contact(): Promise<void> {
    await this.cluster.settle();
    this.#firstContact ??= orTimeout(SWEEP_WAIT_MS, this.sweep()).catch((error) => {
      if (error instanceof ApiError) return;
      this.#firstContact = undefined;
      throw error;
    });
    return this.#firstContact;
  }
}

function containerOf({ id, containers }: Workload, wanted: string | undefined): string {
  if (wanted && !containers.includes(wanted))
    throw new UserError(`the pod ${id} has no container "${wanted}". It has: ${containers.join(', ')}`);
  return wanted ?? containers[0] ?? '';
}
