// Workers and their services can fill a quota, and would then all wait for ever for room for a task. So of the runs that
// wait, only the oldest keeps what it has.

import { hasEnded, isFailure, type RunRecord, type TaskRecord } from '../../../schema/reports';
import type { Engine } from '../../engine/engine';
import { localKeyOf } from '../../engine/results/entries';
import { NO_ROOM, type Sighting } from '../../engine/runtime/remote';

/** It waits for room, and has nothing running whose end would make some. */
export function isBlocked({ tasks, services }: RunRecord): boolean {
  return (
    !tasks.some(({ phase }) => phase === 'running') &&
    [...tasks, ...services].some(({ activity = '' }) => NO_ROOM.test(activity))
  );
}

/** Of the runs that have a worker: whether an older one is blocked, and whether all are and none is younger. */
export function standingAmong(
  sightings: Sighting[],
  { id, startedAt }: RunRecord,
): { hasBlockedElder: boolean; isLastOfAllBlocked: boolean } {
  const others = sightings.flatMap(({ run, hasWorker, isAbandoned }) =>
    hasWorker && !isAbandoned && !hasEnded(run.phase) && run.id !== id ? run : [],
  );
  const blockedElders = others.filter(
    (run) => isBlocked(run) && (run.startedAt - startedAt || run.id.localeCompare(id)) < 0,
  );
  return {
    hasBlockedElder: blockedElders.length > 0,
    isLastOfAllBlocked: others.length > 0 && blockedElders.length === others.length,
  };
}

/** The tasks that have run, if a later worker would find each of them cached. Else the run cannot begin again. */
export function carriedTasks(
  { plan, states, store }: ReturnType<Engine['plan']>,
  { tasks }: RunRecord,
): TaskRecord[] | undefined {
  const planned = new Map(plan.tasks.map((task) => [task.name, task]));
  const ran = tasks.filter(({ name, log, phase }) => planned.has(name) && (log || isFailure(phase)));
  const isStored = ({ name, phase }: TaskRecord) => {
    const key = phase === 'succeeded' && !plan.request.force ? states.get(name)?.key : undefined;
    return !!key && [key, localKeyOf(key, plan.workspace)].some((each) => store.entry(each));
  };
  return ran.every(isStored) ? ran : undefined;
}
