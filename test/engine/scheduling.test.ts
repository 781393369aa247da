import { expect, it } from 'vitest';
import { advance, engineRig, phasesOf, until } from '../rigs/engine';

const held = (name: string, more = {}) => ({ cmds: [`hold ${name}`], ...more });

it('starts a task when its deps are done, and no more at once than allowed', async () => {
  const p = engineRig({ a: held('a'), b: held('b'), c: held('c'), d: held('d', { deps: ['a', 'b'] }) });
  const run = p.start([], { concurrency: 2 });
  const [a, b] = [await p.held('a'), await p.held('b')];
  expect(phasesOf(run.record)).toEqual({ a: 'running', b: 'running', c: 'pending', d: 'pending' });
  a.exit();
  (await p.held('c')).exit();
  await until(() => run.task('c').phase === 'succeeded');
  expect(run.task('d').phase).toBe('pending');
  b.exit();
  (await p.held('d')).exit();
  expect((await run.ended).phase).toBe('succeeded');
});

it('starts the task with the longest way to the end first, by the last durations', async () => {
  const cached = (deps = []) => ({ src: ['in'], cmds: ['true'], deps });
  const p = engineRig({ quick: cached(), slow: cached(), first: cached(), second: cached(['first']) });
  const orderOfRun = async () => {
    p.scripted.events.length = 0;
    await p.run([], { concurrency: 1, force: true });
    return p.trace(/open/).replaceAll('open ', '');
  };
  expect(await orderOfRun()).toBe('first, quick, slow, second');
  const tasks = Object.entries({ quick: 10, slow: 900, first: 300, second: 400 }).map(([name, durationMs]) => ({
    name,
    durationMs,
    phase: 'succeeded',
    endedAt: Date.now() + 1,
  }));
  p.engine.runs.attempts.note({ id: 'earlier', phase: 'succeeded', startedAt: 0, tasks });
  expect(await orderOfRun()).toBe('slow, first, second, quick');
});

it('lets no waiting task slip into the turn of one that has failed', async () => {
  const p = engineRig({ a: held('a'), b: held('b'), c: held('c') });
  const run = p.start([], { concurrency: 2 });
  await p.held('b');
  (await p.held('a')).exit(1);
  expect(phasesOf(await run.ended)).toEqual({ a: 'failed', b: 'aborted', c: 'canceled' });
  expect(p.trace(/open/)).toBe('open a, open b');
});

it('goes on with unrelated tasks under --keep-going, and says what blocked the rest', async () => {
  const p = engineRig({ a: { cmds: ['false'] }, b: held('b'), c: held('c', { deps: ['a'] }) });
  const run = p.start([], { keepGoing: true });
  await until(() => run.task('c').error === 'a did not succeed');
  (await p.held('b')).exit();
  expect(await run.ended).toMatchObject({ phase: 'failed', tasks: [{ exitCode: 1 }, { phase: 'succeeded' }, {}] });
});

it('kills a task that ignores SIGTERM after the grace period, and keeps its last words', async () => {
  const p = engineRig({ a: held('a') });
  const run = p.start(['a']);
  const a = await p.held('a');
  a.ignoreTerm();
  const canceled = run.cancel();
  await advance(4999);
  a.print('last words');
  expect(p.trace(/SIG/)).toBe('SIGTERM a');
  await advance(1);
  await canceled;
  const { data } = await p.engine.runs.readLog({ log: run.task('a').log, offset: 0, limit: 99, wait: false });
  expect([p.trace(/SIG|release/), run.record.phase, atob(data)]).toEqual([
    'SIGTERM a, SIGKILL a, release a',
    'aborted',
    'last words',
  ]);
});

it('cuts the grace period short when forced', async () => {
  const p = engineRig({ a: held('a') });
  const run = p.start(['a']);
  (await p.held('a')).ignoreTerm();
  void run.cancel();
  await until(() => p.trace(/SIGTERM/));
  expect(await run.cancel(true)).toEqual([run.id]);
});

it("counts a timeout from the task's start, not from its wait for a turn", async () => {
  const p = engineRig({ a: held('a'), b: held('b', { timeout: '10s' }) });
  const run = p.start([], { concurrency: 1 });
  const a = await p.held('a');
  await advance(60_000);
  a.exit();
  await p.held('b');
  await advance(9999);
  expect(run.task('b').phase).toBe('running');
  await advance(1);
  expect((await run.ended).tasks[1]).toMatchObject({ phase: 'timed-out', error: 'it timed out after 10s' });
});

it('keeps a failed container until its time is up, or until the task runs again', async () => {
  const p = engineRig({ a: { image: 'x', cmds: ['false'] } });
  await p.start(['a'], { keepFailed: true }).ended;
  await p.start(['a'], { keepFailed: true }).ended;
  await advance(599_999);
  expect([p.trace(/open|release/), p.engine.isBusy]).toEqual(['open a, release a, open a', true]);
  await advance(1);
  expect([p.trace(/release/), p.engine.isBusy]).toEqual(['release a, release a', false]);
});
