import { expect, it } from 'vitest';
import { carriedTasks, standingAmong } from '../../daemon/remote/worker/crowding';

const blocked = { name: 'a', phase: 'starting', activity: 'waiting: the cluster refuses its pod: exceeded quota: few' };
const running = { name: 'b', phase: 'running' };
const runAt = (startedAt: number, ...tasks: object[]) => ({
  id: `r${startedAt}`,
  startedAt,
  phase: 'running',
  tasks,
  services: [],
});

it.each([
  ['alone', [], false, false],
  ['behind a blocked run', [runAt(1, blocked)], true, true],
  ['behind a run that will make room', [runAt(1, blocked, running)], false, false],
  ['ahead of a blocked run', [runAt(9, blocked)], false, false],
  ['between two blocked runs', [runAt(1, blocked), runAt(9, blocked)], true, false],
  ['behind a run that has ended', [{ ...runAt(1, blocked), phase: 'canceled' }], false, false],
])('knows where a blocked run stands %s', (_, others, hasBlockedElder, isLastOfAllBlocked) => {
  const own = runAt(5, blocked);
  const sightings = [own, ...others].map((run) => ({ run, hasWorker: true }));
  expect(standingAmong(sightings as never, own as never)).toEqual({ hasBlockedElder, isLastOfAllBlocked });
});

it.each([
  ['stored', 'succeeded', 'stored', false, true],
  ['not stored', 'succeeded', 'other', false, false],
  ['forced', 'succeeded', 'stored', true, false],
  ['failed', 'failed', 'stored', false, false],
])('begins a run again only if no task would run twice: one that is %s', (_, phase, key, force, mayBegin) => {
  const done = { name: 'done', phase, log: 'log' };
  const uses = {
    plan: { tasks: [done, blocked], request: { force }, workspace: '/' },
    states: new Map([['done', { key }]]),
    store: { entry: (each: string) => each === 'stored' },
  };
  expect(carriedTasks(uses as never, runAt(1, done, blocked) as never)).toEqual(mayBegin ? [done] : undefined);
});
