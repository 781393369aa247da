import { describe, expect, it, onTestFinished } from 'vitest';
import { gate, isAlive, project } from '../rigs/project';
import { IS_LINUX, spawnerOf, statusOf } from './rig';

describe.runIf(IS_LINUX)('kill -9', () => {
  it.each([
    ['the CLI', 'aborted'],
    ['the CLI without a daemon', 'unknown'],
    ['the daemon', 'unknown'],
    ['the spawner', 'unknown'],
    ['the daemon and the spawner', 'unknown'],
  ])('of %s ends what ignores SIGTERM before the task runs again, and records it as %s', async (victim, phase) => {
    const held = gate();
    const p = project({
      'swage.yaml': { tasks: { a: { cmds: ['sh task.sh'] } } },
      'grandchild.sh': held.hold,
      'task.sh': `if [ -e pid ]; then grep -s '^State:.[^Z]' /proc/$(cat pid)/status > overlap; exit 0; fi
        trap '' TERM; sh grandchild.sh & wait`,
    });
    // Longer than the test may take, so that it fails if a killed process's tasks are given their usual grace.
    p.write(`${p.home}/settings.yaml`, { stopGrace: '10m' });
    const run = p.start(victim.includes('without') ? ['a', '--no-daemon'] : ['a']);
    const grandchild = await held.reached();
    p.write('pid', String(grandchild));
    if (victim.includes('CLI')) run.child.kill('SIGKILL');
    else {
      const { pid } = await statusOf(p);
      const victims = [
        ...(victim.includes('daemon') ? [pid] : []),
        ...(victim.includes('spawner') ? [spawnerOf(pid)] : []),
      ];
      for (const signal of ['SIGSTOP', 'SIGKILL']) for (const each of victims) process.kill(each, signal);
    }
    expect((await run.done).code).not.toBe(0);

    expect((await p.swage(['a', '--no-daemon'])).code).toBe(0);
    expect([p.read('overlap'), isAlive(grandchild)]).toEqual(['', false]);
    expect((await p.json(['runs', '--no-daemon'])).runs[1].tasks).toMatchObject([{ phase }]);
  });
});

describe.runIf(IS_LINUX)('a stopped daemon', () => {
  function freeze(pid: number): void {
    process.kill(pid, 'SIGSTOP');
    onTestFinished(() => void (isAlive(pid) && process.kill(pid, 'SIGCONT')));
  }

  it('is woken by the next command, with its spawner, and by a run that waits for it', async () => {
    const held = gate();
    const p = project({ 'swage.yaml': { tasks: { a: { cmds: [held.hold] } } } });
    await p.swage(['ls']);
    const { pid } = await statusOf(p);
    freeze(spawnerOf(pid));
    freeze(pid);
    const run = p.start(['a']);
    await held.reached();
    freeze(pid);
    held.release();
    expect((await run.done).code).toBe(0);
    expect((await statusOf(p)).pid).toBe(pid);
  });
});
