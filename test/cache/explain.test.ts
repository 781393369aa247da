import { expect, it } from 'vitest';
import { COPY, cached } from './rig';

const TASKS = { a: COPY, b: { deps: ['a'], src: ['out'], generates: ['final'], cmds: ['cp out final'] } };

it('foretells what a run does, with the same reason', async () => {
  const p = cached(TASKS);
  const steps: [() => void, string, string][] = [
    [() => {}, 'run', 'it has not run here before'],
    [() => {}, 'skip', 'up to date'],
    [() => p.write('in', 'two'), 'run', 'in changed'],
    [() => p.write('in', 'one'), 'restore', 'in changed'],
    [() => p.define({ ...TASKS, a: { ...COPY, cmds: ['cat in > out'] } }), 'run', 'its commands or arguments changed'],
  ];
  for (const [change, action, reason] of steps) {
    change();
    expect((await p.json(['explain', 'b'])).tasks).toMatchObject([{ action, reason }, { action }]);
    const phase = action === 'run' ? 'succeeded' : 'cached';
    expect((await p.run(['b'])).tasks).toMatchObject([{ phase, reason: expect.stringContaining(reason) }, { phase }]);
  }
});

it('records and restores nothing', async () => {
  const p = cached(TASKS);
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
