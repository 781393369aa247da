import type { V1Pod, V1PodSpec } from '@kubernetes/client-node';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { HELPER, MAIN } from '../pods/pod-spec';
import { disruptionOf, exitOf, isSidecar, statusesOf } from '../pods/pod-status';
import { SETUP } from '../pods/user-names';

export class OutOfMemory extends TaskEnd {}

/** Why a task's pod can no longer be used, if that is so. */
export function lossOf(
  pod: V1Pod,
  { declared, isGone, wasUp, shell }: { declared: V1PodSpec; isGone: boolean; wasUp: boolean; shell: string },
): TaskEnd | undefined {
  const phase = wasUp ? 'unknown' : 'scheduling-failed';
  const disruption = disruptionOf(pod) ?? (isGone ? 'was deleted' : undefined);
  if (disruption) return new TaskEnd(phase, `its pod ${disruption}`);
  for (const status of statusesOf(pod)) {
    const exit = exitOf(status);
    if (isSidecar(pod, status.name, declared)) continue;
    if (!exit || (exit.code === 0 && status.name !== MAIN && status.name !== HELPER)) continue;
    if (exit.isOutOfMemory && status.name === MAIN && wasUp) return new OutOfMemory('failed', `it ${exit.text}`);
    const advice = [MAIN, SETUP].includes(status.name) && !wasUp ? `. A task's image needs the shell ${shell}` : '';
    return new TaskEnd(phase, `the container ${status.name} of its pod ${exit.text}${advice}`);
  }
  return undefined;
}
