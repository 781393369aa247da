import type { V1Namespace, V1ObjectMeta, V1Pod } from '@kubernetes/client-node';
import type { RuntimeContext } from '../../../engine/runtime/runtime';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { LABEL, type Lifetime, ownershipLabels } from '../../container/labels';
import { PendingRemovals } from '../../container/pending-removals';
import { type Api, hasStatus } from './api';
import { Informer } from './informer';
import { selectorText } from './selector';

const GROUPS = {
  pods: '/api/v1',
  services: '/api/v1',
  secrets: '/api/v1',
  configmaps: '/api/v1',
  events: '/api/v1',
  limitranges: '/api/v1',
  persistentvolumeclaims: '/api/v1',
  jobs: '/apis/batch/v1',
  deployments: '/apis/apps/v1',
  ingresses: '/apis/networking.k8s.io/v1',
  networkpolicies: '/apis/networking.k8s.io/v1',
  httproutes: '/apis/gateway.networking.k8s.io/v1',
} as const;

export type Resource = keyof typeof GROUPS;

/** On all objects that make up one task's place or one service, with the name that they share. */
export const UNIT_LABEL = 'swage.dev/unit';

/** On the pods and Deployments of services with `hostNames`, with the subdomain that they share. */
export const PEERS_LABEL = 'swage.dev/peers';

/** Whether the build file or the context named an object's namespace. Without it, that is `default` for want of one. */
export const NAMESPACE_SOURCE_LABEL = 'swage.dev/namespace-from';

export interface NamespaceChoice {
  name: string;
  source?: 'file' | 'context';
}

/** One namespace of one cluster, seen from one workspace. */
export class Cluster {
  /** A 403 is not final, because a server that has just come back gives it to everyone. */
  readonly pendingRemovals = new PendingRemovals((error) => hasStatus(error, 400, 422));
  #pods: Informer<V1Pod> | undefined;
  #choice: NamespaceChoice | undefined;
  #choosing: Promise<void> | undefined;

  /** `choice` is a function where only the cluster can tell. Nothing may use the namespace before `settle` then. */
  constructor(
    readonly api: Api,
    readonly context: RuntimeContext,
    private readonly choice: NamespaceChoice | ((cluster: Cluster) => Promise<NamespaceChoice>),
  ) {
    if (typeof choice === 'object') this.#choice = choice;
  }

  async settle(): Promise<void> {
    if (this.#choice || typeof this.choice === 'object') return;
    this.#choosing ??= this.choice(this)
      .then((choice) => {
        this.#choice = choice;
      })
      .finally(() => {
        this.#choosing = undefined;
      });
    await this.#choosing;
  }

  get namespace(): string {
    if (!this.#choice) throw new Error('the namespace is not settled');
    return this.#choice.name;
  }

  /** Whether `default` is used although the context names another namespace. */
  get staysInDefault(): boolean {
    return typeof this.choice === 'function' && this.namespace === 'default';
  }

  /** This workspace's pods. */
  get pods(): Informer<V1Pod> {
    this.#pods ??= new Informer(this.api, this.path('pods'), this.selector());
    return this.#pods;
  }

  path(resource: Resource, name?: string): string {
    return `${GROUPS[resource]}/namespaces/${encodeURIComponent(this.namespace)}/${resource}${name ? `/${encodeURIComponent(name)}` : ''}`;
  }

  /** The same cluster, seen from another of its namespaces. */
  at(namespace = this.namespace): Cluster {
    return namespace === this.#choice?.name ? this : new Cluster(this.api, this.context, { name: namespace });
  }

  /** Selects what belongs to this workspace and has these labels. */
  selector(labels: Record<string, string> = {}): string {
    return selectorText({ matchLabels: { [LABEL.workspace]: this.context.workspaceId, ...labels } });
  }

  list<T>(resource: Resource, labels?: Record<string, string>): Promise<T[]> {
    return this.api.list<T>(this.path(resource), { labelSelector: this.selector(labels) });
  }

  /** A task's name may hold anything, so it is an annotation; labels take only a few characters. */
  metadata(
    unit: string,
    about: { kind: string; name: string; lifetime: Lifetime },
  ): Required<Pick<V1ObjectMeta, 'name' | 'labels' | 'annotations'>> & Pick<V1ObjectMeta, 'ownerReferences'> {
    const { worker } = this.context;
    return {
      name: unit,
      ...(worker && { ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name: worker.job, uid: worker.uid }] }),
      labels: {
        ...ownershipLabels(this.context, about.kind, about.lifetime),
        ...(this.#choice?.source && { [NAMESPACE_SOURCE_LABEL]: this.#choice.source }),
        [UNIT_LABEL]: unit,
        'app.kubernetes.io/managed-by': 'swage',
      },
      annotations: { [LABEL.name]: about.name, [LABEL.workspacePath]: this.context.workspace },
    };
  }

  /** Repeats a write after making the namespace, if that is what it lacked. */
  async inNamespace<T>(write: () => Promise<T>): Promise<T> {
    try {
      return await write();
    } catch (error) {
      if (!hasStatus(error, 404) || !/namespaces? ".*" not found/.test((error as Error).message)) throw error;
    }
    const namespace: V1Namespace = {
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: {
        name: this.namespace,
        labels: { 'app.kubernetes.io/managed-by': 'swage', [LABEL.workspace]: this.context.workspaceId },
      },
    };
    await this.api.apply('/api/v1/namespaces', namespace).catch((error) => {
      throw hasStatus(error, 403)
        ? new TaskEnd(
            'scheduling-failed',
            `the namespace "${this.namespace}" does not exist, and you may not create it`,
          )
        : error;
    });
    return write();
  }
}
