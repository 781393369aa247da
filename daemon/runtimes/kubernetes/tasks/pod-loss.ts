import type { V1Pod } from '@kubernetes/client-node';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { HELPER, MAIN } from '../pods/pod-spec';
import { disruptionOf, exitOf, statusesOf } from '../pods/pod-status';

export class OutOfMemory extends TaskEnd {}

/** Why a task's pod can no longer be used, if that is so. */
export function lossOf(
  pod: V1Pod,
  { isGone, wasUp, shell }: { isGone: boolean; wasUp: boolean; shell: string },
): TaskEnd | undefined {
  const phase = wasUp ? 'unknown' : 'scheduling-failed';
  const disruption = disruptionOf(pod) ?? (isGone ? 'was deleted' : undefined);
  if (disruption) return new TaskEnd(phase, `its pod ${disruption}`);
  for (const status of statusesOf(pod)) {
    const exit = exitOf(status);
    if (!exit || (exit.code === 0 && status.name !== MAIN && status.name !== HELPER)) continue;
    if (exit.isOutOfMemory && status.name === MAIN && wasUp) return new OutOfMemory('failed', `it ${exit.text}`);
    const advice = status.name === MAIN && !wasUp ? `. A task's image needs the shell ${shell}` : '';
    return new TaskEnd(phase, `the container ${status.name} of its pod ${exit.text}${advice}`);
  }
  return undefined;
}
