import fs from 'node:fs';
import { describe, expect, it } from 'vitest';
import { summarise } from '../../../schema/status';
import { advance, advanceUntil, COPY, engineRig, phasesOf, until } from '../../rigs/engine';

/** Fails while `in` says so. */
const BUILD = { ...COPY, cmds: ['! grep -q bad in', 'cp in out'] };
const TEST = { deps: ['build'], src: ['spec'], cmds: ['true'] };

describe("a task's status", () => {
  it('stays good from its success to the end of the run', async () => {
    const rig = engineRig({ build: BUILD, test: TEST, slow: { deps: ['test'], cmds: ['hold slow'] } }, { spec: '' });
    const board = rig.board();
    await board.says({ build: 'not run yet', test: 'not run yet', slow: 'not run yet' });
    const run = rig.start(['slow']);
    const slow = await rig.held('slow');
    await board.says({ build: /^up to date · /, test: /^up to date/, slow: 'running' });
    slow.exit();
    await run.ended;
    await board.says({ test: /^up to date/, slow: /^succeeded in/ });
    expect(board.history.filter(({ state }) => state === 'stale')).toEqual([]);
  });

  it('tells of a failure, what it blocked, and its undoing', async () => {
    const tasks = { wait: { cmds: ['hold wait'] }, build: BUILD, test: TEST, ci: { deps: ['wait', 'test'] } };
    const rig = engineRig(tasks, { spec: '' });
    const board = rig.board();
    await rig.run(['test']);
    rig.write('in', 'bad');
    await board.says({ build: 'stale: in changed', test: 'stale: its dep build will run' });
    await rig.start(['ci']).ended;
    await board.says({ build: /^failed in/, test: 'blocked by build', ci: 'blocked by build' });
    expect(summarise(['build', 'test'].map((name) => board.statuses.get(name))).text).toBe('1 failed, 1 blocked');
    rig.write('in', 'one');
    await board.says({ build: 'up to date', test: 'up to date', ci: /^stale|^not run yet|^stopped/ });
  });

  it('follows outputs, moved folders and a clean', async () => {
    const make = { src: ['src/**/*.ts'], generates: ['dist'], cmds: ['mkdir -p dist/deep', 'echo x > dist/deep/a'] };
    const rig = engineRig(
      { make, uncached: { generates: ['log'], cmds: ['date > log'] }, all: { deps: ['make', 'uncached'] } },
      { 'src/a/a.ts': '' },
    );
    const board = rig.board();
    await rig.run(['all']);
    await board.says({ make: 'up to date', uncached: 'succeeded' });
    for (const [change, reason] of [
      [() => rig.write('dist/deep/a', 'edited'), 'output dist/deep/a changed'],
      [() => rig.remove('dist'), 'output dist was removed'],
      [() => rig.write('src/new/er/b.ts', ''), 'src/new/er/b.ts was added'],
      [() => fs.renameSync(rig.at('src/new'), rig.at('src/moved')), 'src/moved/er/b.ts was added'],
      [() => rig.write('src/moved/er/b.ts', 'edited'), 'src/moved/er/b.ts changed'],
    ] as const) {
      change();
      await board.says({ make: reason });
      await rig.run(['make']);
      await board.says({ make: 'up to date' });
    }
    expect((await rig.clean(['all'])).removed).toEqual(['dist', 'log']);
    await board.says({ make: 'stale: it was cleaned', uncached: 'stale: it was cleaned', all: 'stale' });
  });

  it('follows what a link leads to', async () => {
    const rig = engineRig({ make: { ...COPY, src: ['src'] } }, { 'src/a': '', 'elsewhere/b': '' });
    fs.symlinkSync('../elsewhere', rig.at('src/link'));
    await rig.run(['make']);
    const board = rig.board();
    await board.says({ make: 'up to date' });
    rig.write('elsewhere/c', '');
    await board.says({ make: 'elsewhere/c was added' });
  });

  it('outlives its run in the history, which drops old rounds before other runs', async () => {
    const rig = engineRig({ fails: { cmds: ['false'] }, once: { cmds: ['true'] }, copy: COPY });
    await rig.start(['fails']).ended;
    const { id } = await rig.run(['once']);
    const watch = rig.start(['copy'], { watch: true });
    for (let round = 0; round < 8; round++) {
      rig.write('in', `${round}`);
      await until(() => rig.exists('out') && rig.read('out') === `${round}` && !rig.engine.runs.active.length);
    }
    await watch.cancel();
    await rig.engine.runs.prune({ runs: 6, bytes: Infinity });
    expect(rig.engine.runs.history.ids().at(-1)).toBe(id);
    const next = engineRig({ fails: { cmds: ['false'] }, once: { cmds: ['true'] } }, {}, rig);
    await next.board().says({ fails: /^failed/, once: /^succeeded/ });
  });

  it('shows the runs of another process', async () => {
    const tasks = { a: { cmds: ['hold a'] } };
    const rig = engineRig(tasks);
    const other = engineRig(tasks, {}, rig);
    const board = rig.board();
    await board.says({ a: 'not run yet' });
    const run = other.start(['a']);
    const held = await other.held('a');
    await advance(500);
    await board.says({ a: 'running' });
    held.exit(1);
    await run.ended;
    await advance(500);
    await board.says({ a: /^failed/ });
  });

  it('says that it cannot run while the build files are broken, or a dep lacks a variable', async () => {
    const rig = engineRig({ group: { deps: ['lib:build'] } }, {}, { root: { references: { lib: 'nowhere' } } });
    const board = rig.board();
    await board.says({ group: 'cannot run' });
    rig.define({ a: { envs: { A: '$UNSET' }, cmds: ['true'] }, b: { deps: ['a'] }, c: COPY }, {});
    await board.says({ a: /^cannot run: .*UNSET/, b: 'cannot run: a cannot run', c: 'not run yet' });
    expect([...board.statuses.keys()]).toEqual(['a', 'b', 'c']);
  });

  it('is not stale merely because its key holds a secret', async () => {
    const secrets = [{ from: 'env:TOKEN', env: 'T', cache: true }];
    const rig = engineRig({ build: { ...COPY, secrets }, test: TEST }, { spec: '' });
    await rig.run(['test'], { env: { TOKEN: 'a-long-secret' } });
    const board = rig.board({ TOKEN: 'a-long-secret' });
    await board.says({ build: /^succeeded/, test: /^succeeded/ });
    rig.write('in', 'two');
    await board.says({ build: 'stale: in changed', test: 'stale: its dep build will run' });
  });
});

describe('a watch', () => {
  it('is started once for each selection, and shows on its targets', async () => {
    const rig = engineRig({ build: BUILD, test: TEST }, { spec: '' });
    const board = rig.board();
    const first = rig.start(['test'], { watch: true });
    const start = (names, options = {}) =>
      rig.engine.start(
        rig.engine.project(rig.at('swage.yaml')).model(),
        rig.request('run.start', names, { watch: true, ...options }),
      );
    expect(start(['test']).watch).toBe(first.record.watch);
    await first.ended;
    rig.write('in', 'bad');
    await until(() => [...rig.engine.runs.all()].some(({ phase }) => phase === 'failed'));
    await board.says({ build: /^failed in [^·]*$/, test: 'blocked by build · watching' });
    expect(start(['build']).watch).not.toBe(first.record.watch);
    expect(start(['test'], { foreground: true }).watch).not.toBe(first.record.watch);
    await rig.engine.cancel({ task: 'test', alone: true });
    expect(rig.engine.watches.map(({ title }) => title)).toEqual(['build']);
  });

  it('goes on when a dep is stopped, and runs that again at the next edit', async () => {
    const rig = engineRig({ build: { ...COPY, cmds: ['hold build', 'cp in out'] }, test: TEST }, { spec: '' });
    const watch = rig.start(['test'], { watch: true });
    await rig.held('build');
    await rig.engine.cancel({ task: 'build', alone: true });
    expect(phasesOf(await watch.ended)).toEqual({ build: 'aborted', test: 'canceled' });
    await rig.board().says({ build: /^stopped after/, test: 'not run yet · watching' });
    await expect(rig.engine.cancel({ task: 'build', alone: true })).rejects.toThrow('part of "watch test"');
    rig.write('spec', 'edited');
    (await rig.held('build')).exit();
    await until(() => [...rig.engine.runs.all()][0].phase === 'succeeded');
  });
});

it('stops one task of a run alone, whether it runs or waits', async () => {
  const hold = (name: string) => ({ cmds: [`hold ${name}`] });
  const rig = engineRig({ a: hold('a'), b: hold('b'), after: { ...hold('after'), deps: ['b'] } });
  const run = rig.start(['a', 'b', 'after']);
  const [, b] = [await rig.held('a'), await rig.held('b')];
  await rig.engine.cancel({ task: 'a', alone: true });
  await rig.engine.cancel({ task: 'after', alone: true });
  expect(phasesOf(run.record)).toEqual({ a: 'aborted', b: 'running', after: 'canceled' });
  b.exit();
  expect(phasesOf(await advanceUntil(run.ended))).toEqual({ a: 'aborted', b: 'succeeded', after: 'canceled' });
  expect(rig.trace(/^open/)).toBe('open a, open b');
});

it('gives a task the key that it has when asked for alone, although an unused task shares an output of its deps', async () => {
  const rig = engineRig({ build: COPY, template: COPY, test: TEST, last: { ...TEST, deps: ['test'] } }, { spec: '' });
  await rig.run(['last']);
  await rig.board().says({ last: 'up to date' });
});
