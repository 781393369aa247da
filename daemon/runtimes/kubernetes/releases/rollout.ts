// Whether a workload has arrived where its manifest says.
import { type AnyObject, JOB, typeOf } from './objects';

/** `refused` is a failure if it lasts: the refusal may be of the pods that are being replaced. */
export type Rollout = { state: 'done' } | { state: 'waiting' | 'refused' | 'failed'; why: string };

/** A hook's Pod has to run `to its end`, where any other only has to be ready. */
export function rolloutOf(object: AnyObject, until?: 'to its end'): Rollout {
  const { spec = {}, status = {}, metadata } = object;
  const condition = (type: string): { message?: string; reason?: string } | undefined =>
    status.conditions?.find((each: { type: string; status: string }) => each.type === type && each.status === 'True');
  const unless = (isDone: unknown, why: string): Rollout => (isDone ? { state: 'done' } : { state: 'waiting', why });

  if (typeOf(object) === JOB) {
    const failure = condition('Failed');
    return failure
      ? { state: 'failed', why: `${failure.message}` }
      : unless(condition('Complete') ?? spec.suspend, 'it has not completed');
  }
  if (typeOf(object) === 'Pod') {
    if (status.phase === 'Failed') return { state: 'failed', why: status.message ?? 'it ended with an error' };
    if (until) return unless(status.phase === 'Succeeded', 'it has not ended');
    return unless(status.phase === 'Succeeded' || condition('Ready'), 'it is not ready');
  }
  if ((status.observedGeneration ?? 0) < (metadata?.generation ?? 0)) return unless(false, 'it is starting');
  const refusal = condition('ReplicaFailure')?.message;
  // A service account or a quota's count may be a moment behind.
  const mayPass = status.updatedReplicas > 0 || /not found|status unknown/.test(refusal ?? '');
  if (refusal) return { state: mayPass ? 'waiting' : 'refused', why: refusal };

  const isDaemonSet = object.kind === 'DaemonSet';
  const wanted = isDaemonSet ? status.desiredNumberScheduled : (spec.replicas ?? 1);
  const ready = (isDaemonSet ? status.numberAvailable : status.availableReplicas) ?? 0;
  const strategy = spec.updateStrategy;
  const rolls =
    object.kind !== 'ReplicaSet' &&
    strategy?.type !== 'OnDelete' &&
    !strategy?.rollingUpdate?.partition &&
    !spec.paused;
  const updated = rolls ? ((isDaemonSet ? status.updatedNumberScheduled : status.updatedReplicas) ?? 0) : wanted;
  if (updated < wanted || (!isDaemonSet && rolls && (status.replicas ?? 0) > updated))
    return unless(false, `its pods are being ${metadata?.generation === 1 ? 'created' : 'replaced'}`);
  return unless(ready >= wanted, `${ready} of ${wanted} pods are ready`);
}
