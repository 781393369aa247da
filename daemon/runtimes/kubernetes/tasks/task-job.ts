import { dirname } from 'node:path/posix';
import type { V1Container, V1PodSpec, V1Volume, V1VolumeMount } from '@kubernetes/client-node';
import { sizeBytes } from '../../../../schema/units';
import { placementOf } from '../../../engine/runtime/placement';
import type { PlaceSpec } from '../../../engine/runtime/places';
import { contains } from '../../container/layout';
import { ownShellOf } from '../../container/scripts';
import type { PodUser } from '../client/namespace-rules';
import { CONTROL, HOLD_ORDERS, HOSTS, PRIVATE, TAKE_ORDERS, writeHosts } from '../pods/pod-scripts';
import { basePodSpec, finished, helperContainer, LOCKED, literal, mainContainer } from '../pods/pod-spec';
import { FILES_VOLUME, type FilePlan, planFiles, scratchVolume } from '../pods/storage';
import { NAME_USER, needsName, setupContainer, withSetup } from '../pods/user-names';

interface TaskPodOptions {
  unit: string;
  workspaceId: string;
  helperImage: string;
  pull: boolean;
  user: PodUser;
  /** Lets root make its own claims writable first. */
  opensClaims?: boolean;
  /** Gives it an /etc/hosts that the helper can write. */
  ownsHosts?: boolean;
}

/** Neither commands nor the variables that add to the image's are part of it, so a pod can serve with others. */
export function taskPodSpec(
  spec: PlaceSpec,
  { unit, workspaceId, helperImage, pull, user, opensClaims, ownsHosts }: TaskPodOptions,
): { pod: V1PodSpec; files: FilePlan } {
  const { task } = spec;
  const placement = placementOf(task, spec.environment);
  // /tmp is synced too, to nothing, so that a warm pod starts with an empty one.
  const files = planFiles(task, spec, { unit, workspaceId, placement, extraRoots: ['/tmp'] });
  const control = { name: 'control', mountPath: CONTROL };
  const helpers = { name: 'private', mountPath: PRIVATE };
  const hosts = ownsHosts ? [{ name: helpers.name, mountPath: '/etc/hosts', subPath: HOSTS }] : [];
  const storage = {
    volumes: [
      scratchVolume(placement),
      ...[control, helpers].map(({ name }) => ({ name, emptyDir: {} })),
      ...files.storage.volumes,
    ],
    mounts: [...files.storage.mounts, control, ...hosts],
  };
  const shell = ownShellOf(task);
  const main = {
    ...mainContainer(task, { env: { HOME: '/tmp', ...spec.env }, secretEnv: files.secretEnv }, placement, storage, {
      name: task.image ?? '',
      pull,
    }),
    command: [shell, '-c', literal(TAKE_ORDERS), shell],
    // The runtime would make a missing working directory as root. Commands enter theirs themselves.
    workingDir: '/',
  };
  // Files that the helper writes to a volume in memory count against its limit.
  const inMemory = placement.scratch?.memory ? sizeBytes(placement.scratch.size ?? '1Gi') : 0;
  const helper = helperContainer(
    helperImage,
    HOLD_ORDERS,
    [...files.helperMounts, ...parentMounts(files), control, helpers],
    inMemory,
  );
  // The node waits for this before it starts the next container, which mounts the file.
  if (ownsHosts) helper.lifecycle = { postStart: { exec: { command: ['sh', '-c', writeHosts('')] } } };
  // The helper is first because containers start in order, and the main one spins until the pipe is there.
  const pod = {
    ...basePodSpec(spec, placement, storage),
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: 1,
    containers: [helper, main],
  };
  // The helper must be the same user as the task, to read and remove its files.
  const asRoot = { ...pod, securityContext: { ...pod.securityContext, runAsUser: 0, runAsGroup: 0 } };
  const whole = main.securityContext
    ? finished(asRoot, placement.podSpec, undefined)
    : finished(pod, placement.podSpec, user);
  if (opensClaims) whole.initContainers = [claimOpener(helperImage, storage.volumes), ...(whole.initContainers ?? [])];
  const naming = setupContainer(whole, [shell, '-c', literal(NAME_USER)]);
  return { pod: needsName(whole) ? withSetup(whole, [naming]) : whole, files };
}

/**
 * The folders above a mount point would be made by the container runtime, for root alone. Mounted into the helper,
 * which starts first, they are made by the kubelet, with the volume's own open mode.
 */
function parentMounts({ layout, roots }: FilePlan): V1VolumeMount[] {
  const isBelowRoot = (folder: string) => roots.some((root) => root !== folder && contains(root, folder));
  const parents = new Set<string>();
  for (const point of layout.mounted)
    for (let folder = dirname(point); isBelowRoot(folder); folder = dirname(folder)) parents.add(folder);
  return [...parents]
    .sort()
    .map((folder, index) => ({ name: FILES_VOLUME, mountPath: `/.parents/${index}`, subPath: `root${folder}` }));
}

function claimOpener(image: string, volumes: V1Volume[]): V1Container {
  const mounts = volumes
    .filter(({ persistentVolumeClaim, ephemeral }) => persistentVolumeClaim ?? ephemeral)
    .map(({ name }) => ({ name, mountPath: `/claims/${name}` }));
  return {
    ...helperContainer(image, 'chmod 777 /claims/*', mounts),
    name: 'swage-claims',
    securityContext: { ...LOCKED, runAsUser: 0, runAsNonRoot: false },
  };
}
