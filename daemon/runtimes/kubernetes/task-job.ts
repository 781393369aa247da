import type { V1PodSpec } from '@kubernetes/client-node';
import { sizeBytes } from '../../../schema/units';
import { placementOf } from '../../engine/placement';
import type { PlaceSpec } from '../../engine/runtime';
import { ownShellOf } from '../container/scripts';
import { CONTROL, HOLD_ORDERS, TAKE_ORDERS } from './pod-scripts';
import { basePodSpec, finished, helperContainer, literal, mainContainer, unprivilegedUser } from './pod-spec';
import { type FilePlan, planFiles, scratchVolume } from './storage';

export interface TaskPodOptions {
  unit: string;
  workspaceId: string;
  helperImage: string;
  pull: boolean;
}

/** Commands are not part of it, so a pod stays usable when only they have changed. */
export function taskPodSpec(
  spec: PlaceSpec,
  { unit, workspaceId, helperImage, pull }: TaskPodOptions,
): { pod: V1PodSpec; files: FilePlan } {
  const { task } = spec;
  const placement = placementOf(task, spec.environment);
  // /tmp is synced too, to nothing, so that a warm pod starts with an empty one.
  const files = planFiles(task, spec, { unit, workspaceId, placement, extraRoots: ['/tmp'] });
  const control = { name: 'control', mountPath: CONTROL };
  const storage = {
    volumes: [scratchVolume(placement), { name: control.name, emptyDir: {} }, ...files.storage.volumes],
    mounts: [...files.storage.mounts, control],
  };
  const shell = ownShellOf(task);
  const main = {
    ...mainContainer(task, { env: { HOME: '/tmp', ...spec.env } }, placement, storage, {
      name: task.image ?? '',
      pull,
    }),
    command: [shell, '-c', literal(TAKE_ORDERS), shell],
    // The runtime would make a missing working directory as root. Commands enter theirs themselves.
    workingDir: '/',
  };
  // Files that the helper writes to a volume in memory count against its limit.
  const inMemory = placement.scratch?.memory ? sizeBytes(placement.scratch.size ?? '1Gi') : 0;
  const helper = helperContainer(helperImage, HOLD_ORDERS, [...files.helperMounts, control], inMemory);
  // The helper is first because containers start in order, and the main one spins until the pipe is there.
  const pod = {
    ...basePodSpec(spec, placement, storage),
    restartPolicy: 'Never',
    terminationGracePeriodSeconds: 1,
    containers: [helper, main],
  };
  return { pod: finished(pod, placement.podSpec, unprivilegedUser()), files };
}
