import { expect, it } from 'vitest';
import { engineRig, until } from '../rigs/engine';

const FILES = { 'src/x': '1', 'b.in': '-' };

function watching(tasks: object, files: object, root = {}) {
  const p = engineRig(tasks, files, { root });
  const watch = p.start([], { watch: true });
  /** Waits for that many rounds to have ended, and gives the tasks that have run. */
  async function idle(rounds: number): Promise<string> {
    await until(() => [...p.engine.runs.all()].length >= rounds && p.engine.watches[0].state === 'idle');
    return p.trace(/open/).replaceAll('open ', '');
  }
  return { ...p, watch, idle };
}

it('does not take the folder that a task makes for its output for an edit', async () => {
  const a = {
    src: ['src', '!src/made/out'],
    generates: ['src/made/out'],
    cmds: ['mkdir -p src/made; cp src/x src/made/out'],
  };
  const p = watching({ a }, FILES);
  await p.idle(1);
  expect(await p.explain(['a'])).toMatchObject([{ willRun: false }]);
  p.write('src/x', '2');
  expect([await p.idle(2), p.read('src/made/out')]).toEqual(['a, a', '2']);
});

it('restarts a task that is still running, and leaves a continuous one alone', async () => {
  const p = watching(
    { serve: { src: ['src'], cmds: ['hold serve'] }, own: { src: ['src'], continuous: true, cmds: ['hold own'] } },
    FILES,
  );
  await Promise.all([p.held('serve'), p.held('own')]);
  p.write('src/x', '2');
  await p.held('serve');
  expect([p.trace(/serve/), p.trace(/own/)]).toEqual([
    'open serve, SIGTERM serve, release serve, open serve',
    'open own',
  ]);
  await p.watch.cancel();
  expect([p.trace(/release/).split(', ').length, p.engine.isBusy]).toEqual([3, false]);
});

it('lets an unaffected task of an earlier round finish, and its dependent wait for it', async () => {
  const p = watching(
    { slow: { src: ['b.in'], cmds: ['hold slow'] }, a: { deps: ['slow'], src: ['src'], cmds: ['true'] } },
    FILES,
  );
  const slow = await p.held('slow');
  p.define({ slow: { src: ['b.in'], cmds: ['hold slow'] }, a: { deps: ['slow'], src: ['src'], cmds: ['touch new'] } });
  await until(() => [...p.engine.runs.all()].length === 2);
  slow.exit();
  expect([await p.idle(2), p.exists('new')]).toEqual(['slow, a', true]);
});

it('does not retry a failed task until its own sources change', async () => {
  const tasks = { bad: { src: ['bad.in'], cmds: ['grep -q ok bad.in'] }, good: { src: ['src'], cmds: ['true'] } };
  const p = watching(tasks, { ...FILES, 'bad.in': '' });
  await p.idle(1);
  p.write('src/x', '2');
  expect((await p.idle(2)).match(/bad/g)).toHaveLength(1);
  p.write('bad.in', 'ok');
  expect((await p.idle(3)).match(/bad/g)).toHaveLength(2);
});

it('runs all readers of a source that tasks rewrite for an edit, and none for the rewriting', async () => {
  const rewriting = (mark: string) => ({ src: ['src'], generates: ['src'], cmds: [`printf ${mark} >> src/x`] });
  const p = watching({ check: { src: ['src'], cmds: ['false'] }, a: rewriting('a'), b: rewriting('b') }, FILES);
  await p.idle(1);
  p.write('src/x', '2');
  await p.idle(2);
  await p.watch.cancel();
  expect([p.trace(/open check/), p.read('src/x')]).toEqual([
    'open check, open check',
    expect.stringMatching(/^2(ab|ba)$/),
  ]);
});

it('restarts a service only when it has changed, and stops one that leaves the build file', async () => {
  const services = { web: { image: 'web', src: ['web.conf'] } };
  const p = watching(
    { a: { needs: ['web'], src: ['src'], cmds: ['true'] } },
    { ...FILES, 'web.conf': '1' },
    { services },
  );
  await p.idle(1);
  p.write('src/x', '2');
  await p.idle(2);
  expect(p.trace(/create|remove/)).toBe('create web for run');
  p.write('web.conf', '2');
  await p.idle(3);
  expect(p.trace(/create|remove/)).toBe('create web for run, remove web, create web for run');
  p.define({ a: { src: ['src'], cmds: ['true'] } }, {});
  await p.idle(4);
  expect(p.containers.size).toBe(0);
});
