import { expect, it } from 'vitest';
import { engineRig, filesIn, phasesOf, until } from '../rigs/engine';
import { tempFolder } from '../rigs/files';

const LAZY = { path: 'modules', lazy: true };
const install = { src: ['lock'], generates: [LAZY], cmds: ['mkdir -p modules; cp lock modules/lib'] };
const build = { deps: ['install'], src: ['in'], generates: ['out'], cmds: ['cat modules/* in > out'] };
const rig = (tasks = {}, options = {}) => engineRig({ install, build, ...tasks }, { lock: 'v1 ' }, options);

it('is left alone until a task that runs needs it, or it is asked for', async () => {
  const p = rig();
  expect(await p.ran(['build'])).toEqual(['install', 'build']);
  p.remove('modules');
  expect((await p.explain(['build'])).map(({ action }) => action)).toEqual(['skip', 'skip']);
  expect([await p.ran(['build']), p.exists('modules')]).toEqual([[], false]);
  p.write('in', 'two');
  expect((await p.explain(['build'])).map(({ action }) => action)).toEqual(['restore', 'run']);
  expect([await p.ran(['build']), p.read('out')]).toEqual([['build'], 'v1 two']);
  p.write('modules/lib', 'edited ');
  expect([await p.ran(['install']), p.read('modules/lib'), p.trashed()]).toEqual([[], 'v1 ', ['edited ']]);
  p.write('lock', 'v2 ');
  expect([await p.ran(['build']), p.read('out')]).toEqual([['install', 'build'], 'v2 two']);
});

it('is not downloaded into a new checkout where all is in the shared cache', async () => {
  const root = { caches: { default: { backend: { type: 'local', path: tempFolder() } } } };
  await rig({}, { root }).run(['build']);
  const clone = rig({}, { root });
  expect([await clone.ran(['build']), clone.read('out'), clone.exists('modules')]).toEqual([[], 'v1 one', false]);
  expect(filesIn(`${clone.home}/cache/entries`)).toHaveLength(1);
  clone.write('in', 'two');
  expect([await clone.ran(['build']), clone.read('out')]).toEqual([['build'], 'v1 two']);
});

it('is there for an indirect dependent and a service, and is looked at if it is a source', async () => {
  const p = rig(
    {
      test: { deps: ['build'], cmds: ['test -e modules/lib'] },
      reader: { deps: ['install'], src: ['modules'], cmds: ['true'] },
    },
    { root: { services: { api: { image: 'x', deps: ['build'] } } } },
  );
  for (const [names, options] of [[['test']], [['reader']], [['api'], { up: true }]]) {
    await p.run(names, options);
    p.remove('modules');
    await p.run(names, options);
    expect(p.exists('modules/lib'), names[0]).toBe(true);
  }
});

it("leaves a task's other outputs their look", async () => {
  const p = rig({ install: { ...install, generates: [LAZY, 'list'], cmds: [...install.cmds, 'cp lock list'] } });
  await p.run(['build']);
  p.remove('modules');
  expect([await p.ran(['build']), p.exists('modules')]).toEqual([[], false]);
  p.remove('list');
  expect([await p.ran(['build']), p.read('list')]).toEqual([[], 'v1 ']);
});

it('stores no result under a key that lacks what the user has added to it', async () => {
  const p = rig({ pack: { deps: ['build'], src: ['other'], generates: ['packed'], cmds: ['cat modules/* > packed'] } });
  p.write('other', 'one');
  await p.run(['pack']);
  p.write('modules/mine', 'mine');
  p.write('other', 'two');
  await p.run(['pack']);
  expect(p.read('packed')).toBe('v1 mine');
  p.remove('modules/mine');
  p.remove('packed');
  await p.run(['pack']);
  expect(p.read('packed')).toBe('v1 ');
});

it('runs once when its result is gone, and blocks what needs it if it fails', async () => {
  const p = rig({
    install: { ...install, cmds: ['test ! -e broken', ...install.cmds] },
    lint: { deps: ['install'], cmds: ['true'] },
  });
  await p.run(['build']);
  for (const gone of ['modules', `${p.home}/cache`]) p.remove(gone);
  p.write('broken', '');
  const run = await p.start(['build', 'lint'], { keepGoing: true }).ended;
  expect(phasesOf(run)).toEqual({ install: 'failed', build: 'cached', lint: 'canceled' });
  expect([run.phase, run.tasks.at(-1).blockedBy]).toEqual(['failed', 'install']);
});

/** Its install takes until the test ends it, and has to run again as soon as something needs it. */
async function withLostResult(tasks = {}) {
  const held = { ...install, cmds: ['hold install', ...install.cmds] };
  const p = rig({ install: held, lint: { deps: ['install'], cmds: ['true'] }, ...tasks });
  const first = p.run(['build']);
  (await p.held('install')).exit();
  await first;
  for (const gone of ['modules', `${p.home}/cache`]) p.remove(gone);
  return p;
}

it('is forecast as a run goes, also when its result is gone', async () => {
  const p = await withLostResult({ setup: { deps: ['install'] } });
  const actions = async (...names: string[]) => (await p.explain(names)).map(({ action }) => action).join();
  expect([await actions('build'), await p.ran(['build'])]).toEqual(['skip,skip', []]);
  expect([await actions('lint'), await actions('install', 'build')]).toEqual(['run,run', 'run,run']);
  await p.board().says({ install: /^stale/, setup: /^(stale|not run)/, build: /^up to date/ });
});

it('shows its failure in every run that shares a task which needs it', async () => {
  const p = await withLostResult();
  const [first, second] = [p.start(['lint']), p.start(['lint'])];
  const puppet = await p.held('install');
  await until(() => second.task('install').phase === 'running');
  puppet.exit(1);
  for (const run of [first, second])
    expect([(await run.ended).phase, phasesOf(run.record)]).toEqual([
      'failed',
      { install: 'failed', lint: 'canceled' },
    ]);
});

it('goes on for a second run when the first is canceled', async () => {
  const p = await withLostResult();
  const [first, second] = [p.start(['lint']), p.start(['lint'])];
  const puppet = await p.held('install');
  await until(() => second.task('install').phase === 'running');
  await first.cancel();
  puppet.exit();
  expect(phasesOf(await second.ended)).toEqual({ install: 'succeeded', lint: 'succeeded' });
});

it.each([
  ['by itself', { task: 'install', alone: true }],
  ['with its run', {}],
])('can be stopped %s', async (_, request) => {
  const p = await withLostResult();
  const run = p.start(['lint']);
  await p.held('install');
  await p.engine.cancel(request);
  expect(phasesOf(await run.ended)).toEqual({ install: 'aborted', lint: 'canceled' });
  expect(p.trace(/install/)).toMatch(/SIGTERM install, release install$/);
});

it('gives its notes once, however many need it', async () => {
  const user = { deps: ['install'], cmds: ['true'] };
  const p = rig({ a: user, b: user });
  await p.run(['build']);
  p.write('modules/lib', 'edited');
  expect((await p.run(['a', 'b'])).tasks[0].notes).toHaveLength(1);
});

it.each([{ continuous: true, src: ['other'] }, { src: ['other'] }])(
  "lets a watch's round end while %j runs on",
  async (fields) => {
    const p = rig({ dev: { ...fields, deps: ['install'], cmds: ['hold dev'] } });
    await p.run(['build']);
    p.start(['dev', 'build'], { watch: true });
    await p.held('dev');
    p.write('in', 'two');
    await until(() => [...p.engine.runs.all()].some(({ watch, phase }) => watch && phase === 'succeeded'));
    expect(p.read('out')).toBe('v1 two');
  },
);

it('is kept current under a continuous task in a watch', async () => {
  const p = rig({ dev: { continuous: true, deps: ['install'], cmds: ['hold dev'] } });
  await p.run(['install']);
  p.write('lock', 'v2 ');
  p.start(['dev'], { watch: true });
  await p.held('dev');
  p.write('lock', 'v1 ');
  await until(() => [...p.engine.runs.all()].some(({ watch, phase }) => watch && phase === 'succeeded'));
  expect(p.read('modules/lib')).toBe('v1 ');
});

it('is there for a sandbox', async () => {
  const p = rig({ boxed: { deps: ['build'], image: 'x', cmds: ['true'] } });
  await p.run(['build']);
  p.remove('modules');
  const shell = await p.engine.openShell(p.request('stream.shell', [], { name: 'boxed' }), () => undefined, p.progress);
  await shell.exitCode;
  expect(p.exists('modules/lib')).toBe(true);
});
