import fs from 'node:fs';
import type { V1EnvVar, V1Secret, V1Volume, V1VolumeMount } from '@kubernetes/client-node';
import type { Placement } from '../../../../schema/placement';
import type { Mount } from '../../../analysis/keys/fields';
import { containerPathOf } from '../../../analysis/paths';
import type { Work } from '../../../analysis/resolved';
import type { PlaceSpec } from '../../../engine/runtime/places';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { contains, ensureMountSource, type Layout, layoutOf, outermost, secretPathOf } from '../../container/layout';
import { outputClaimName, quantity } from './claims';
import { HELPER_PREFIX, hostsFileOf, type Storage } from './pod-spec';

export const FILES_VOLUME = 'files';
const MOST_SECRET_BYTES = 2 ** 20;

/** How a pod gets its files. A node does not see this machine's disk, so mounts are copies too. */
export interface FilePlan {
  layout: Layout;
  /** Folders of the files volume, which the helper fills. */
  roots: string[];
  copied: Mount[];
  /** Single files outside the roots. A volume cannot be mounted over one file, so these come from a Secret. */
  secretData: NonNullable<V1Secret['data']>;
  secretEnv: V1EnvVar[];
  /** Lacks the files volume itself. */
  storage: Storage;
  helperMounts: V1VolumeMount[];
}

export function planFiles(
  work: Work,
  spec: Pick<PlaceSpec, 'paths' | 'unexportedPaths' | 'needs' | 'secrets'> & { isSandbox?: boolean },
  {
    unit,
    workspaceId,
    placement,
    extraRoots,
  }: { unit: string; workspaceId: string; placement: Placement; extraRoots: string[] },
): FilePlan {
  const volumes = work.kind === 'service' && work.form.type === 'container' ? work.form.volumes : [];
  const secrets = spec.secrets.files.map(({ path, content }) => ({
    containerPath: secretPathOf(work, path),
    data: content.toString('base64'),
  }));
  const variables = Object.entries(spec.secrets.env);
  const layout = layoutOf(work, spec, [
    ...secrets.map(({ containerPath }) => containerPath),
    ...volumes.map(({ containerPath }) => containerPath),
    ...(placement.claims ?? []).map(({ path }) => path),
  ]);
  const isFolder = (mount: Mount) => {
    const stats = ensureMountSource(mount);
    if (!stats.isFile() && !stats.isDirectory())
      throw new TaskEnd(
        'scheduling-failed',
        `the mount ${mount.shown ?? mount.text} is no file or folder, so it cannot be copied to a cluster`,
      );
    return stats.isDirectory();
  };
  const seesProject =
    work.kind === 'task' ||
    spec.paths.length > 0 ||
    work.mounts.some(({ containerPath }) => contains(layout.workdir, containerPath));
  const folders = work.mounts.filter(isFolder).map(({ containerPath }) => containerPath);
  const roots = outermost([...(layout.root && seesProject ? [layout.root] : []), ...extraRoots, ...folders]);
  const copied = work.mounts.filter(({ containerPath }) => roots.some((root) => contains(root, containerPath)));
  const singles = work.mounts.filter((mount) => !copied.includes(mount));
  if (singles.reduce((bytes, { hostPath }) => bytes + fs.statSync(hostPath).size, 0) > MOST_SECRET_BYTES) {
    throw new TaskEnd(
      'scheduling-failed',
      'single files that are mounted outside the project may total 1 MiB on a cluster; mount their folder',
    );
  }

  const rootMounts = roots.map((mountPath) => ({ name: FILES_VOLUME, mountPath, subPath: `root${mountPath}` }));
  const unexported = spec.unexportedPaths.map((path, index) => ({
    name: `kept-${index}`,
    mountPath: containerPathOf(path),
    claimName: outputClaimName(path, workspaceId),
  }));
  const hosts = hostsFileOf(spec.needs);
  const secretFiles = [
    ...secrets,
    ...singles.map(({ hostPath, containerPath }) => ({ containerPath, data: fs.readFileSync(hostPath, 'base64') })),
    ...(hosts ? [{ containerPath: '/etc/hosts', data: Buffer.from(hosts).toString('base64') }] : []),
  ];
  const secretVolumes: V1Volume[] = secretFiles.length
    ? [{ name: 'singles', secret: { secretName: unit, defaultMode: 0o555 } }]
    : [];
  return {
    layout,
    roots,
    copied,
    secretData: Object.fromEntries([
      ...secretFiles.map(({ data }, index) => [`file-${index}`, data]),
      ...variables.map(([, value], index) => [`env-${index}`, Buffer.from(value).toString('base64')]),
    ]),
    secretEnv: variables.map(([name], index) => ({
      name,
      valueFrom: { secretKeyRef: { name: unit, key: `env-${index}` } },
    })),
    helperMounts: rootMounts.map((mount) => ({ ...mount, mountPath: HELPER_PREFIX + mount.mountPath })),
    storage: {
      volumes: [
        ...unexported.map(({ name, claimName }) => ({ name, persistentVolumeClaim: { claimName } })),
        ...secretVolumes,
      ],
      mounts: [
        ...rootMounts,
        ...unexported.map(({ name, mountPath }) => ({ name, mountPath, readOnly: spec.isSandbox })),
        ...secretFiles.map(({ containerPath }, index) => ({
          name: 'singles',
          mountPath: containerPath,
          subPath: `file-${index}`,
          readOnly: true,
        })),
      ],
    },
  };
}

export function scratchVolume({ scratch }: Placement): V1Volume {
  if (!scratch?.storageClass)
    return {
      name: FILES_VOLUME,
      emptyDir: { sizeLimit: quantity(scratch?.size), medium: scratch?.memory ? 'Memory' : undefined },
    };
  const resources = { requests: { storage: quantity(scratch.size) ?? '1Gi' } };
  return {
    name: FILES_VOLUME,
    ephemeral: {
      volumeClaimTemplate: {
        spec: { accessModes: ['ReadWriteOnce'], storageClassName: scratch.storageClass, resources },
      },
    },
  };
}
