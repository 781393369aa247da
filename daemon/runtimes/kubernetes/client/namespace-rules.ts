// What a namespace demands of pods, as far as the user may read it.

import type { V1LimitRange, V1LimitRangeItem, V1Namespace } from '@kubernetes/client-node';
import { ifForbidden } from './api';
import type { Cluster } from './cluster';

/** The ids of a pod that may not be root. Those that are missing are left to the cluster. */
export interface PodUser {
  runAsUser?: number;
  runAsGroup?: number;
  fsGroup?: number;
}

export interface NamespaceRules {
  user: PodUser;
  /** OpenShift does, and refuses any other. */
  assignsIds: boolean;
  /** For each container. */
  limits: V1LimitRangeItem[];
}

export async function rulesOf(cluster: Cluster, signal: AbortSignal): Promise<NamespaceRules> {
  const read = <T>(path: string) => cluster.api.get<T>(path, { signal }).catch(ifForbidden);
  const [namespace, ranges] = await Promise.all([
    read<V1Namespace>(`/api/v1/namespaces/${encodeURIComponent(cluster.namespace)}`),
    read<{ items: V1LimitRange[] }>(cluster.path('limitranges')),
  ]);
  const limits = (ranges?.items ?? [])
    .flatMap(({ spec }) => spec?.limits ?? [])
    .filter(({ type }) => type === 'Container');
  // A range is written `start/size` or `start-end`.
  const firstOf = (key: string) =>
    Number.parseInt(namespace?.metadata?.annotations?.[`openshift.io/sa.scc.${key}`] ?? '', 10) || undefined;
  const runAsUser = firstOf('uid-range');
  if (runAsUser) {
    // Images that are made for OpenShift open their files to the group 0.
    const user = { runAsUser, runAsGroup: 0, fsGroup: firstOf('supplemental-groups') ?? runAsUser };
    return { user, assignsIds: true, limits };
  }
  const assignsIds = !namespace && !!(await read('/apis/security.openshift.io'));
  return { user: assignsIds ? {} : ownUser(), assignsIds, limits };
}

/** The user's own ids, as on Docker; but never root. */
function ownUser(): PodUser {
  const gid = process.getgid?.() || 1000;
  return { runAsUser: process.getuid?.() || 1000, runAsGroup: gid, fsGroup: gid };
}
