// The store is one claim that all workers of a namespace share. It holds their sources and their results.

import { randomUUID } from 'node:crypto';
import { Writable } from 'node:stream';
import type {
  V1ConfigMap,
  V1Container,
  V1ObjectMeta,
  V1PersistentVolumeClaim,
  V1Pod,
  V1PodSpec,
  V1PodTemplateSpec,
} from '@kubernetes/client-node';
import type { ClusterDefinition } from '../../../../schema/environment';
import { UserError } from '../../../../schema/errors';
import { WORKER_DEFAULTS } from '../../../../schema/worker';
import type { Progress } from '../../../engine/runtime/progress';
import { type ReadStore, WORKER } from '../../../engine/runtime/remote';
import { ignore } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import { inputOf } from '../../container/tools';
import { runToEnd } from '../client/channels';
import { type Cluster, UNIT_LABEL } from '../client/cluster';
import { type NamespaceRules, rulesOf } from '../client/namespace-rules';
import { whenThereIsRoom } from '../client/quota';
import { CLOSED_CLAIM, ensureClaim } from '../pods/claims';
import { companionPod } from '../pods/companion';
import { LeasedJob } from '../pods/leased-job';
import { receive } from '../pods/pod-scripts';
import { helperContainer, LOCKED, MAIN } from '../pods/pod-spec';
import { isReady } from '../pods/pod-status';
import { removeTaskUnit } from '../pods/removal';
import { awaitStartup, PodRefused } from '../pods/startup';
import { labelsOf } from './records';

/** Of the claim, and of the ConfigMap that lists the sources on it. */
const NAME = 'swage-store';
const STORE_LABEL = 'swage.dev/store';
/** Whoever starts a worker, it can read what the others have stored. */
const SHARED_USER = { runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 };
const WAIT = `trap 'exit 0' TERM; while :; do sleep 3600 & wait $!; done`;

export class RemoteStore {
  constructor(
    readonly cluster: Cluster,
    readonly definition: ClusterDefinition,
  ) {}

  async ensure(): Promise<{ storeId: string; sources: Buffer }> {
    const { cluster, definition } = this;
    const { storeSize: volumeSize = WORKER_DEFAULTS.storeSize } = definition.worker ?? {};
    await ensureClaim(
      cluster,
      { name: NAME, labels: labelsOf('store') },
      { volumeSize, storageClass: definition.storageClass },
    );
    const [claim, index] = await Promise.all([
      this.#claim(),
      cluster.api.get<V1ConfigMap>(cluster.path('configmaps', NAME)),
    ]);
    if (!claim || claim.metadata?.deletionTimestamp)
      throw new UserError(`the claim ${NAME} is being deleted. Try again when it has gone`);
    const storeId = claim.metadata?.uid ?? '';
    const isCurrent = index?.metadata?.ownerReferences?.[0]?.uid === storeId;
    return { storeId, sources: Buffer.from((isCurrent && index?.binaryData?.sources) || '', 'base64') };
  }

  /** A claim that never got a disk holds nothing, and would keep its storage class for ever. */
  async removeIfUnbound(): Promise<void> {
    if ((await this.#claim())?.status?.phase === 'Pending')
      await this.cluster.api.delete(this.cluster.path('persistentvolumeclaims', NAME));
  }

  async noteSources(uid: string, sources: Buffer): Promise<void> {
    const ownerReferences = [{ apiVersion: 'v1', kind: 'PersistentVolumeClaim', name: NAME, uid }];
    const index: V1ConfigMap = {
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: NAME, labels: labelsOf('store'), ownerReferences },
      binaryData: { sources: sources.toString('base64') },
    };
    await this.cluster.api.apply(this.cluster.path('configmaps'), index);
  }

  /** Most disks serve one node at a time, so the pods that have the store keep together. */
  podWith(
    container: V1Container,
    metadata: V1ObjectMeta,
    rules: NamespaceRules,
  ): V1PodTemplateSpec & { spec: V1PodSpec } {
    const volumeMounts = [...(container.volumeMounts ?? []), { name: 'store', mountPath: WORKER.volume }];
    const matchLabels = { [STORE_LABEL]: NAME };
    const template = companionPod(
      { ...container, volumeMounts },
      { labels: { ...metadata.labels, ...matchLabels } },
      this.definition,
      {
        ...rules,
        user: rules.assignsIds ? rules.user : SHARED_USER,
      },
    );
    const spec = template.spec as V1PodSpec;
    const together = { labelSelector: { matchLabels }, topologyKey: 'kubernetes.io/hostname' };
    return {
      ...template,
      spec: {
        ...spec,
        volumes: [{ name: 'store', persistentVolumeClaim: { claimName: NAME } }],
        affinity: { ...spec.affinity, podAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [together] } },
      },
    };
  }

  /** A worker that is still there spares the start of a pod. */
  async read<T>(worker: V1Pod | undefined, progress: Progress, use: (read: ReadStore) => Promise<T>): Promise<T> {
    const through = (pod: string) =>
      use((files, output) => {
        const input = inputOf(Buffer.from(files.map((file) => `${file}\n`).join('')));
        // Not every BusyBox has `tar -T`.
        const script = `tar -czf - -C ${WORKER.store}/cache $( ${receive(input.bytes)} )`;
        return this.#run(pod, script, { input, output, signal: progress.signal });
      });
    const first = worker && (await through(worker.metadata?.name ?? '').then((value) => ({ value }), ignore));
    progress.signal.throwIfAborted();
    if (first) return first.value;
    if (!(await this.#claim())) throw new UserError(`the outputs are gone: the claim ${NAME} has been deleted`);
    return this.#inPod({ isRoot: false }, progress, through);
  }

  async open(signal: AbortSignal): Promise<void> {
    const output = new Writable({ write: (_data, _encoding, done) => done() });
    await this.#inPod({ isRoot: true }, { signal, activity: ignore }, (pod) =>
      this.#run(pod, `chmod 777 ${WORKER.volume}`, { output, signal }),
    ).catch((error) => {
      throw error instanceof PodRefused ? new UserError(`${CLOSED_CLAIM}, and delete the claim ${NAME}`) : error;
    });
  }

  #claim(): Promise<V1PersistentVolumeClaim | undefined> {
    return this.cluster.api.get(this.cluster.path('persistentvolumeclaims', NAME));
  }

  async #run(pod: string, script: string, io: Parameters<typeof runToEnd>[2]): Promise<void> {
    const where = { podPath: this.cluster.path('pods', pod), container: MAIN, command: ['sh', '-c', script] };
    const { code, errors } = await runToEnd(this.cluster.api, where, io);
    if (!code) return;
    throw new UserError(
      /No such file/.test(errors) ? 'its files are no longer in the store' : `the store cannot be used: ${errors}`,
    );
  }

  async #inPod<T>({ isRoot }: { isRoot: boolean }, progress: Progress, use: (pod: string) => Promise<T>): Promise<T> {
    const { cluster } = this;
    const unit = `${NAME}-${randomUUID().slice(0, 8)}`;
    const metadata = cluster.metadata(unit, { kind: 'store', name: NAME, lifetime: 'run' });
    const template = this.podWith(
      helperContainer(cluster.context.settings().helperImage, WAIT, []),
      metadata,
      await rulesOf(cluster, progress.signal),
    );
    const [main] = template.spec.containers;
    if (isRoot && main) main.securityContext = { ...LOCKED, runAsUser: 0, runAsNonRoot: false };
    const pods = () => cluster.pods.all.filter((pod) => pod.metadata?.labels?.[UNIT_LABEL] === unit);
    const job = new LeasedJob(cluster, metadata);
    try {
      await whenThereIsRoom(progress, () => job.create(template, 1));
      const result = () => pods().find(isReady)?.metadata?.name;
      return await use(
        await awaitStartup(cluster, {
          ...progress,
          owner: { resource: 'jobs', name: unit },
          pods,
          result,
          makeRoom: () => true,
        }),
      );
    } finally {
      job.stopRenewing();
      if (job.wasSent) await removeTaskUnit(cluster, unit).catch(logFailure('removing a pod'));
    }
  }
}
