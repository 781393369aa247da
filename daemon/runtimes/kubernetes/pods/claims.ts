import path from 'node:path';
import type { V1ObjectMeta, V1PersistentVolumeClaim } from '@kubernetes/client-node';
import { messageOf } from '../../../../schema/errors';
import type { Placement } from '../../../../schema/placement';
import { sizeBytes } from '../../../../schema/units';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { objectName } from '../../container/labels';
import type { Cluster } from '../client/cluster';

export const CLOSED_CLAIM =
  'only root may write its volume, because the storage class ignores fsGroup. Choose another "storageClass"';

export function outputClaimName(output: string, workspaceId: string): string {
  return objectName(path.basename(output), workspaceId + output);
}

export function volumeClaimName(volume: string, workspaceId: string): string {
  return objectName(volume, `${workspaceId} volume`);
}

/** For outputs with `export: false`. */
export async function ensureOutputClaims(
  cluster: Cluster,
  unexportedPaths: string[],
  placement: Placement,
): Promise<void> {
  for (const name of unexportedPaths) {
    const claim = outputClaimName(name, cluster.context.workspaceId);
    await ensureClaim(cluster, cluster.metadata(claim, { kind: 'output', name, lifetime: 'up' }), placement);
  }
}

export function ensureVolumeClaim(cluster: Cluster, name: string, placement: Placement): Promise<void> {
  const claim = volumeClaimName(name, cluster.context.workspaceId);
  return ensureClaim(cluster, cluster.metadata(claim, { kind: 'volume', name, lifetime: 'up' }), placement);
}

export async function removeClaims(
  cluster: Cluster,
  { unexportedPaths, named }: { unexportedPaths: string[]; named: string[] },
): Promise<void> {
  const { workspaceId } = cluster.context;
  const claims = [
    ...unexportedPaths.map((output) => outputClaimName(output, workspaceId)),
    ...named.map((name) => volumeClaimName(name, workspaceId)),
  ];
  await Promise.all(claims.map((claim) => cluster.api.delete(cluster.path('persistentvolumeclaims', claim))));
}

export async function stampOfClaims(cluster: Cluster, unexportedPaths: string[]): Promise<string | undefined> {
  const pathOf = (output: string) =>
    cluster.path('persistentvolumeclaims', outputClaimName(output, cluster.context.workspaceId));
  const claims = await Promise.all(
    unexportedPaths.map((output) => cluster.api.get<V1PersistentVolumeClaim>(pathOf(output))),
  );
  return claims.every((claim) => claim && !claim.metadata?.deletionTimestamp)
    ? claims.map((claim) => claim?.metadata?.uid).join()
    : undefined;
}

/** A claim grows when more is asked for, and never shrinks. Its class is fixed when it is made. */
export async function ensureClaim(
  cluster: Cluster,
  metadata: V1ObjectMeta,
  { volumeSize = '1Gi', storageClass }: Placement,
): Promise<void> {
  const existing = await cluster.api.get<V1PersistentVolumeClaim>(
    cluster.path('persistentvolumeclaims', metadata.name),
  );
  const size = existing?.spec?.resources?.requests?.storage;
  if (size && !(sizeBytes(size) < sizeBytes(volumeSize))) return;
  const claim: V1PersistentVolumeClaim = {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata,
    spec: {
      accessModes: ['ReadWriteOnce'],
      storageClassName: existing ? existing.spec?.storageClassName : storageClass,
      resources: { requests: { storage: quantity(volumeSize) } },
    },
  };
  await cluster
    .inNamespace(() => cluster.api.apply(cluster.path('persistentvolumeclaims'), claim))
    .catch((error) => {
      throw size
        ? new TaskEnd(
            'scheduling-failed',
            `the claim ${metadata.name} cannot grow from ${size} to ${volumeSize}: ${messageOf(error)}`,
          )
        : error;
    });
}

/** Kubernetes spells these `k` and `Ki`, and refuses the other two. */
export function quantity<Size extends string | undefined>(size: Size): Size {
  return size?.replace(/K$/, 'k').replace(/ki$/, 'Ki') as Size;
}
