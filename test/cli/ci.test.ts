import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { defuser } from '../../daemon/cli/github-actions';
import { phasesOf, project } from '../rigs/project';

const passingOn = (attempt: number, failure = 'exit 3') =>
  `echo x >> count; n=$(wc -l < count); echo "try" $n; [ $n -ge ${attempt} ] || ${failure}`;

describe('a group', () => {
  it('hands --force, arguments and -i to its members, and not to their deps', async () => {
    const task = (more = {}) => ({ src: ['in'], pure: true, cmds: ['echo got'], ...more });
    const tasks = {
      dep: task(),
      'a:t': task({ deps: ['dep'] }),
      'b:t': task({ args: false }),
      inner: { deps: ['*:t'] },
      outer: { deps: ['inner'] },
      ask: { cmds: ['cat'] },
      asking: { deps: ['ask'] },
    };
    const p = project({ 'swage.yaml': { tasks }, in: '' });
    await p.swage(['outer']);
    const forced = phasesOf(await p.json(['outer', '--force']));
    expect(forced).toMatchObject({ dep: 'cached', 'a:t': 'succeeded', 'b:t': 'succeeded' });
    expect((await p.swage(['outer', '--', 'x'])).stdout).toMatch(/^a:t +\| got x\n$/);
    expect((await p.swage(['logs', '*:t'])).stdout).toBe('a:t | got x\nb:t | got\n');
    expect((await p.swage(['asking', '-i'], { input: 'typed\n' })).stdout).toBe('typed\n');
    expect((await p.swage(['shell', '*:t'])).stderr).toContain('matches a:t, b:t. Name one');
  });
});

it("a matrix's tasks run side by side, and each has its own result", async () => {
  const meet = 'touch at$N; until [ -e at1 ] && [ -e at2 ]; do sleep 0.05; done; echo $N > out$N';
  const t = { matrix: { N: [1, 2] }, src: ['in'], generates: ['out$N'], timeout: '20s', cmds: [meet] };
  const p = project({ 'swage.yaml': { tasks: { t } }, in: '' });
  expect((await p.json(['t'])).phase).toBe('succeeded');
  p.remove('out2');
  expect(phasesOf(await p.json(['t']))).toEqual({ 't:1': 'cached', 't:2': 'cached', t: 'cached' });
  expect([p.read('out1'), p.read('out2')]).toEqual(['1\n', '2\n']);
});

describe('retries', () => {
  it('keep each log, and mark a late pass as flaky', async () => {
    const p = project({ 'swage.yaml': { tasks: { t: { retries: 5, src: ['in'], cmds: [passingOn(3)] } } }, in: '' });
    const { code, stdout, stderr } = await p.swage(['t']);
    expect([code, stdout]).toEqual([0, 't | try 1\nt | try 2\nt | try 3\n']);
    expect(stderr).toMatch(/attempt 2 failed[\s\S]*flaky: passed on attempt 3[\s\S]*1 succeeded \(1 flaky\)/);
    const [task] = (await p.json(['runs'])).runs[0].tasks;
    expect(task).toMatchObject({ flaky: true, failedAttempts: [{ exitCode: 3 }, { exitCode: 3 }] });
    expect((await p.json(['ls'])).tasks[0].status.text).toBe('up to date · flaky');
    expect((await p.swage(['logs', 't'])).stdout).toMatch(
      /^try 1\n── attempt 1 failed.*\ntry 2\n── attempt 2 failed.*\ntry 3\n── attempt 3 succeeded, so it is flaky ──\n$/,
    );
  });

  it('run out, and give each attempt its own timeout', async () => {
    const tasks = {
      bad: { retries: 1, cmds: ['exit 2'] },
      slow: { retries: 2, timeout: '1s', cmds: [passingOn(2, 'sleep 60')] },
    };
    const run = await project({ 'swage.yaml': { tasks } }).json(['--all', '--keep-going']);
    expect(run.tasks).toMatchObject([
      { phase: 'failed', exitCode: 2, failedAttempts: [{ phase: 'failed' }] },
      { phase: 'succeeded', flaky: true, failedAttempts: [{ phase: 'timed-out' }] },
    ]);
    expect(run.tasks[0].flaky).toBeUndefined();
  });
});

describe('on GitHub Actions', () => {
  it("logs fold, a summary is written, and a task's text stays text", async () => {
    const tasks = {
      '::notice::ok': { cmds: ["printf 'a\\r::endgroup::\\n##[error]b\\n'"] },
      '<b>bad</b>': {
        deps: ['::notice::ok'],
        secrets: [{ from: 'env:TOKEN', env: 'TOKEN' }],
        cmds: ['echo hunter2hunter2 "##[warning]"; false'],
      },
    };
    const p = project({ 'swage.yaml': { tasks } });
    const env = { GITHUB_ACTIONS: 'true', GITHUB_STEP_SUMMARY: path.join(p.dir, 'page'), TOKEN: 'hunter2hunter2' };
    const { stdout, stderr } = await p.swage(['--all'], { env });
    const later = [await p.swage(['logs'], { env }), await p.swage(['ls'], { env })].map(({ output }) => output);
    const commands = [stdout, stderr, ...later].join('\n').match(/^\s*::.*|##\[/gm);
    expect(commands).toEqual([expect.stringMatching(/^::group::: :notice::ok: succeeded in/), '::endgroup::']);
    expect(stdout).toMatch(/::endgroup::\n<b>bad<\/b> +\| /);
    expect(p.read('page')).toMatch(/<tr><td><code>&#60;b&#62;bad&#60;\/b&#62;<\/code><\/td><td>✗ failed/);
    expect(stdout + stderr + p.read('page')).not.toContain('hunter2');
  });

  it('a mark is defused across chunks', () => {
    const pieces = ['x\n ', ':', ':a #', '#', '[b std::é'].map((piece) => Buffer.from(piece));
    expect(Buffer.concat(pieces.map(defuser())).toString()).toBe('x\n : :a ## [b std::é');
  });
});
