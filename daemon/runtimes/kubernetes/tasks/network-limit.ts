import type { V1NetworkPolicy, V1ObjectMeta, V1OwnerReference, V1Pod } from '@kubernetes/client-node';
import { placementOf } from '../../../engine/runtime/placement';
import type { PlaceSpec } from '../../../engine/runtime/places';
import type { Progress } from '../../../engine/runtime/progress';
import type { ReachedService } from '../../../engine/runtime/spec';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { abortable, deferred, ignore, orTimeout, sleep } from '../../../system/async';
import { afterReady, CANARY_PORT, noProxy, PROXY_PORT, proxyCommand, proxyVariables } from '../../container/proxy';
import { runToEnd } from '../client/channels';
import { type Cluster, UNIT_LABEL } from '../client/cluster';
import type { NamespaceRules } from '../client/namespace-rules';
import { companionPod } from '../pods/companion';
import { LeasedJob } from '../pods/leased-job';
import { readPodLog } from '../pods/pod-log';
import { HELPER, helperContainer, literal, MAIN } from '../pods/pod-spec';
import { removeOptional, removeTaskUnit } from '../pods/removal';
import { awaitStartup } from '../pods/startup';

/** A network plug-in learns of a new pod a moment after it starts. */
const ENFORCEMENT_WAIT_MS = 10_000;

/** A NetworkPolicy around one task's pod, the proxy that it lets the pod reach, and the proof that it holds. */
export class NetworkLimit {
  env: Record<string, string> = {};
  readonly #proxyUnit: string;
  readonly #job: LeasedJob;
  readonly #following = new AbortController();
  #address = '';
  #logged: Promise<void> | undefined;
  #output: ((data: Uint8Array) => void) | undefined;

  constructor(
    readonly cluster: Cluster,
    /** Of the task's pod, which does not exist yet. */
    readonly unit: string,
    readonly spec: PlaceSpec,
  ) {
    this.#proxyUnit = `${unit}-proxy`;
    this.#job = new LeasedJob(
      cluster,
      cluster.metadata(this.#proxyUnit, { kind: 'fence', name: spec.task.name, lifetime: 'run' }),
    );
  }

  async create(rules: NamespaceRules, makeRoom: () => boolean, { signal, activity }: Progress): Promise<void> {
    const { cluster, spec } = this;
    const { metadata } = this.#job;
    activity('starting its proxy');
    const needs = spec.needs
      .filter(podsOf)
      .map(({ hostName, endpoint }): [string, string] => [hostName, endpoint.address]);
    const command = proxyCommand({ allow: spec.task.allowedHosts ?? [], needs, relays: [] }).map(literal);
    const container = { ...helperContainer(cluster.context.settings().proxyImage, '', []), command };
    await this.#job.create(companionPod(container, metadata, placementOf(spec.task, spec.environment), rules), 1);
    await this.#applyPolicy();

    const pods = () =>
      cluster.pods.all.filter((each: V1Pod) => each.metadata?.labels?.[UNIT_LABEL] === this.#proxyUnit);
    const result = () => pods().find(({ status }) => status?.podIP && status.phase !== 'Pending');
    const started = await awaitStartup(cluster, {
      owner: { resource: 'jobs', name: this.#proxyUnit },
      signal,
      activity,
      makeRoom,
      pods,
      result,
    });
    const ready = deferred<boolean>();
    const output = afterReady(
      () => ready.resolve(true),
      (data) => this.#output?.(data),
    );
    this.#logged = readPodLog(cluster, {
      pod: started.metadata?.name ?? '',
      container: MAIN,
      follow: true,
      output,
      signal: this.#following.signal,
    }).catch(ignore);
    if (!(await abortable(Promise.race([ready.promise, this.#logged]), signal))) throw noProxy();
    this.#address = started.status?.podIP ?? '';
    if (spec.task.allowedHosts?.length) this.env = proxyVariables(this.#address, spec.needs);
  }

  /** The gate: from the task's pod, the proxy's port must be open and the port beside it closed. */
  async prove({ metadata: { name = '', uid = '' } = {} }: V1Pod, { signal, activity }: Progress): Promise<void> {
    const { api } = this.cluster;
    const podPath = this.cluster.path('pods', name);
    await this.#applyPolicy({ apiVersion: 'v1', kind: 'Pod', name, uid });
    activity('checking that the cluster enforces its network limit');
    const reaches = (port: number) => `nc -w 2 ${this.#address} ${port} </dev/null >/dev/null 2>&1`;
    const command = [
      'sh',
      '-c',
      `${reaches(PROXY_PORT)} || exit 2; ${reaches(CANARY_PORT)} && exit 1; ${reaches(PROXY_PORT)} || exit 2`,
    ];
    for (const deadline = Date.now() + ENFORCEMENT_WAIT_MS; ; await sleep(500, signal)) {
      const { code } = await api.retry(
        () => runToEnd(api, { podPath, container: HELPER, command }, { signal }),
        signal,
      );
      if (code === 0) return;
      if (Date.now() < deadline) continue;
      const cause =
        code === 1
          ? 'the cluster does not enforce network policies, or another policy lets its pod out'
          : 'its pod cannot reach its proxy';
      throw new TaskEnd('scheduling-failed', `it has a "network" limit and ${cause}, so it was not run`);
    }
  }

  logTo(output: (data: Uint8Array) => void): void {
    this.#output = output;
  }

  stopRenewing(): void {
    this.#job.stopRenewing();
  }

  leave(): void {
    this.stopRenewing();
    this.#following.abort();
  }

  async remove(): Promise<void> {
    const { cluster } = this;
    if (!this.#job.wasSent) return;
    await removeTaskUnit(cluster, this.#proxyUnit);
    // Its last refusals belong in the log.
    await orTimeout(500, this.#logged ?? Promise.resolve());
    this.#following.abort();
    await removeOptional(cluster, 'networkpolicies', cluster.selector({ [UNIT_LABEL]: this.#proxyUnit }));
  }

  /** The cluster collects it when its last owner is gone, so with the task's pod as one it never goes before that. */
  async #applyPolicy(...owners: V1OwnerReference[]): Promise<void> {
    const metadata = { ...this.#job.metadata, ownerReferences: [...this.#job.ownerReferences, ...owners] };
    await this.cluster.api.apply(
      this.cluster.path('networkpolicies'),
      policyOf(metadata, { unit: this.unit, proxyUnit: this.#proxyUnit }, this.spec.needs),
    );
  }
}

function podsOf({ endpoint }: ReachedService) {
  return endpoint.kind === 'cluster' ? endpoint.pods : undefined;
}

/** Not even DNS is let through: needs have host entries, and the proxy looks names up itself. */
function policyOf(
  metadata: V1ObjectMeta,
  { unit, proxyUnit }: { unit: string; proxyUnit: string },
  needs: ReachedService[],
): V1NetworkPolicy {
  const toNeeds = needs.map(podsOf).flatMap((pods) =>
    pods
      ? {
          to: [
            {
              namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': pods.namespace } },
              podSelector: { matchLabels: pods.labels },
            },
          ],
        }
      : [],
  );
  const toProxy = {
    to: [{ podSelector: { matchLabels: { [UNIT_LABEL]: proxyUnit } } }],
    ports: [{ protocol: 'TCP', port: PROXY_PORT }],
  };
  const spec = {
    podSelector: { matchLabels: { [UNIT_LABEL]: unit } },
    policyTypes: ['Egress'],
    egress: [toProxy, ...toNeeds],
  };
  return { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata, spec };
}
