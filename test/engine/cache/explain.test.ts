import { expect, it } from 'vitest';
import { COPY, engineRig } from '../../rigs/engine';

const TASKS = { a: COPY, b: { deps: ['a'], src: ['out'], generates: ['final'], cmds: ['cp out final'] } };

it('foretells what a run does, with the same reason', async () => {
  const p = engineRig(TASKS);
  const steps: [() => void, string, string][] = [
    [() => {}, 'run', 'it has not run here before'],
    [() => {}, 'skip', 'up to date'],
    [() => p.write('in', 'two'), 'run', 'in changed'],
    [() => p.write('in', 'one'), 'restore', 'in changed'],
    [() => p.define({ ...TASKS, a: { ...COPY, cmds: ['cat in > out'] } }), 'run', 'its commands or arguments changed'],
  ];
  for (const [change, action, reason] of steps) {
    change();
    expect(await p.explain(['b'])).toMatchObject([{ action, reason }, { action }]);
    const phase = action === 'run' ? 'succeeded' : 'cached';
    expect((await p.run(['b'])).tasks).toMatchObject([{ phase, reason: expect.stringContaining(reason) }, { phase }]);
  }
});
