// What Swage knows of Kubernetes objects in general.
import type { KubernetesObject, V1PodSpec } from '@kubernetes/client-node';

/** Users' objects may be of any kind. */
// biome-ignore lint/suspicious/noExplicitAny: their fields are known only by kind, and are read with care.
export type AnyObject = KubernetesObject & { apiVersion: string; kind: string } & Record<string, any>;

export interface ObjectRef {
  apiVersion: string;
  kind: string;
  /** Absent for a kind that has no namespace. */
  namespace?: string;
  name: string;
}

/** Names the release that an object belongs to. Nothing else makes it ours to change or delete. */
export const OWNER_ANNOTATION = 'swage.dev/release';

export const NAMESPACE = 'Namespace';
export const DEFINITION = 'CustomResourceDefinition.apiextensions.k8s.io';
export const CLAIM = 'PersistentVolumeClaim';
export const JOB = 'Job.batch';
export const SECRET = 'Secret';

const WORKLOADS = ['Pod', 'Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps', 'ReplicaSet.apps', JOB];

/** Each stage needs those before it. Webhooks come last, since one that is not served yet would block the rest. */
const STAGES: (string[] | 'any other')[] = [
  [NAMESPACE, DEFINITION],
  ['ResourceQuota', 'LimitRange', 'ServiceAccount', 'PriorityClass.scheduling.k8s.io', 'StorageClass.storage.k8s.io'],
  ['Role.rbac.authorization.k8s.io', 'ClusterRole.rbac.authorization.k8s.io', 'NetworkPolicy.networking.k8s.io'],
  ['RoleBinding.rbac.authorization.k8s.io', 'ClusterRoleBinding.rbac.authorization.k8s.io'],
  [SECRET, 'ConfigMap', 'PersistentVolume', CLAIM, 'Service'],
  [...WORKLOADS, 'ReplicationController', 'CronJob.batch'],
  'any other',
  [
    'MutatingWebhookConfiguration.admissionregistration.k8s.io',
    'ValidatingWebhookConfiguration.admissionregistration.k8s.io',
    'APIService.apiregistration.k8s.io',
  ],
];

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

/** `Kind.group`, the same in every version. */
export function typeOf({ apiVersion, kind }: Pick<ObjectRef, 'apiVersion' | 'kind'>): string {
  return [kind, groupOf(apiVersion)].filter(Boolean).join('.');
}

export function idOf(ref: ObjectRef): string {
  return `${typeOf(ref)}/${ref.namespace ?? ''}/${ref.name}`;
}

export function describeRef({ kind, name, namespace }: ObjectRef, home: string): string {
  return `${kind}/${name}${namespace && namespace !== home ? ` in ${namespace}` : ''}`;
}

export function stageOf(ref: ObjectRef): number {
  const stage = STAGES.findIndex((types) => types !== 'any other' && types.includes(typeOf(ref)));
  return stage < 0 ? STAGES.indexOf('any other') : stage;
}

/** In the order in which they are applied. */
export function inStages<T extends { ref: ObjectRef }>(items: T[]): T[][] {
  return STAGES.map((_, stage) => items.filter(({ ref }) => stageOf(ref) === stage)).filter(({ length }) => length);
}

export function isWorkload(ref: ObjectRef): boolean {
  return WORKLOADS.includes(typeOf(ref));
}

/** Deleting one of these destroys data, or other people's objects. */
export function isProtected(object: AnyObject): boolean {
  const isPrecious = [NAMESPACE, DEFINITION, CLAIM, 'PersistentVolume'].includes(typeOf(object));
  return isPrecious || object.metadata?.annotations?.['helm.sh/resource-policy'] === 'keep';
}

export function podSpecOf(object: AnyObject): V1PodSpec | undefined {
  if (typeOf(object) === 'Pod') return object.spec;
  return (object.spec?.jobTemplate?.spec ?? object.spec)?.template?.spec;
}
