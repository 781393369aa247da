// The Job that carries out one remote run. It owns its parcel and all that the run starts, and is deleted as it ends.

import fs from 'node:fs';
import type { V1Container, V1Job, V1Pod, V1PodTemplateSpec, V1Secret } from '@kubernetes/client-node';
import { messageOf } from '../../../../schema/errors';
import { WORKER_DEFAULTS } from '../../../../schema/worker';
import type { Progress } from '../../../engine/runtime/progress';
import { EXIT_GAVE_WAY, type Launch, WORKER, WORKER_ACCOUNT } from '../../../engine/runtime/remote';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { LABEL } from '../../container/labels';
import { runToEnd } from '../client/channels';
import { Cluster, UNIT_LABEL } from '../client/cluster';
import { rulesOf } from '../client/namespace-rules';
import { receive } from '../pods/pod-scripts';
import { literal, MAIN, resourcesOf } from '../pods/pod-spec';
import { exitOf, statusesOf } from '../pods/pod-status';
import { awaitStartup } from '../pods/startup';
import { labelsOf, nameOfRun, WORKER_KIND } from './records';
import type { RemoteStore } from './store';

/** A Secret holds one MiB at most. */
const PART_BYTES = 1_000_000;
/** How long a Job lasts whose starter died while it sent the parcel. */
const SENDING_SECONDS = 600;
/** A worker ends its run at the deadline itself. The cluster ends one that does not. */
const GRACE_SECONDS = 60;
/** The least that Kubernetes gives. The node renews it, and it is void once the pod has gone. */
const TOKEN_SECONDS = 600;
/** A namespace with a quota takes no container without all four. */
const RESOURCES = { requests: { cpu: '100m', memory: '128Mi' }, limits: { cpu: '2', memory: '1Gi' } };

export class WorkerJob {
  /** The namespace as the worker sees it, whose workspace is the run. */
  readonly cluster: Cluster;
  readonly #name: string;

  constructor(
    { api, context, namespace }: Cluster,
    readonly store: RemoteStore,
    readonly id: string,
  ) {
    this.cluster = new Cluster(api, { ...context, workspaceId: id }, { name: namespace });
    this.#name = nameOfRun(id);
  }

  /** It makes no pod until `start`. */
  async create({ script, parcel }: Launch, signal: AbortSignal): Promise<void> {
    const { cluster, id } = this;
    const parts = Array.from({ length: Math.ceil(parcel.length / PART_BYTES) }, (_, index) => ({
      name: `${this.#name}-${index}`,
      data: { [index]: parcel.subarray(index * PART_BYTES, (index + 1) * PART_BYTES).toString('base64') },
    }));
    const labels = {
      ...labelsOf(WORKER_KIND, id),
      [LABEL.workspace]: id,
      [LABEL.lifetime]: 'run',
      [UNIT_LABEL]: this.#name,
    };
    const job: V1Job = {
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { name: this.#name, labels },
      spec: {
        template: await this.#template(
          script,
          labels,
          parts.map(({ name }) => name),
          signal,
        ),
        parallelism: 0,
        backoffLimit: 0,
        podFailurePolicy: {
          rules: [{ action: 'Ignore', onExitCodes: { containerName: MAIN, operator: 'In', values: [EXIT_GAVE_WAY] } }],
        },
        activeDeadlineSeconds: SENDING_SECONDS,
        ttlSecondsAfterFinished: 0,
      },
    };
    const uid = (await cluster.api.apply(cluster.path('jobs'), job)).metadata?.uid ?? '';
    const ownerReferences = [{ apiVersion: 'batch/v1', kind: 'Job', name: this.#name, uid }];
    for (const { name, data } of parts) {
      const secret: V1Secret = {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { name, labels, ownerReferences },
        immutable: true,
        data,
      };
      // The answer would be the whole Secret again.
      await cluster.api.apply(cluster.path('secrets'), secret, {
        signal,
        accept: 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json',
      });
    }
  }

  async start({ stored: { run, deadlineAt } }: Launch): Promise<void> {
    const activeDeadlineSeconds = Math.ceil((deadlineAt - run.startedAt) / 1000) + GRACE_SECONDS;
    await this.cluster.api.merge(this.cluster.path('jobs', this.#name), {
      spec: { parallelism: 1, activeDeadlineSeconds },
    });
  }

  /** Gives its pod. It waits out a full quota, and throws any other cause. */
  started(progress: Progress): Promise<string> {
    const pods = () => this.cluster.pods.all.filter((pod) => this.isOwn(pod));
    const result = () => {
      for (const pod of pods()) {
        const main = statusesOf(pod).find(({ name }) => name === MAIN);
        if (main?.state?.terminated?.reason === 'StartError')
          throw new TaskEnd('scheduling-failed', `its image cannot run Node: it ${exitOf(main)?.text}`);
        if (main?.state?.running || main?.state?.terminated) return pod.metadata?.name;
      }
      return undefined;
    };
    const owner = { resource: 'jobs', name: this.#name } as const;
    return awaitStartup(this.cluster, { ...progress, owner, pods, result, makeRoom: () => true }).catch((error) => {
      if (!messageOf(error).includes(`serviceaccount "${WORKER_ACCOUNT}" not found`)) throw error;
      throw new TaskEnd(
        'scheduling-failed',
        `the namespace ${this.cluster.namespace} has no service account ${WORKER_ACCOUNT}. An administrator can apply Swage's examples/cluster/remote.yaml there`,
      );
    });
  }

  async send(pod: string, file: string, signal: AbortSignal): Promise<void> {
    const { api } = this.cluster;
    const bytes = fs.statSync(file).size;
    const [part, whole] = [`${WORKER.lateSources}.part`, WORKER.lateSources];
    const script = `${receive(bytes)} >${part} && [ $(wc -c <${part}) = ${bytes} ] && mv ${part} ${whole}`;
    const where = { podPath: this.cluster.path('pods', pod), container: MAIN, command: ['sh', '-c', script] };
    const { code, errors } = await api.retry(
      () => runToEnd(api, where, { input: { data: fs.createReadStream(file), bytes }, signal }),
      signal,
    );
    if (code) throw new TaskEnd('failed', `the sources did not reach the worker: ${errors}`);
  }

  isOwn({ metadata }: V1Pod): boolean {
    return metadata?.labels?.[UNIT_LABEL] === this.#name;
  }

  remove(): Promise<void> {
    return this.cluster.api.delete(this.cluster.path('jobs', this.#name));
  }

  async #template(
    script: string,
    labels: Record<string, string>,
    parts: string[],
    signal: AbortSignal,
  ): Promise<V1PodTemplateSpec> {
    const { image = WORKER_DEFAULTS.image, resources } = this.store.definition.worker ?? {};
    const container: V1Container = {
      name: MAIN,
      image,
      imagePullPolicy: 'IfNotPresent',
      command: ['node', '-e', literal(script)],
      env: [
        { name: 'SWAGE_JOB', value: this.#name },
        {
          name: 'SWAGE_JOB_UID',
          valueFrom: { fieldRef: { fieldPath: "metadata.labels['batch.kubernetes.io/controller-uid']" } },
        },
      ],
      resources: resources ? resourcesOf({ resources }) : RESOURCES,
      volumeMounts: [
        { name: 'parcel', mountPath: WORKER.parcel, readOnly: true },
        { name: 'account', mountPath: WORKER.account, readOnly: true },
        { name: 'scratch', mountPath: WORKER.scratch },
        { name: 'root', mountPath: WORKER.root },
      ],
    };
    const { metadata, spec } = this.store.podWith(container, { labels }, await rulesOf(this.cluster, signal));
    const account = [
      { serviceAccountToken: { path: 'token', expirationSeconds: TOKEN_SECONDS } },
      { configMap: { name: 'kube-root-ca.crt' } },
    ];
    return {
      metadata,
      spec: {
        ...spec,
        serviceAccountName: WORKER_ACCOUNT,
        automountServiceAccountToken: false,
        terminationGracePeriodSeconds: 5,
        volumes: [
          ...(spec.volumes ?? []),
          { name: 'parcel', projected: { sources: parts.map((name) => ({ secret: { name } })) } },
          { name: 'account', projected: { sources: account } },
          { name: 'scratch', emptyDir: {} },
          { name: 'root', emptyDir: {} },
        ],
      },
    };
  }
}
