import fs from 'node:fs';
import { expect, it } from 'vitest';
import { advanceUntil, COPY, engineRig, filesIn, until } from '../rigs/engine';
import { tempFolder } from '../rigs/files';

const HELD = { ...COPY, cmds: ['hold a', 'cp in out'] };

/** Two runs of `a`, of which the second has joined the first. */
async function joined(p: ReturnType<typeof engineRig>, firstOptions = {}, secondOptions = {}) {
  const first = p.start(['a'], firstOptions);
  const a = await p.held('a');
  const second = p.start(['a'], secondOptions);
  await until(() => second.task('a').phase === 'running');
  return { first, second, a };
}

function withSharedCache(tasks: object) {
  const folder = tempFolder();
  const root = { caches: { default: { backend: { type: 'local', path: folder } } } };
  return { ...engineRig(tasks, {}, { root }), uploads: () => filesIn(folder).length };
}

it('executes equal work once, and stops it only when the last run leaves', async () => {
  const p = engineRig({ a: HELD });
  const { first, second } = await joined(p);
  await first.cancel();
  expect([first.record.phase, p.trace(/open|SIG/)]).toEqual(['aborted', 'open a']);
  await second.cancel();
  expect(p.trace(/open|SIG/)).toBe('open a, SIGTERM a');
});

it.each([
  ['is canceled', {}, true],
  ['may not upload', { cacheReadOnly: true }, false],
])('stores and uploads the result if the run that started it %s', async (_, options, cancels) => {
  const p = withSharedCache({ dep: { src: ['in'], cmds: ['true'] }, a: { ...HELD, deps: ['dep'] } });
  await p.run(['dep'], { cacheReadOnly: true });
  const { first, second, a } = await joined(p, options);
  if (cancels) await first.cancel();
  a.exit();
  expect([(await second.ended).phase, p.uploads(), await p.ran(['a'])]).toEqual(['succeeded', 1, []]);
});

it('gives notes and services to every run, and keeps a failure for any that asks', async () => {
  const p = engineRig(
    { a: { ...HELD, image: 'x', needs: ['db'] }, seeImages: { image: 'x', needs: ['db'], cmds: ['true'] } },
    {},
    { root: { services: { db: { image: 'db' } } } },
  );
  await p.run(['seeImages']);
  const { first, second, a } = await joined(p, {}, { keepFailed: true });
  expect(second.record.services).toMatchObject([{ name: 'db', phase: 'ready' }]);
  a.exit(1);
  await advanceUntil(second.ended);
  for (const run of [first, second])
    expect((await run.ended).tasks).toMatchObject([{ notes: [expect.stringContaining('its container is kept')] }]);
});

it("keeps a shared log for as long as the later run's record", async () => {
  const p = engineRig({ a: HELD });
  const { first, second, a } = await joined(p);
  a.print('said');
  a.exit();
  await Promise.all([first.ended, second.ended]);
  await p.engine.runs.prune({ runs: 1, bytes: 1e9 });
  const read = () => p.engine.runs.readLog({ log: second.task('a').log, offset: 0, limit: 9, wait: false });
  expect(atob((await read()).data)).toBe('said');
  await p.run(['a']);
  await p.engine.runs.prune({ runs: 1, bytes: 1e9 });
  expect([...p.engine.runs.all()]).toHaveLength(1);
});

it("fetches a service's secret for the run that remains", async () => {
  const provider = { command: ['sh', '-c', 'touch asked; until [ -e go ]; do sleep 0.01; done; echo long-secret'] };
  const services = { db: { image: 'db', secrets: [{ from: 'slow:x', env: 'X' }] } };
  const task = { needs: ['db'], cmds: ['true'] };
  const p = engineRig({ a: task, b: task }, {}, { root: { services, secretProviders: { slow: provider } } });
  const first = p.start(['a']);
  await until(() => p.exists('asked'));
  const second = p.start(['b']);
  await until(() => second.record.services.length);
  await first.cancel();
  fs.writeFileSync(p.at('go'), '');
  expect((await second.ended).phase).toBe('succeeded');
});

it.each([
  ['another DOCKER_HOST', { env: { DOCKER_HOST: 'tcp://other' } }],
  ['another DOCKER_CONTEXT', { env: { DOCKER_CONTEXT: 'other' } }],
  ['--force', { force: true }],
])('shares nothing with a run that has %s', async (_, options) => {
  const p = engineRig({ a: { ...HELD, image: 'x' } });
  p.start(['a']);
  await p.held('a');
  const second = p.start(['a'], options);
  await until(() => second.task('a').activity === 'waiting for its earlier run');
});

it('shares nothing between two kubeconfigs that have a context of one name', async () => {
  const root = { environments: { default: { kubernetes: { context: 'dev' } } } };
  const p = engineRig({ a: { ...HELD, image: 'x' } }, {}, { root });
  p.start(['a'], { env: { KUBECONFIG: '/one' } });
  await p.held('a');
  const second = p.start(['a'], { env: { KUBECONFIG: '/two' } });
  await until(() => second.task('a').activity === 'waiting for its earlier run');
});

it("does not take one engine's image for another's, and asks no engine for a task that is cached", async () => {
  const p = engineRig(
    { a: { ...COPY, image: 'x', needs: ['db'] } },
    {},
    { root: { services: { db: { image: 'db' } } } },
  );
  const on = (DOCKER_HOST: string) => p.ran(['a'], { env: { DOCKER_HOST } });
  expect([await on('one'), await on('two')]).toEqual([['a'], ['a']]);
  p.events.length = 0;
  p.remove('out');
  expect([await on('one'), await on('two'), p.read('out'), p.events]).toEqual([[], [], 'one', []]);
});
