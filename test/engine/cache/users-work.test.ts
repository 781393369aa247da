import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { pruneTrash } from '../../../daemon/workspace/write/trash';
import { COPY, engineRig, filesIn } from '../../rigs/engine';
import { tempFolder } from '../../rigs/files';

const into = (file: string, more = {}) => ({
  src: ['in'],
  generates: [file.split('/')[0]],
  cmds: [`mkdir -p ${path.dirname(file)}; cp in ${file}`],
  ...more,
});

describe('a generator that writes among the sources', () => {
  const tasks = {
    gen: into('src/gen'),
    build: { deps: ['gen'], src: ['src'], generates: ['app'], cmds: ['cat src/* > app'] },
  };

  it('stays cached through hand edits, and reverts none of them', async () => {
    const p = engineRig(tasks, { 'src/main': 'v1' });
    await p.run(['build']);
    p.write('src/main', 'v2');
    p.write('src/new', '!');
    expect([await p.ran(['build']), p.read('app')]).toEqual([['build'], 'onev2!']);
    p.remove('src/gen');
    await p.run(['build']);
    expect(p.read('app')).toBe('onev2!');
  });

  it.each([
    ['clean', (p) => p.clean(['gen'])],
    ['resetOnChange', (p) => p.run(['gen'], { force: true })],
  ])('leaves them alone in %s, also where their task is not in the run', async (_, act) => {
    const p = engineRig(
      { ...tasks, gen: { ...tasks.gen, generates: [{ path: 'src', resetOnChange: true }] } },
      { 'src/main': 'v1' },
    );
    await p.run(['gen']);
    await act(p);
    expect(p.read('src/main')).toBe('v1');
  });

  it('runs in place of restoring over an edit to what it made, and keeps a copy', async () => {
    const p = engineRig(tasks);
    await p.run(['build']);
    p.write('src/gen', 'mine');
    expect([await p.ran(['gen']), p.trashed()]).toEqual([['gen'], ['mine']]);
  });
});

it('moves a file that a task edited in place to the trash, and never stores it', async () => {
  const p = engineRig({ log: { src: ['in'], generates: ['LOG'], cmds: ['cat in >> LOG'] } }, { LOG: 'mine ' });
  expect((await p.last(['log'])).notes[0]).toMatch(/not stored: it wrote over LOG.*swage clean log/);
  p.write('in', 'two');
  expect((await p.last(['log'])).notes).toBeUndefined();
  expect([await p.ran(['log']), filesIn(path.join(p.home, 'cache'))]).toEqual([[], []]);
  await p.clean();
  expect(p.trashed()).toContain('mine onetwo');
});

it('knows its files after a failure and under a new name', async () => {
  const task = into('out/a', { cmds: ['mkdir -p out; cp in out/a; test ! -e broken'] });
  const p = engineRig({ old: task }, { broken: '' });
  await p.start(['old']).ended;
  p.remove('broken');
  p.write('in', 'two');
  p.define({ renamed: task });
  expect((await p.last(['renamed'])).notes).toBeUndefined();
  await p.clean();
  expect([p.exists('out'), p.trashed()]).toEqual([false, []]);
});

it('tells its files from the hand-written ones in a project that has moved', async () => {
  const tasks = { css: into('public/css') };
  const p = engineRig(tasks, { 'public/index': 'mine' });
  await p.run(['css']);
  const dir = tempFolder();
  fs.cpSync(p.dir, dir, { recursive: true });
  const moved = engineRig(tasks, {}, { home: p.home, dir });
  expect(await moved.ran(['css'])).toEqual([]);
  await moved.clean();
  expect(moved.trashed()).toEqual(['mine']);
});

it('touches nothing when nested outputs are up to date, and keeps the inner one when the outer is restored', async () => {
  const p = engineRig({
    build: into('dist/app'),
    check: { deps: ['build'], src: ['in'], cmds: ['true'] },
    docs: into('dist/docs/x', { deps: ['check'], generates: ['dist/docs'] }),
  });
  await p.run(['docs']);
  expect((await p.run(['docs'])).tasks.map(({ reason }) => reason)).toEqual(['up to date', 'up to date', 'up to date']);
  p.remove('dist/app');
  expect([await p.ran(['build']), p.read('dist/app'), p.read('dist/docs/x')]).toEqual([[], 'one', 'one']);
});

it('counts what else is in an output for its dependents, unless it is scratch or excluded', async () => {
  const install = into('node_modules/m', { generates: ['node_modules', '!node_modules/*.log'] });
  const cmds = ['mkdir -p node_modules/.vite; echo $$ | tee -a node_modules/.vite/warm >> node_modules/a.log'];
  const p = engineRig({ install, test: { deps: ['install'], src: ['in'], cmds } });
  await p.run(['test']);
  expect([await p.ran(['test']), p.exists('node_modules/.vite/warm')]).toEqual([[], true]);
  p.write('node_modules/added', '');
  expect(await p.ran(['test'])).toEqual(['test']);
  await p.clean();
  expect([fs.readdirSync(p.at('node_modules')), p.trashed().length]).toEqual([['a.log'], 2]);
});

it('stores, restores and cleans what a glob names, and nothing beside it', async () => {
  const a = {
    src: ['lib/**/*.ts'],
    generates: ['lib/**/*.js', '!lib/own.js', '*.tgz'],
    cmds: ['mkdir -p lib/new; cp lib/a.ts lib/new/a.js; cp in x.tgz'],
  };
  const p = engineRig({ a }, { 'lib/a.ts': 'ts', 'lib/own.js': 'mine' });
  await p.run(['a']);
  for (const gone of ['lib/new', 'x.tgz']) p.remove(gone);
  expect([await p.ran(['a']), p.read('lib/new/a.js'), p.read('x.tgz')]).toEqual([[], 'ts', 'one']);
  await p.clean();
  expect([filesIn(p.dir).map((file) => path.relative(p.dir, file)), p.trashed()]).toEqual([
    ['in', 'lib/a.ts', 'lib/own.js', 'swage.yaml'],
    [],
  ]);
});

it('never restores or cleans a repository', async () => {
  const p = engineRig({ a: into('.git/hook'), b: into('site/a') }, { '.git/HEAD': '1', 'site/.git/HEAD': '1' });
  expect((await p.run([])).warnings.join()).toContain('belongs to git');
  for (const file of ['.git/HEAD', 'site/.git/HEAD']) p.write(file, '2');
  await p.run([]);
  await p.clean();
  expect([p.read('.git/HEAD'), p.read('site/.git/HEAD')]).toEqual(['2', '2']);
});

it('restores again over an edit that is made during the restore, and keeps the edit', async () => {
  const p = engineRig({ a: { ...COPY, cmds: ['mkdir -p out/many; cp in out/a; cd out/many; seq 400 | xargs touch'] } });
  await p.run(['a']);
  p.remove('out');
  const run = p.start(['a']);
  while (!p.exists('out/a')) await new Promise(setImmediate);
  p.write('out/a', 'my edit');
  await run.ended;
  // The edit may also have come just after the restore, and is then mended now.
  expect([await p.ran(['a']), p.read('out/a'), p.trashed()]).toEqual([[], 'one', ['my edit']]);
});

it('keeps the trash for a day, whatever its limit', async () => {
  const trash = tempFolder();
  for (const name of ['1-old', '2-new', '3-new']) fs.cpSync(import.meta.filename, path.join(trash, name, 'file'));
  const old = new Date(Date.now() - 25 * 3600_000);
  fs.utimesSync(path.join(trash, '1-old'), old, old);
  await pruneTrash(trash, 1);
  expect(fs.readdirSync(trash)).toEqual(['2-new', '3-new']);
});

it('moves a folder that is all yours to the trash in one piece, unless something in it must stay', async () => {
  const yours = { 'out/whole/lib/a': 'a', 'out/read/b': 'b', 'out/repo/c': 'c', 'out/logs/d': 'd' };
  const staying = ['out/logs/x.log', 'out/read/source', 'out/repo/.git/HEAD'];
  const p = engineRig(
    { a: into('out/made', { generates: ['out', '!out/**/*.log'] }), b: { src: ['out/read/source'], cmds: ['true'] } },
    { ...yours, ...Object.fromEntries(staying.map((file) => [file, ''])) },
  );
  const { ino } = fs.statSync(p.at('out/whole'));
  const { notes, removed } = await p.clean(['a']);
  expect([filesIn(p.at('out')), p.trashed().sort(), removed]).toEqual([
    staying.map(p.at),
    ['a', 'b', 'c', 'd'],
    ['out'],
  ]);
  const [, bag = ''] = /moved 4 files .* to (.*)/.exec(notes[0]) ?? [];
  expect(fs.statSync(path.join(bag, 'out/whole')).ino).toBe(ino);
});
