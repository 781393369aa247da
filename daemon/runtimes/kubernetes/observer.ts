import type { V1Deployment, V1Pod, V1Service } from '@kubernetes/client-node';
import type { Workload } from '../../../schema/reports';
import type { ObserveRequest, Observer, SeenService, Sighting } from '../../engine/runtime/observer';
import { abortable } from '../../system/async';
import { LABEL } from '../container/labels';
import { ifForbidden } from './client/api';
import type { Cluster } from './client/cluster';
import { type Interest, Watches } from './client/watches';
import { Discovery } from './releases/discovery';
import { Inventory, RELEASE_KIND } from './releases/inventory';
import { lookAtRelease } from './releases/sighting';
import { clusterAddressOf } from './services/forward-service';
import { pinnedBy } from './services/service-objects';

/** Sees a namespace's pods, this workspace's services in it, and releases wherever their objects are. */
export class ClusterObserver implements Observer {
  readonly #watches: Watches | undefined;
  #discovery: { of: string; kinds: Discovery } | undefined;

  constructor(
    readonly cluster: Cluster,
    readonly request: ObserveRequest,
    readonly workloadOf: (pod: V1Pod) => Workload,
  ) {
    this.#watches = request.onChange && new Watches(cluster.api, request.onChange, request.signal);
  }

  async look(): Promise<Sighting> {
    const { cluster } = this;
    const { onlyReleases, signal } = this.request;
    await abortable(cluster.settle(), signal);
    const list = async <T>(resource: 'pods' | 'deployments', labelSelector?: string) =>
      onlyReleases
        ? []
        : (await cluster.api.call<{ items: T[] }>(cluster.path(resource), { query: { labelSelector }, signal })).items;
    const [pods, deployments = [], inventories] = await Promise.all([
      list<V1Pod>('pods'),
      list<V1Deployment>('deployments', cluster.selector()).catch(ifForbidden),
      this.#inventories(),
    ]);
    const kinds = this.#kindsFor(inventories);
    const releases = await Promise.all(inventories.map((inventory) => lookAtRelease(inventory, kinds)));
    const services = await Promise.all(deployments.map((each) => this.#serviceOf(each, deployments, pods)));

    const own: Interest[] = [
      { path: cluster.path('pods') },
      { path: cluster.path('deployments'), labels: cluster.selector() },
    ];
    this.#watches?.keep([
      { path: cluster.path('configmaps'), labels: `${LABEL.kind}=${RELEASE_KIND}` },
      ...(onlyReleases ? [] : own),
      ...releases.flatMap(({ interests }) => interests),
    ]);
    const ofReleases = releases.flatMap(({ workloads }) => workloads);
    const isClaimed = ({ id }: Workload) => ofReleases.some((pod) => pod.id === id);
    return {
      services: [...services, ...releases.map(({ service }) => service)],
      workloads: [...pods.map(this.workloadOf).filter((pod) => !isClaimed(pod)), ...ofReleases],
    };
  }

  async #inventories(): Promise<Inventory[]> {
    const { releases, onlyReleases, signal } = this.request;
    const [own = [], ...declared] = await Promise.all([
      onlyReleases ? [] : Inventory.ofWorkspace(this.cluster).catch(ifForbidden),
      ...releases.map((release) => Inventory.of(this.cluster, release, signal)),
    ]);
    const byName = new Map([...own, ...declared].map((inventory) => [inventory.name, inventory]));
    return [...byName.values()].filter(({ contents }) => contents.isUp);
  }

  /** A release brings its own definitions, so what the server serves is asked again when one has changed. */
  #kindsFor(inventories: Inventory[]): Discovery {
    const of = JSON.stringify(inventories.map(({ contents }) => contents));
    if (this.#discovery?.of !== of)
      this.#discovery = { of, kinds: new Discovery(this.cluster.api, this.request.signal) };
    return this.#discovery.kinds;
  }

  async #serviceOf({ metadata, spec, status }: V1Deployment, all: V1Deployment[], pods: V1Pod[]): Promise<SeenService> {
    const name = metadata?.annotations?.[LABEL.name] ?? '';
    const refusal = status?.conditions?.find(({ type }) => type === 'ReplicaFailure')?.message;
    const isPinned = all.some((other) => Object.hasOwn(pinnedBy(other), name));
    const path = this.cluster.path('services', metadata?.name);
    const address = isPinned && clusterAddressOf(await this.cluster.api.get<V1Service>(path));
    const own = pods.filter((pod) => pod.metadata?.annotations?.[LABEL.name] === name);
    return {
      name,
      lifetime: metadata?.labels?.[LABEL.lifetime] === 'up' ? 'up' : 'run',
      trouble: !spec?.replicas
        ? { kind: 'missing', text: 'scaled to 0' }
        : refusal
          ? { kind: 'failed', text: `the cluster refuses its pod: ${refusal}` }
          : undefined,
      pinned: pinnedBy({ metadata }),
      addresses: address ? [address] : own.flatMap((pod) => pod.status?.podIP ?? []),
    };
  }
}
