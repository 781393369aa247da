// Reading a pod's state. The phase alone tells little: causes are found in container states and conditions.

import type { V1ContainerStatus, V1Pod, V1PodSpec } from '@kubernetes/client-node';
import type { Workload, WorkloadTrouble } from '../../../../schema/reports';
import { withoutImage } from '../../../analysis/keys/image-names';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { LABEL, type Lifetime } from '../../container/labels';
import { HELPER, MAIN, SYNC_HELPER } from './pod-spec';

export const PORTS_ANNOTATION = 'swage.dev/ports';
/** The image as written, where its name takes a value from outside the build file. */
export const IMAGE_ANNOTATION = 'swage.dev/image';
export const WORKDIR_ANNOTATION = 'swage.dev/workdir';
/** The script that completes a task's variables, for a shell that is attached later. */
export const EXPORTS_ANNOTATION = 'swage.dev/exports';

const PULL_FAILURES = ['ErrImagePull', 'ImagePullBackOff', 'InvalidImageName', 'ErrImageNeverPull'];

export function statusesOf({ status }: V1Pod): V1ContainerStatus[] {
  return [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
}

/** Whether the cluster has added this container, to run beside those that were declared. Its ends are not theirs. */
export function isSidecar({ spec }: V1Pod, name: string, declared: V1PodSpec): boolean {
  const isNamed = (container: { name: string }) => container.name === name;
  if ([...declared.containers, ...(declared.initContainers ?? [])].some(isNamed)) return false;
  return !!spec?.containers.some(isNamed) || spec?.initContainers?.find(isNamed)?.restartPolicy === 'Always';
}

export function isReady(pod: V1Pod): boolean {
  return (
    !pod.metadata?.deletionTimestamp &&
    (pod.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false)
  );
}

/** Why a pod will never start, if that is plain already. */
export function obstacleOf(pod: V1Pod): TaskEnd | undefined {
  for (const { name, image, state } of statusesOf(pod)) {
    const { reason = '', message = reason } = state?.waiting ?? {};
    const wanted =
      [...(pod.spec?.initContainers ?? []), ...(pod.spec?.containers ?? [])].find(
        (container) => container.name === name,
      )?.image ?? image;
    if (PULL_FAILURES.includes(reason)) {
      const shown = pod.metadata?.annotations?.[IMAGE_ANNOTATION];
      const own = pod.spec?.containers.find((container) => container.name === MAIN)?.image;
      const said = `${wanted}: ${message}`;
      return new TaskEnd(
        'scheduling-failed',
        `the cluster cannot pull the image ${shown && own ? withoutImage(said, own, shown) : said}`,
      );
    }
    // A Secret is written just after its owner, so the first try may miss it.
    if (/^CreateContainer\w*Error$/.test(reason) && !/failed to sync/.test(message))
      return new TaskEnd('scheduling-failed', `the container ${name} cannot be created: ${message}`);
  }
  return undefined;
}

export function unschedulableBecause(pod: V1Pod): string | undefined {
  const condition = pod.status?.conditions?.find(
    ({ type, reason }) => type === 'PodScheduled' && reason === 'Unschedulable',
  );
  return condition?.message?.replace(/,? (no new claims to deallocate, )?preemption:.*/, '');
}

/** What the cluster did to a pod as a whole. */
export function disruptionOf(pod: V1Pod): string | undefined {
  const { reason, message, conditions } = pod.status ?? {};
  if (reason === 'Evicted') return `was evicted: ${message}`;
  const disruption = conditions?.find(({ type, status }) => type === 'DisruptionTarget' && status === 'True');
  if (disruption) return `was evicted: ${disruption.message ?? disruption.reason}`;
  if (pod.metadata?.deletionTimestamp) return 'was deleted';
  return reason && pod.status?.phase === 'Failed' ? `was ended by the cluster (${reason}): ${message}` : undefined;
}

/** How a container last ended, if it has. */
export function exitOf({
  state,
  lastState,
}: V1ContainerStatus): { isOutOfMemory: boolean; code: number; text: string } | undefined {
  const ended = state?.terminated ?? lastState?.terminated;
  if (!ended) return undefined;
  const isOutOfMemory = ended.reason === 'OOMKilled';
  const text = isOutOfMemory
    ? 'ran out of memory and was killed'
    : `exited with code ${ended.exitCode}${ended.message ? `: ${ended.message}` : ''}`;
  return { isOutOfMemory, code: ended.exitCode, text };
}

/** The registry's digest, where the node tells it. */
export function imageDigestOf(pod: V1Pod): string | undefined {
  return /sha256:\w+$/.exec(statusesOf(pod).find(({ name }) => name === MAIN)?.imageID ?? '')?.[0];
}

export function workloadOf(pod: V1Pod, workspaceId: string, isIdle: boolean): Workload {
  const { name: id = '', labels = {}, annotations = {}, deletionTimestamp } = pod.metadata ?? {};
  const ownKind = labels[LABEL.workspace] === workspaceId ? labels[LABEL.kind] : undefined;
  const kind = ownKind === 'task' || ownKind === 'service' ? ownKind : 'other';
  const statuses = statusesOf(pod);
  const waiting = statuses.find(({ state }) => state?.waiting)?.state?.waiting?.reason;
  return {
    id,
    kind,
    name: kind === 'other' ? id : (annotations[LABEL.name] ?? id),
    lifetime: kind === 'other' ? undefined : isIdle ? 'warm' : (labels[LABEL.lifetime] as Lifetime),
    phase: deletionTimestamp ? 'Terminating' : (waiting ?? pod.status?.reason ?? pod.status?.phase ?? 'Unknown'),
    ready: isReady(pod),
    ports: kind === 'other' ? [] : JSON.parse(annotations[PORTS_ANNOTATION] ?? '[]'),
    containers: (pod.spec?.containers ?? [])
      .map(({ name }) => name)
      .sort((a, b) => Number(b === MAIN) - Number(a === MAIN)),
    node: pod.spec?.nodeName,
    restarts: statuses.reduce((sum, { restartCount }) => sum + restartCount, 0),
    address: pod.status?.podIP,
    helper: kind === 'task' ? HELPER : kind === 'service' && hasSyncHelper(pod) ? SYNC_HELPER : undefined,
    trouble: deletionTimestamp ? undefined : troubleOf(pod),
  };
}

function hasSyncHelper({ spec }: V1Pod): boolean {
  return !!spec?.containers.some(({ name }) => name === SYNC_HELPER);
}

function troubleOf(pod: V1Pod): WorkloadTrouble | undefined {
  const obstacle = obstacleOf(pod)?.message;
  if (obstacle) return { kind: 'failed', text: obstacle.replace(/: .*/s, ''), said: obstacle };
  const unschedulable = unschedulableBecause(pod);
  if (unschedulable) return { kind: 'failed', text: 'no node can take it', said: unschedulable };
  const readiness = pod.status?.conditions?.find(({ type }) => type === 'Ready');
  for (const status of statusesOf(pod)) {
    const { name: container, state, ready, restartCount } = status;
    const isInit = pod.status?.initContainerStatuses?.includes(status);
    const exit = state?.running ? undefined : exitOf(status);
    const isDone = exit?.code === 0 && (isInit || pod.spec?.restartPolicy !== 'Always');
    const isAlone = !isInit && (container === MAIN || pod.spec?.containers.length === 1);
    const who = isAlone ? '' : `${isInit ? 'init ' : ''}container ${container} `;
    if (exit && !isDone) {
      const about = { container, exitCode: exit.code };
      return restartCount > 0
        ? { ...about, kind: 'crash-loop', text: `crash loop: ${who}${exit.text}` }
        : { ...about, kind: 'exited', text: who + exit.text };
    }
    // One that has never been ready is still starting.
    const startedAt = state?.running?.startedAt;
    if (!isInit && !ready && startedAt && new Date(readiness?.lastTransitionTime ?? 0) > new Date(startedAt))
      return { kind: 'unhealthy', container, text: `${who && `${who.trim()}: `}its healthcheck fails` };
  }
  return undefined;
}
