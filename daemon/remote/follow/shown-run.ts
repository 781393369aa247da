// A remote run as clients see it. A worker that has gone cannot end its record, so every reader does that alike.

import { type EndPhase, hasEnded, type RunRecord } from '../../../schema/reports';
import type { Sighting } from '../../engine/runtime/remote';
import { endedAs } from '../../runs/ended-as';

export function shownRun(sighting: Sighting, now = Date.now()): RunRecord {
  const { run, isAbandoned, hasWorker, waiting } = sighting;
  if (hasEnded(run.phase)) return run;
  if (isAbandoned) {
    const { phase, error, at } = verdictOn(sighting, now);
    return { ...endedAs(run, phase, error), durationMs: at ? Math.max(0, at - run.startedAt) : run.durationMs };
  }
  const next = hasWorker ? undefined : run.tasks.find(({ phase }) => phase === 'pending');
  const activity = waiting ?? 'waiting for its worker';
  return { ...run, tasks: run.tasks.map((task) => (task === next ? { ...task, activity } : task)) };
}

function verdictOn(
  { run, verdict, hasWorker, deadlineAt }: Sighting,
  now: number,
): { phase: EndPhase; error: string; at?: number } {
  if (verdict?.phase === 'canceled' && run.tasks.some(({ phase }) => phase === 'running'))
    return { ...verdict, phase: 'aborted' };
  if (verdict) return verdict;
  if (!hasWorker && now > deadlineAt)
    return { phase: 'timed-out', error: 'its time was up before its worker could start', at: deadlineAt };
  return { phase: 'unknown', error: 'its worker was lost, as when a pod is evicted or runs out of memory' };
}

/** Newest first. */
export function shownRuns(sightings: Sighting[], limit: number): RunRecord[] {
  return sightings
    .filter(({ expiresAt }) => expiresAt > Date.now())
    .sort((a, b) => b.run.startedAt - a.run.startedAt)
    .slice(0, limit)
    .map((sighting) => shownRun(sighting));
}
