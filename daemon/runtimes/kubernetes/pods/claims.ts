import path from 'node:path';
import type { V1Container, V1ObjectMeta, V1PersistentVolumeClaim, V1PodSpec } from '@kubernetes/client-node';
import { messageOf } from '../../../../schema/errors';
import type { Placement } from '../../../../schema/placement';
import { sizeBytes } from '../../../../schema/units';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { LABEL, objectName } from '../../container/labels';
import { ifForbidden } from '../client/api';
import type { Cluster } from '../client/cluster';

export const CLOSED_CLAIM =
  'only root may write its volume, because the storage class ignores fsGroup. Choose another "storageClass"';

/** A disk's root holds `lost+found`, which Postgres and others take for data. So pods see only this folder of a claim. */
export const DATA_FOLDER = 'swage-data';
/** On a claim that has that folder. Those of an earlier release have their data at the root. */
const FOLDER_ANNOTATION = 'swage.dev/data-folder';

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
  // The claim for a service's files has folders of its own.
  const wantsFolder = existing ? hasFolder(existing) : metadata.labels?.[LABEL.kind] !== 'service';
  const claim: V1PersistentVolumeClaim = {
    apiVersion: 'v1',
    kind: 'PersistentVolumeClaim',
    metadata: {
      ...metadata,
      annotations: { ...metadata.annotations, ...(wantsFolder && { [FOLDER_ANNOTATION]: DATA_FOLDER }) },
    },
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

/** The pod's volumes whose claims have a data folder. A claim that the user names in `claims` may be one of Swage's. */
export async function volumesWithFolder(cluster: Cluster, { volumes = [] }: V1PodSpec): Promise<Set<string>> {
  const found = await Promise.all(
    volumes.map(async ({ name, persistentVolumeClaim }) => {
      if (!persistentVolumeClaim?.claimName) return [];
      const claimPath = cluster.path('persistentvolumeclaims', persistentVolumeClaim.claimName);
      return hasFolder(await cluster.api.get<V1PersistentVolumeClaim>(claimPath).catch(ifForbidden)) ? name : [];
    }),
  );
  return new Set(found.flat());
}

/** Makes each mount of these volumes start at the data folder. */
export function inDataFolders(pod: V1PodSpec, volumes: Set<string>): V1PodSpec {
  if (!volumes.size) return pod;
  const redirect = (container: V1Container) => ({
    ...container,
    volumeMounts: container.volumeMounts?.map((mount) => {
      const key = mount.subPathExpr ? 'subPathExpr' : 'subPath';
      return volumes.has(mount.name) ? { ...mount, [key]: path.posix.join(DATA_FOLDER, mount[key] ?? '') } : mount;
    }),
  });
  return { ...pod, containers: pod.containers.map(redirect), initContainers: pod.initContainers?.map(redirect) };
}

function hasFolder(claim: V1PersistentVolumeClaim | undefined): boolean {
  return claim?.metadata?.annotations?.[FOLDER_ANNOTATION] === DATA_FOLDER;
}

/** Kubernetes spells these `k` and `Ki`, and refuses the other two. */
export function quantity<Size extends string | undefined>(size: Size): Size {
  return size?.replace(/K$/, 'k').replace(/ki$/, 'Ki') as Size;
}
