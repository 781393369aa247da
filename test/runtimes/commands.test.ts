import { expect, it } from 'vitest';
import { describeEverywhere } from '../rigs/contract';

describeEverywhere('commands', ({ kind, where, project, gate }) => {
  const task = (fields: object, files = {}) =>
    project({ 'swage.yaml': { tasks: { a: { ...where, ...fields } } }, ...files });
  const linesOf = (stdout: string) =>
    stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => line.replace(/^a +\| /, ''));

  it('each get a new shell in the task directory or their path, and a script runs without -e', async () => {
    const cmds = ['cd sub; export X=1', 'pwd; echo "[$X]"', { cmd: 'pwd', path: 'sub' }, 'false\necho on'];
    const p = task({ src: ['sub'], cmds }, { 'sub/file': '' });
    const { code, stdout } = await p.swage(['a']);
    expect([code, linesOf(stdout)]).toEqual([
      0,
      [p.dir, '[]', 'swage: in folder sub', `${p.dir}/sub`, 'swage: in folder .', 'on'],
    ]);
  });

  it.each([
    ['exits with an error', 'exit 3'],
    ['is killed by a signal', 'kill -9 $$'],
  ])('stop at one that %s, on every run', async (_, command) => {
    const p = task({ src: ['in'], cmds: ['echo first', command, 'echo next'] }, { in: '' });
    for (let round = 0; round < 2; round++) {
      const { code, stdout, stderr } = await p.swage(['a']);
      expect([code, linesOf(stdout)]).toEqual([1, ['first']]);
      expect(stderr).not.toMatch(/memory/i);
    }
  });

  it('get declared variables only, their text as written, and standard input at its end', async () => {
    const cmds = [`echo "$A [$AB] [$a] $Z [$OTHER]" '$A'`, 'ls -d /', 'read x || echo ended'];
    const { stdout } = await task({ envs: { A: 'root', P: 'p', Z: 0 }, cmds }).swage(['a'], { env: { OTHER: 'leak' } });
    expect(linesOf(stdout)).toEqual(['root [] [] 0 [] $A', '/', 'ended']);
  });

  it('stream their output while they run, and keep a character that comes in two writes', async () => {
    const held = gate();
    const cmds = [`echo early; printf '\\342\\202'; ${held.hold}; printf '\\254 no newline'`];
    const run = task({ cmds, ...held.fields }).start(['a']);
    await run.waitFor('| early');
    await held.reached();
    await held.release();
    expect(linesOf((await run.done).stdout)).toContain('€ no newline');
  });

  it('lose and add nothing in a long output', async () => {
    const print = `seq 50000 | sed 's/$/ €€€/'`;
    // From the background of an earlier command, and later than the two seconds after which Docker closes its output.
    const late = [
      `(sleep ${kind === 'docker' ? 2.3 : 0.3}; ${print}; touch printed) &`,
      'until [ -e printed ]; do sleep 0.05; done',
    ];
    const { stdout } = await task({ cmds: kind === 'cluster' ? [print] : late }).swage(['a']);
    const lines = linesOf(stdout);
    expect([lines.length, lines.find((line, index) => line !== `${index + 1} €€€`)]).toEqual([50_000, undefined]);
  });
});
