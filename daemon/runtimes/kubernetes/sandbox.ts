// A lasting sandbox is what a run would have: Jobs with deadlines, which own all else. Only its use puts those off.

import type { KubernetesObject, V1Job, V1Pod } from '@kubernetes/client-node';
import { UserError } from '../../../schema/errors';
import type { Attachment, AttachRequest, Places } from '../../engine/runtime/places';
import type { SandboxFiles, SandboxSighting, SandboxSite } from '../../engine/runtime/sandboxes';
import { ignore } from '../../system/async';
import { LABEL } from '../container/labels';
import { ToolFiles } from '../container/sandbox-files';
import { type Cluster, PEERS_LABEL, type Resource } from './client/cluster';
import { attach } from './pods/attach';
import { podTools } from './pods/helper-tools';
import { deadlineIn } from './pods/leased-job';
import { HELPER, HELPER_PREFIX, MAIN } from './pods/pod-spec';
import { statusesOf } from './pods/pod-status';
import { removeOptional, removeServiceUnit, removeTaskUnit } from './pods/removal';

export class ClusterSandbox implements SandboxSite {
  readonly places: Places;
  readonly services: SandboxSite['services'];
  readonly files: SandboxFiles;
  #podName: string | undefined;

  constructor(
    readonly cluster: Cluster,
    { places, services }: Pick<SandboxSite, 'places' | 'services'>,
  ) {
    this.places = places;
    this.services = services;
    this.files = new ToolFiles(cluster.context, async () => {
      const podPath = cluster.path('pods', await this.#pod());
      return podTools(cluster, () => podPath, HELPER, HELPER_PREFIX);
    });
  }

  /** The claims of named volumes and the names of peers are made to outlast a run, so they get an owner now. */
  async keep(ms: number): Promise<void> {
    const { cluster } = this;
    const [job] = await cluster.list<V1Job>('jobs', { [LABEL.kind]: 'sandbox' });
    const { name, uid } = job?.metadata ?? {};
    const owned = { metadata: { ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name, uid }] } };
    const deployments = await cluster.list<KubernetesObject>('deployments');
    const claims = deployments.length
      ? await cluster.list<KubernetesObject>('persistentvolumeclaims', { [LABEL.kind]: 'volume' })
      : [];
    const subdomains = new Set(deployments.flatMap(({ metadata }) => metadata?.labels?.[PEERS_LABEL] ?? []));
    await Promise.all([
      ...claims.map(({ metadata }) => this.#patch('persistentvolumeclaims', metadata?.name, owned)),
      ...[...subdomains].map((subdomain) => this.#patch('services', subdomain, owned)),
      this.renew(ms),
    ]);
  }

  async renew(ms: number): Promise<void> {
    const jobs = await this.cluster.list<V1Job>('jobs');
    await Promise.all(
      jobs.map((job) =>
        this.#patch('jobs', job.metadata?.name, { spec: { activeDeadlineSeconds: deadlineIn(job, ms) } }),
      ),
    );
  }

  async look(): Promise<SandboxSighting> {
    const running = (await this.cluster.list<V1Pod>('pods')).filter(isRunning);
    const ofKind = (kind: string) => running.filter(({ metadata }) => metadata?.labels?.[LABEL.kind] === kind);
    const isThere = ofKind('sandbox').length > 0;
    const services = ofKind('service').map(({ metadata }) => metadata?.annotations?.[LABEL.name] ?? '');
    return { isRunning: isThere, hasFiles: isThere, services };
  }

  watch(onChange: () => void, signal: AbortSignal): void {
    this.cluster.pods.listen(() => onChange(), signal).catch(ignore);
  }

  async attach(request: AttachRequest): Promise<Attachment> {
    return attach(this.cluster, await this.#pod(), MAIN, request, { leavesBackground: true });
  }

  async remove(): Promise<void> {
    const { cluster } = this;
    const jobs = await cluster.list<V1Job>('jobs');
    const unitsOf = (isWanted: (kind?: string) => boolean) =>
      jobs.flatMap(({ metadata }) => (isWanted(metadata?.labels?.[LABEL.kind]) && metadata?.name) || []);
    const [services, proxies] = [unitsOf((kind) => kind === 'service'), unitsOf((kind) => kind === 'fence')];
    const others = unitsOf((kind) => kind !== 'service' && kind !== 'fence');
    // A limited pod's processes must have ended before its policy goes.
    await Promise.all([
      ...others.map((unit) => removeTaskUnit(cluster, unit, proxies.length ? 1 : 0)),
      ...services.map((unit) => removeServiceUnit(cluster, unit)),
    ]);
    await Promise.all(proxies.map((unit) => removeTaskUnit(cluster, unit)));
    const rest: Resource[] = ['networkpolicies', 'persistentvolumeclaims', 'services'];
    await Promise.all(rest.map((resource) => removeOptional(cluster, resource, cluster.selector())));
  }

  close(): void {}

  async #pod(): Promise<string> {
    this.#podName ??= (await this.cluster.list<V1Pod>('pods', { [LABEL.kind]: 'sandbox' })).find(
      isRunning,
    )?.metadata?.name;
    if (!this.#podName) throw new UserError("the sandbox's pod is gone");
    return this.#podName;
  }

  #patch(resource: Resource, name: string | undefined, body: object): Promise<unknown> {
    const call = { method: 'PATCH', contentType: 'application/merge-patch+json', body };
    return this.cluster.api.call(this.cluster.path(resource, name), call);
  }
}

function isRunning(pod: V1Pod): boolean {
  return !pod.metadata?.deletionTimestamp && statusesOf(pod).some(({ name, state }) => name === MAIN && state?.running);
}
