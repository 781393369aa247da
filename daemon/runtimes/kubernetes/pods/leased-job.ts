import type { V1Job, V1ObjectMeta, V1OwnerReference, V1PodTemplateSpec } from '@kubernetes/client-node';
import { logFailure } from '../../../system/cleanup';
import type { Cluster } from '../client/cluster';

/** How long a Job outlives its last sign of this process. */
const LEASE_SECONDS = 600;
const RENEW_MS = 120_000;
/** By its maker's clock, which need not agree with the cluster's. */
const STARTED_ANNOTATION = 'swage.dev/started-at';

/** The `activeDeadlineSeconds` with which a Job that this machine has made ends in `ms`. */
export function deadlineIn({ metadata }: V1Job, ms: number): number {
  return Math.ceil((Date.now() + ms - Number(metadata?.annotations?.[STARTED_ANNOTATION])) / 1000);
}

/**
 * A Job whose deadline is put off for as long as this process lives. If it never comes back, the cluster ends the
 * Job, deletes it, and with it everything that it owns.
 */
export class LeasedJob {
  readonly #startedAt = Date.now();
  #timer: NodeJS.Timeout | undefined;
  /** False if the cluster refused it or was never reached, so that there is nothing to remove. */
  wasSent = false;
  /** For what should go when the Job does. */
  ownerReferences: V1OwnerReference[] = [];

  constructor(
    readonly cluster: Cluster,
    readonly metadata: V1ObjectMeta,
  ) {}

  /** With a parallelism of 0 it makes no pod, and only serves as an owner. */
  async create(template: V1PodTemplateSpec, parallelism: 0 | 1): Promise<void> {
    const { cluster, metadata } = this;
    const spec = {
      template,
      parallelism,
      backoffLimit: 0,
      activeDeadlineSeconds: LEASE_SECONDS,
      ttlSecondsAfterFinished: 10,
    };
    const annotations = { ...metadata.annotations, [STARTED_ANNOTATION]: String(this.#startedAt) };
    const job: V1Job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { ...metadata, annotations }, spec };
    const created = await cluster.inNamespace(() => cluster.api.apply(cluster.path('jobs'), job));
    this.wasSent = true;
    this.ownerReferences = [
      { apiVersion: 'batch/v1', kind: 'Job', name: metadata.name ?? '', uid: created.metadata?.uid ?? '' },
    ];
    this.#timer = setInterval(() => void this.#renew().catch(logFailure('renewing a Job')), RENEW_MS).unref();
  }

  stopRenewing(): void {
    clearInterval(this.#timer);
  }

  #renew(): Promise<unknown> {
    const body = { spec: { activeDeadlineSeconds: Math.ceil((Date.now() - this.#startedAt) / 1000) + LEASE_SECONDS } };
    return this.cluster.api.merge(this.cluster.path('jobs', this.metadata.name), body);
  }
}
