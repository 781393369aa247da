import type { CoreV1Event, V1Deployment, V1Pod } from '@kubernetes/client-node';
import { durationMs } from '../../../../schema/units';
import type { Progress } from '../../../engine/runtime/progress';
import { NO_ROOM } from '../../../engine/runtime/remote';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { ignore, sleep, withSignals } from '../../../system/async';
import type { Cluster } from '../client/cluster';
import { obstacleOf, unschedulableBecause } from './pod-status';

const REVIEW_MS = 1000;
const REVIEWS_PER_TRY = 3;
/** How long each kind of trouble may last before it counts as a failure. */
const PATIENCE_MS = { refused: 1000, noClass: 3000, mount: 10_000, slow: 120_000, scaling: 600_000 };

interface Startup<T> extends Progress {
  /** The Job or Deployment that makes the pods. */
  owner: { resource: 'jobs' | 'deployments'; name: string };
  pods(): V1Pod[];
  /** Undefined while there is more to wait for. */
  result(): T | undefined;
  /** Asked when room is short. Returns whether some will come free, so that waiting makes sense. */
  makeRoom(): boolean;
}

/** Admission or a quota keeps the pod from being made. */
export class PodRefused extends TaskEnd {}

/** Waits for pods to start, and names the cause within seconds when they cannot. */
export function awaitStartup<T>(cluster: Cluster, startup: Startup<T>): Promise<T> {
  const probe = () => {
    for (const pod of startup.pods()) {
      const obstacle = obstacleOf(pod);
      if (obstacle) throw obstacle;
    }
    return startup.result();
  };
  return withSignals([startup.signal], (signal) =>
    Promise.race([cluster.pods.until(probe, signal), watchForTrouble(cluster, startup, signal)]),
  );
}

/** Causes that show only in events, or that may pass by themselves. */
async function watchForTrouble(cluster: Cluster, startup: Startup<unknown>, signal: AbortSignal): Promise<never> {
  let since: number | undefined;
  let kind: string | undefined;
  let refusals = 0;
  for (;;) {
    await sleep(REVIEW_MS, signal);
    const trouble = await troubleOf(cluster, startup);
    signal.throwIfAborted();
    // The minutes that a new node took must not count against what goes wrong on it.
    const before = kind;
    kind = trouble?.text.split(':')[0];
    if (kind !== before) since = Date.now();
    if (!trouble || !since) continue;
    startup.activity(`waiting: ${trouble.text}`);
    // A remote run waits its turn, for as long as its timeout allows.
    if (NO_ROOM.test(trouble.text) && (startup.makeRoom() || cluster.context.worker)) since = Date.now();
    // A Job that was refused waits up to a minute before its next try, unless it is changed.
    if (
      cluster.context.worker &&
      trouble.isRefusal &&
      startup.owner.resource === 'jobs' &&
      ++refusals % REVIEWS_PER_TRY === 0
    )
      await cluster.api
        .merge(cluster.path('jobs', startup.owner.name), {
          metadata: { annotations: { 'swage.dev/tries': `${refusals / REVIEWS_PER_TRY}` } },
        })
        .catch(ignore);
    if (Date.now() - since >= trouble.patienceMs)
      throw new (trouble.isRefusal ? PodRefused : TaskEnd)('scheduling-failed', trouble.text);
  }
}

async function troubleOf(
  cluster: Cluster,
  { owner, pods, activity }: Startup<unknown>,
): Promise<{ text: string; patienceMs: number; isRefusal?: boolean } | undefined> {
  const eventsOf = async (name: string | undefined) =>
    (await cluster.api
      .list<CoreV1Event>(cluster.path('events'), { fieldSelector: `involvedObject.name=${name}` })
      .catch(ignore)) ?? [];
  const pod = pods().find(({ status }) => status?.phase !== 'Running');
  if (!pod) {
    const refusal =
      owner.resource === 'jobs'
        ? pods().length
          ? undefined
          : (await eventsOf(owner.name)).findLast(({ reason }) => reason === 'FailedCreate')
        : (await cluster.api.get<V1Deployment>(cluster.path('deployments', owner.name)))?.status?.conditions?.find(
            ({ type }) => type === 'ReplicaFailure',
          );
    // A new namespace gets its service account a moment later, and a quota is counted again after a deletion.
    const isPassing = /serviceaccount "default" not found|status unknown for quota/.test(refusal?.message ?? '');
    return (
      refusal && {
        // Each try names another pod.
        text: `the cluster refuses its pod: ${refusal.message?.replace(/^(Error creating: )?pods "[^"]*" is forbidden: /, '')}`,
        isRefusal: true,
        patienceMs: isPassing ? PATIENCE_MS.slow : PATIENCE_MS.refused,
      }
    );
  }

  const events = await eventsOf(pod.metadata?.name);
  const unschedulable = unschedulableBecause(pod);
  const awaitsVolume = unschedulable
    ? /unbound immediate|ephemeral volume controller/.test(unschedulable)
    : !pod.spec?.nodeName;
  const ofClaim = awaitsVolume ? await provisioningNews(pod, eventsOf) : undefined;
  if (ofClaim)
    return {
      text: `its volume ${ofClaim.type === 'Warning' ? 'cannot be' : 'is not'} made: ${ofClaim.message}`,
      patienceMs: PATIENCE_MS[/not found/.test(ofClaim.message ?? '') ? 'noClass' : 'slow'],
    };
  if (unschedulable) {
    const isScaling = events.some(({ reason }) => reason === 'TriggeredScaleUp' || reason === 'Nominated');
    const least = isScaling ? PATIENCE_MS.scaling : awaitsVolume ? PATIENCE_MS.slow : 0;
    return {
      text: `its pod is unschedulable: ${unschedulable}`,
      patienceMs: Math.max(least, durationMs(cluster.context.settings().unschedulableWait)),
    };
  }
  const last = events.at(-1);
  if (last?.reason === 'Pulling') activity(last.message?.replace(/^Pulling image "(.*)"$/, 'pulling $1') ?? 'pulling');
  if (last?.type !== 'Warning' || !/^Failed(Mount|AttachVolume|CreatePodSandBox)$/.test(last.reason ?? ''))
    return undefined;
  return {
    text: `its pod cannot be set up: ${last.message}`,
    patienceMs: / not found/.test(last.message ?? '') ? PATIENCE_MS.mount : PATIENCE_MS.slow,
  };
}

/** A claim that waits for its first pod leaves that pod without any condition. */
async function provisioningNews(
  pod: V1Pod,
  eventsOf: (name: string) => Promise<CoreV1Event[]>,
): Promise<CoreV1Event | undefined> {
  const claims = (pod.spec?.volumes ?? []).flatMap(
    (volume) =>
      volume.persistentVolumeClaim?.claimName ?? (volume.ephemeral ? `${pod.metadata?.name}-${volume.name}` : []),
  );
  const events = (await Promise.all(claims.map(eventsOf))).flat();
  const last = (wanted: string) => events.findLast(({ reason }) => reason === wanted);
  return last('ProvisioningFailed') ?? last('ExternalProvisioning');
}
