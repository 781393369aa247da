// What the cache does across processes and through the command line. Its policy is tested in test/engine.
import { expect, it } from 'vitest';
import { gate, isAlive, until } from '../rigs/project';
import { COPY, cached } from './rig';

it.each(['SIGINT', 'SIGKILL'] as const)('stops the task and stores nothing after %s', async (signal) => {
  const { hold, reached, release } = gate();
  const p = cached({ a: { ...COPY, cmds: ['cp in out', hold] } });
  const run = p.start(['a']);
  const pid = await reached();
  run.child.kill(signal);
  await until(() => !isAlive(pid));
  release();
  expect(await p.ran(['a'])).toEqual(['a']);
});

it('lets a second process wait for the first, and use its result', async () => {
  const { hold, reached, release } = gate();
  const p = cached({ a: { ...COPY, cmds: ['echo ran >> trace; cp in out', hold] } });
  const first = p.start(['a']);
  await reached();
  const second = p.start(['a', '--no-daemon']);
  await second.waitFor(/waiting/);
  release();
  expect([(await first.done).code, (await second.done).code, p.read('trace')]).toEqual([0, 0, 'ran\n']);
});

it('explain records and restores nothing', async () => {
  const p = cached({ a: COPY, b: { deps: ['a'], src: ['out'], generates: ['final'], cmds: ['cp out final'] } });
  await p.run(['b']);
  const records = async () => [await p.json(['runs']), await p.json(['cache', 'ls'])];
  const before = await records();
  p.remove('out');
  expect((await p.swage(['b', '--dry-run'])).stdout).toMatch(/^a +will be restored +output out was removed\nb +cached/);
  p.write('in', 'two');
  for (const args of [
    ['explain', 'b'],
    ['b', '--dry-run'],
  ])
    expect((await p.swage(args)).stdout).toMatch(/^a +will run +in changed\nb +will run +its dep a will run/);
  expect([p.exists('out'), await records()]).toEqual([false, before]);
});

it('prints the log of a cached task on request', async () => {
  const p = cached({ a: { ...COPY, cmds: ['echo a warning; cp in out'] } });
  await p.run(['a']);
  expect([(await p.swage(['a'])).stdout, (await p.swage(['a', '--replay', 'all'])).stdout]).toEqual([
    '',
    'a | a warning\n',
  ]);
});

it('says what a clean is waiting for', async () => {
  const { hold, reached, release } = gate();
  const p = cached({ a: { ...COPY, cmds: ['cp in out', hold] } });
  const run = p.start(['a']);
  await reached();
  const clean = p.start(['clean']);
  await clean.waitFor(/a: waiting/);
  release();
  expect([(await run.done).code, (await clean.done).code, p.exists('out')]).toEqual([0, 0, false]);
});
