// The one place that says what state a task is in.

import type { Events } from '../../../schema/protocol';
import { describePhase, isFailure, isSuccess, OUTLOOKS } from '../../../schema/reports';
import type { Attempt, TaskStatus, Tone } from '../../../schema/status';
import { formatDuration } from '../../../schema/units';
import type { Forecast } from '../results/forecast';
import { isOutdated, outlookOf } from '../results/forecast';

export interface Facts {
  name: string;
  current?: TaskStatus['current'];
  last?: Attempt;
  /** Absent if there is none yet from after the last attempt. */
  forecast?: Forecast;
  /** Whether what blocked its last attempt has not got past its failure. */
  isStillBlocked: boolean;
  /** Why changes on disk may go unseen. */
  trouble?: string;
  watches: Pick<Events['watch.updated'], 'id' | 'title' | 'targets' | 'outOfSync'>[];
}

const TONES: Record<TaskStatus['state'], Tone> = {
  waiting: 'waiting',
  running: 'running',
  'up-to-date': 'good',
  succeeded: 'good',
  stale: 'stale',
  'not-run': 'idle',
  stopped: 'idle',
  failed: 'bad',
  blocked: 'bad',
  broken: 'unknown',
};

export function taskStatusOf(facts: Facts): TaskStatus {
  const { name, current, last, forecast, watches } = facts;
  const [state, text] = stateOf(facts);
  const outlook = forecast && outlookOf(forecast);
  const own = watches.filter(({ targets }) => targets.includes(name));
  const syncTrouble = watches
    .map(({ outOfSync = {} }) => Object.hasOwn(outOfSync, name) && outOfSync[name])
    .find(Boolean);
  const details = [
    syncTrouble && `Edits do not reach it: ${syncTrouble}`,
    last && `Last attempt: ${describePhase(last)}${last.environment ? ` on ${last.environment}` : ''}`,
    last && isFailure(last.phase) && last.error,
    !current && outlook && `Now: ${OUTLOOKS[outlook.action]} (${outlook.reason})`,
    ...watches.map(({ title }) => `Watched by: watch ${title}`),
    facts.trouble && `This may be out of date: ${facts.trouble}`,
  ];
  return {
    name,
    state,
    tone: syncTrouble ? 'bad' : TONES[state],
    text: [text, syncTrouble ? 'out of sync' : own.length && 'watching'].filter(Boolean).join(' · '),
    details: details.filter((line): line is string => !!line),
    isActive: !!current || own.some(({ targets }) => targets.length === 1),
    current,
    last,
    outlook,
    watches: watches.map(({ id }) => id),
  };
}

function stateOf({ current, last, forecast, isStillBlocked }: Facts): [TaskStatus['state'], text: string] {
  if (current?.phase === 'pending') return ['waiting', current.activity ?? 'waiting'];
  if (current) return ['running', current.activity ?? current.phase];
  if (forecast?.obstacle) return ['broken', `cannot run: ${forecast.obstacle.split('\n')[0]}`];
  if (forecast?.action === 'skip') {
    const hasRun = last?.phase === 'succeeded' && last.startedAt;
    return [
      'up-to-date',
      hasRun ? `up to date · ${last.flaky ? 'flaky' : formatDuration(last.durationMs)}` : 'up to date',
    ];
  }
  // A result in the cache outweighs a failure, which must have had other inputs.
  if (last && forecast?.action !== 'restore') {
    if (isFailure(last.phase)) return ['failed', describePhase(last)];
    if (last.blockedBy && isStillBlocked) return ['blocked', describePhase(last)];
    if (last.phase === 'aborted') return ['stopped', `stopped after ${formatDuration(last.durationMs)}`];
    if (isSuccess(last.phase) && !isOutdated(forecast)) return ['succeeded', describePhase(last)];
  }
  if (last?.blockedBy && !isOutdated(forecast))
    return ['stale', `stale: it did not run, as ${last.blockedBy} had failed`];
  const hasRun = forecast?.hasRun || (last && !last.blockedBy);
  if (!forecast || !hasRun || !isOutdated(forecast)) return ['not-run', 'not run yet'];
  return ['stale', `stale: ${forecast.change ?? forecast.reason}`];
}
