import type { V1Deployment, V1Pod } from '@kubernetes/client-node';
import { UserError } from '../../../schema/errors';
import type { Workload } from '../../../schema/reports';
import type { Place, PlaceSpec, Places } from '../../engine/runtime/places';
import type { LoggedProgress, Progress } from '../../engine/runtime/progress';
import type { Capabilities, Workloads } from '../../engine/runtime/runtime';
import type { ServiceDriver, ServiceSpec, Services } from '../../engine/runtime/services';
import { TaskEnd } from '../../engine/runtime/task-end';
import { abortable, ignore, onAbort, orTimeout, sleep } from '../../system/async';
import { LABEL } from '../container/labels';
import { ApiError, hasStatus } from './client/api';
import type { Cluster } from './client/cluster';
import { Informer } from './client/informer';
import { ClusterObserver } from './observer';
import { attach } from './pods/attach';
import { removeClaims, stampOfClaims } from './pods/claims';
import { readPodLog } from './pods/pod-log';
import { workloadOf } from './pods/pod-status';
import { removeOrphans, removeServiceUnit } from './pods/removal';
import { Releases } from './releases/releases';
import { forwardDriver } from './services/forward-service';
import { ClusterService } from './services/service';
import { TaskPlaces } from './tasks/task-places';

const RECONNECT_MS = 5000;
/** A leftover may be stuck, on a finalizer or a lost node, and must not hold up new work. */
const SWEEP_WAIT_MS = 10_000;

export class ClusterRuntime implements Capabilities {
  readonly kind = 'kubernetes';
  readonly deployer: Releases;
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
      await removeClaims(this.cluster, selection);
    },
    stampOf: (paths) => stampOfClaims(this.cluster, paths),
  };
  readonly workloads: Workloads = {
    list: () => this.#listWorkloads(),
    watch: (...args) => this.#watchWorkloads(...args),
    observe: (request) => {
      if (request.onChange) this.#tellOfIdlePods(request.onChange, request.signal);
      return new ClusterObserver(this.cluster, request, (pod) => this.#workloadOf(pod));
    },
    attach: (workload, container, request) =>
      attach(this.cluster.at(workload.namespace), workload.id, containerOf(workload, container), request),
    readLog: (workload, { container = workload.trouble?.container ?? containerOf(workload, undefined), ...request }) =>
      readPodLog(this.cluster.at(workload.namespace), { ...request, pod: workload.id, container }),
  };
  readonly #places: TaskPlaces;
  readonly #allPods: Informer<V1Pod>;
  readonly #watchers = new Set<() => void>();
  /** Images that the next pod to use them must pull. */
  readonly #toPull = new Set<string>();
  #firstContact: Promise<void> | undefined;

  constructor(
    readonly cluster: Cluster,
    readonly id: string,
  ) {
    this.deployer = new Releases(cluster, () => this.#contact());
    this.#allPods = new Informer(cluster.api, cluster.path('pods'), undefined);
    this.#places = new TaskPlaces(cluster, () => {
      for (const watcher of this.#watchers) watcher();
    });
  }

  async check(): Promise<string> {
    const { api, namespace } = this.cluster;
    const { gitVersion } = await api.call<{ gitVersion: string }>('/version');
    await Promise.all([this.cluster.list('pods'), this.cluster.list('jobs')]);
    return `${gitVersion} at ${api.access.server}, context ${api.access.context}, namespace ${namespace}`;
  }

  async findings() {
    return [];
  }

  async sweep(): Promise<void> {
    await Promise.all([removeOrphans(this.cluster), this.deployer.sweep()]);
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
    return this.#places.open(spec, { pull: this.#toPull.delete(spec.task.image ?? '') }, progress);
  }

  async #findService(spec: ServiceSpec, start: LoggedProgress): Promise<ServiceDriver> {
    const { form } = spec.service;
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
    const listen = (): Promise<void> =>
      this.#allPods.listen(onChange, signal).catch((error) => {
        if (!hasStatus(error, 401, 403)) sleep(RECONNECT_MS, signal).then(listen, ignore);
      });
    void listen();
  }

  /** Before the first use it clears away what dead processes left. A refusal will be met again, and named, by the use. */
  #contact(): Promise<void> {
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
