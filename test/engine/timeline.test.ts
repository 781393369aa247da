import { expect, it, onTestFinished, vi } from 'vitest';
import { traceOf } from '../../daemon/cli/trace';
import { breakdownOf, defaultFilterOf, rowsShown, ticksOf } from '../../extension/timeline/chart';
import type { RunRecord } from '../../schema/reports';
import { describeSpan, findingsOf, timelineOf } from '../../schema/timeline';
import { COPY, engineRig, until } from '../rigs/engine';
import { tempFolder } from '../rigs/files';

const MINUTE = 60_000;

/** Gives a function that moves the time of day on by minutes, beside which a real step takes no time. */
function minuteHand() {
  const real = Date.now;
  let ahead = 0;
  const spy = vi.spyOn(Date, 'now').mockImplementation(() => real() + ahead);
  onTestFinished(() => spy.mockRestore());
  return (minutes: number) => {
    ahead += minutes * MINUTE;
  };
}

const minutes = (ms: number) => Math.round(ms / MINUTE);
const pathOf = (run: RunRecord) => timelineOf(run, Date.now()).criticalPath.map(({ task }) => task.name);
const longSpansOf = (run: RunRecord, name: string) =>
  timelineOf(run, Date.now())
    .rows.find(({ task }) => task.name === name)
    .spans.filter(({ durationMs }) => minutes(durationMs))
    .map((span) => `${describeSpan(span)} ${minutes(span.startMs)}+${minutes(span.durationMs)}`);
const held = (name: string, more = {}) => ({ cmds: [`hold ${name}`], ...more });

it('tells waiting for a service and for a turn from running, also while the run goes on', async () => {
  const pass = minuteHand();
  const root = { services: { db: { image: 'db', healthcheck: { cmd: 'hold' } } } };
  const p = engineRig({ a: held('a'), b: held('b', { needs: ['db'] }) }, {}, { root });
  const run = p.start(['a', 'b'], { concurrency: 1 });
  const a = await p.held('a');
  await until(() => run.record.services[0]?.activity === 'waiting for its healthcheck');
  pass(2);
  p.containers.get('db').heal();
  await until(() => run.task('b').spans.at(-1).detail === 'for a turn');
  pass(3);
  expect(longSpansOf(run.record, 'a')).toEqual(['running 0+5']);
  a.exit();
  const b = await p.held('b');
  pass(1);
  b.exit();
  await run.ended;
  pass(9);
  expect(longSpansOf(run.record, 'b')).toEqual(['waiting for db 0+2', 'waiting for a turn 2+3', 'running 5+1']);
});

it('leads the critical path through the deps that ended last, and through a service', async () => {
  const root = { services: { db: { image: 'db', deps: ['slow'] } } };
  const tasks = { slow: held('slow'), quick: held('quick'), test: { deps: ['quick'], needs: ['db'], cmds: ['true'] } };
  const p = engineRig({ ...tasks, all: { deps: ['test', 'quick'] } }, {}, { root });
  const run = p.start(['all'], { concurrency: 4 });
  (await p.held('quick')).exit();
  await until(() => run.task('quick').phase === 'succeeded');
  (await p.held('slow')).exit();
  expect(pathOf(await run.ended)).toEqual(['slow', 'test', 'all']);
});

it('ends the critical path at a failure, and not at what that cut short', async () => {
  const p = engineRig({
    first: { cmds: ['true'] },
    a: held('a', { deps: ['first'] }),
    b: held('b', { deps: ['first'] }),
  });
  const run = p.start(['a', 'b'], { concurrency: 4 });
  await p.held('a');
  (await p.held('b')).exit(1);
  expect(pathOf(await run.ended)).toEqual(['first', 'b']);
});

it('gives a run that joins an execution the part that it waited for', async () => {
  const pass = minuteHand();
  const p = engineRig({ a: held('a') });
  const first = p.start(['a']);
  const a = await p.held('a');
  pass(2);
  const second = p.start(['a']);
  await until(() => second.task('a').phase === 'running');
  pass(1);
  a.exit();
  expect([longSpansOf(await first.ended, 'a'), longSpansOf(await second.ended, 'a')]).toEqual([
    ['running 0+3'],
    ['running 0+1'],
  ]);
});

it('counts as saved what a result took when it ran, whether it is in place, restored or shared', async () => {
  const pass = minuteHand();
  const tasks = { a: { ...COPY, cmds: ['hold a', 'cp in out'] } };
  const root = { caches: { default: { method: 'checksum', backend: { type: 'local', path: tempFolder() } } } };
  const p = engineRig(tasks, {}, { root });
  const run = p.start(['a']);
  const a = await p.held('a');
  pass(4);
  a.exit();
  const saved = (record: RunRecord) => minutes(timelineOf(record, 0).saved.ms);
  expect(saved(await run.ended)).toBe(0);
  expect(run.task('a').spans.filter(({ kind }) => kind === 'uploading')).toHaveLength(1);
  const inPlace = await p.run(['a']);
  p.remove('out');
  const other = engineRig(tasks, {}, { root });
  const runs = [inPlace, await p.run(['a']), await p.run(['a']), await other.run(['a'])];
  expect(runs.map(saved)).toEqual([4, 4, 4, 4]);
  expect(runs[1].tasks[0].spans.at(-1).kind).toBe('restoring');
});

const record = (tasks: object[], more = {}) =>
  ({ id: 'r', title: 'ci', phase: 'succeeded', startedAt: 1000, durationMs: 100, tasks, ...more }) as RunRecord;
const span = (kind: string, startMs: number, durationMs?: number) => ({ kind, startMs, durationMs });

it('draws a record without spans coarsely, and claims no critical path for it', () => {
  const tasks = [
    { name: 'cached', phase: 'cached', durationMs: 3 },
    { name: 'ran', phase: 'succeeded', startedAt: 1020, durationMs: 70 },
  ];
  const timeline = timelineOf(record(tasks), 9999);
  expect(timeline.rows.map(({ spans }) => spans)).toEqual([[span('running', 20, 70)], []]);
  expect([timeline.isCoarse, findingsOf(timeline)]).toEqual([true, []]);
});

it('ends the timeline of a run whose process died at the last that is known', () => {
  const tasks = [{ name: 'a', phase: 'unknown', spans: [span('checking', 0, 40), span('running', 40)] }];
  expect(timelineOf(record(tasks, { phase: 'unknown', durationMs: 0 }), 9999).durationMs).toBe(40);
});

it('writes a trace whose slices nest, with the critical path and late uploads in lanes of their own', () => {
  const tasks = [
    {
      name: 'a',
      phase: 'succeeded',
      spans: [span('running', 0, 30), span('storing', 30, 10), span('uploading', 35, 65)],
    },
    { name: 'b', phase: 'succeeded', waitedFor: 'a', spans: [span('running', 40, 50)] },
    { name: 'c', phase: 'cached', savedMs: 5000, spans: [span('restoring', 5, 45)] },
  ];
  const { traceEvents, otherData } = traceOf(record(tasks), 0);
  const slices = traceEvents.filter(({ ph }) => ph === 'X').map(({ tid, name, ts, dur }) => [tid, name, ts, dur]);
  expect(slices).toEqual([
    [1, 'ci', 0, 100_000],
    [2, 'a', 0, 40_000],
    [2, 'running', 0, 30_000],
    [2, 'storing', 30_000, 10_000],
    [3, 'c', 5000, 45_000],
    [3, 'restoring', 5000, 45_000],
    [2, 'b', 40_000, 50_000],
    [2, 'running', 40_000, 50_000],
    [4, 'uploading a', 40_000, 60_000],
  ]);
  expect(otherData).toMatchObject({ criticalPath: ['a', 'b'], savedMs: 5000 });
});

it('hides a crowd of cached tasks at first, but none of the critical path', () => {
  const cached = Array.from({ length: 50 }, (_, i) => ({
    name: `c${i}`,
    phase: 'cached',
    spans: [span('checking', 0, 2)],
  }));
  const spans = [span('checking', 2, 1), span('running', 3, 9), span('checking', 12, 2)];
  const timeline = timelineOf(record([...cached, { name: 'a', startedAt: 1003, waitedFor: 'c7', spans }]), 0);
  const rows = rowsShown(timeline, defaultFilterOf(timeline));
  expect(rows.map(({ task }) => task.name)).toEqual(['c7', 'a']);
  expect(breakdownOf(rows[1]).map(({ text }) => text)).toEqual(['waiting for c7 2ms', 'checking 3ms', 'running 9ms']);
});

it('puts ticks at round times', () => {
  expect([ticksOf(0, 800), ticksOf(4200, 400), ticksOf(100_000, 300)]).toEqual([
    [0],
    [0, 1000, 2000, 3000, 4000],
    [0, 30_000, 60_000, 90_000],
  ]);
});
