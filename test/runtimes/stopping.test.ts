import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { describeEverywhere } from '../rigs/contract';
import { freePort, isAlive, isListening, phasesOf, project, until } from '../rigs/project';

describeEverywhere('stopping a task', (on) => {
  function holding(script: (hold: string) => string, fields = {}) {
    const held = on.gate();
    const a = { ...on.where, ...held.fields, cmds: [`echo $$ > pid; ${script(held.hold)}`], ...fields };
    const p = on.project({ 'swage.yaml': { tasks: { a } } });
    async function ended() {
      if (on.where.image) return !(await p.leftovers()).length;
      return !p.exists('pid') || !isAlive(Number(p.read('pid')));
    }
    return { p, held, ended };
  }

  it.each([[[]], [['--no-daemon']]])('is gentle on Ctrl-C, and leaves nothing, with %j', async (flags) => {
    const { p, held, ended } = holding((hold) => `trap 'echo tidied; exit 0' TERM INT; ${hold}`);
    const run = p.start(['a', ...flags]);
    await held.reached();
    expect(await ended()).toBe(false);
    run.child.kill('SIGINT');
    expect(await run.done).toMatchObject({ code: 130, stdout: expect.stringContaining('tidied') });
    expect(await ended()).toBe(true);
    expect(phasesOf((await p.json(['runs'])).runs[0])).toEqual({ a: 'aborted' });
  });

  it('is forced when the task ignores signals', async () => {
    const { p, held, ended } = holding((hold) => `trap '' TERM INT HUP; ${hold}`);
    p.write(path.join(p.home, 'settings.yaml'), { stopGrace: '300ms' });
    const run = p.start(['a']);
    await held.reached();
    run.child.kill('SIGINT');
    expect((await run.done).code).toBe(130);
    expect(await ended()).toBe(true);
  });

  // A runtime is told to stop, and not why, so the host alone is tried with every cause.
  const isHost = on.kind === 'host';

  it.each([['its timeout', { timeout: '1s' }, []], ...(isHost ? [['--timeout', {}, ['--timeout', '1s']]] : [])])(
    'happens at %s',
    async (_, fields, flags) => {
      const { p, ended } = holding((hold) => hold, fields);
      const { code, stdout } = await p.swage(['a', '--json', ...flags]);
      expect([code, phasesOf(JSON.parse(stdout))]).toEqual([1, { a: 'timed-out' }]);
      expect(await ended()).toBe(true);
    },
  );

  if (!isHost) return;

  it('happens when its foreground client is killed', async () => {
    const { p, held, ended } = holding((hold) => hold);
    const run = p.start(['a']);
    await held.reached();
    run.child.kill('SIGKILL');
    await until(ended);
  });
});

describe('the processes of a host task', () => {
  it('end on Ctrl-C down to a grandchild, which frees its port', async () => {
    const port = await freePort();
    const p = project({
      'swage.yaml': { tasks: { a: { cmds: ['(node server.cjs; true) & wait'] } } },
      'server.cjs': `require('net').createServer().listen(${port}, '127.0.0.1', () => console.log('listening'));`,
    });
    const run = p.start(['a']);
    await run.waitFor('| listening');
    run.child.kill('SIGINT');
    await run.done;
    expect(await isListening(port)).toBe(false);
  });

  it.each([0, 1])('do not outlive a task that exits with %i', async (code) => {
    const p = project({ 'swage.yaml': { tasks: { a: { cmds: [`sleep 300 & echo $! > pid; exit ${code}`] } } } });
    expect((await p.swage(['a'])).code).toBe(code);
    await until(() => !isAlive(Number(p.read('pid'))));
  });
});
