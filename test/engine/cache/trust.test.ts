// Which results may stand for a run, and where.
import fs from 'node:fs';
import { expect, it } from 'vitest';
import { decodeEntry, encodeEntry } from '../../../daemon/cache/entry';
import { COPY, engineRig, filesIn, until } from '../../rigs/engine';
import { tempFolder } from '../../rigs/files';

/** Checkouts on machines of their own, with one shared cache. */
function team(tasks: object) {
  const root = { caches: { default: { backend: { type: 'local', path: tempFolder() } } } };
  return (files = {}) => engineRig(tasks, files, { root });
}

/** Runs `a`, whose command is `hold a`, and does something meanwhile. Gives its notes. */
async function during(p: ReturnType<typeof engineRig>, action: () => unknown, names = ['a']): Promise<string> {
  const run = p.start(names);
  const held = await p.held('a');
  await action();
  held.exit();
  await run.ended;
  return run.task('a').notes?.join() ?? '';
}

it.each([
  ['a folder', ['src'], 'src/b'],
  ['a folder with an exclusion', ['src', '!src/*.tmp'], 'src/b'],
  ['a glob beside the output', ['*.c', 'in'], 'b.c'],
  ['a file that is missing', ['in', 'config'], 'config'],
])('stores nothing if a source came and went in %s', async (_, src, file) => {
  const p = engineRig({ a: { ...COPY, src, cmds: ['hold a', 'cp in out'] } }, { 'src/a': '' });
  fs.utimesSync(p.at('src'), 1e9, 1e9);
  const blink = async (name: string) => {
    p.write(name, '');
    // Past the tick of the clock that stamped the folder's other files.
    while (fs.statSync(p.at(name)).mtimeMs <= fs.statSync(p.at('src/a')).ctimeMs) p.write(name, '');
    p.remove(name);
  };
  expect(await during(p, () => blink(file))).toContain('came and went');
  expect(await during(p, () => blink(src.length > 1 ? 'src/x.tmp' : 'elsewhere'))).toBe('');
  expect(await p.ran(['a'])).toEqual([]);
});

it.each([
  ['is edited', (p) => p.write('out/a', 'edited')],
  ['gains a file', (p) => p.write('out/new', '')],
  ['loses a file', (p) => p.remove('out/a')],
])("stores nothing if an indirect dep's output %s during the run", async (_, change) => {
  const p = engineRig({
    far: { ...COPY, cmds: ['mkdir -p out; cp in out/a'] },
    near: { deps: ['far'] },
    a: { deps: ['near'], src: ['in'], cmds: ['hold a'] },
  });
  expect(await during(p, () => change(p))).toMatch(/not cached, because out.* of dep far changed/);
});

it("does not pass off what it made from a sibling's output as made from its dep's", async () => {
  const writer = (text: string, more = {}) => ({
    src: ['in'],
    generates: ['dist'],
    cmds: [`printf ${text} > dist`],
    ...more,
  });
  const p = engineRig({
    prod: writer('prod'),
    check: { deps: ['prod'], src: ['in'], cmds: ['true'] },
    a: { cmds: ['hold a'], src: ['in'] },
    dev: writer('dev', { deps: ['check'] }),
    pack: { ...COPY, deps: ['check', 'a'], cmds: ['cp dist out'] },
  });
  await during(p, () => until(() => p.exists('dist') && p.read('dist') === 'dev'), ['pack', 'dev']);
  expect(p.read('out')).toBe('dev');
  await p.run(['pack']);
  expect(p.read('out')).toBe('prod');
});

it('caches a task that fixes its source folder only after a run that changed nothing', async () => {
  const p = engineRig(
    { a: { src: ['src'], generates: ['src'], cmds: ['sed -i s/bad/good/ src/a', 'hold a'] } },
    { 'src/a': 'bad' },
  );
  expect(await during(p, () => {})).toContain('both a source and an output');
  expect(await during(p, () => p.write('src/a', 'unseen'))).toContain('both a source and an output');
  expect([await during(p, () => {}), await p.ran(['a']), p.read('src/a')]).toEqual(['', [], 'unseen']);
});

it('remembers a forced failure, whatever the caches hold and through a clean', async () => {
  const p = team({ a: { ...COPY, cmds: ['cp in out', 'test ! -e broken'] } })();
  for (const text of ['one', 'two']) {
    p.write('in', text);
    await p.run(['a']);
  }
  p.write('in', 'one');
  p.write('broken', '');
  await p.start(['a'], { force: true }).ended;
  await p.clean();
  expect((await p.start(['a']).ended).phase).toBe('failed');
  p.remove('broken');
  expect([await p.ran(['a']), await p.ran(['a'])]).toEqual([['a'], []]);
});

it.each([
  ['out', ['a']],
  ['out/', ['a']],
  ['out/*.js', ['a']],
  [{ path: 'out', optional: true }, []],
])('caches a run without its output %j only if that is optional', async (output, again) => {
  const checkout = team({ a: { src: ['in'], generates: [output], cmds: ['true'] } });
  const p = checkout();
  expect((await p.last(['a'])).notes?.join() ?? '').toMatch(again.length ? /did not write.*optional: true/ : /^$/);
  expect([await p.ran(['a']), await checkout().ran(['a'])]).toEqual([again, again]);
});

it.each([
  ['pwd > out', 'out', ['a']],
  ['ln -s "$(pwd)/in" out', 'out', ['a']],
  ['pwd > out', { path: 'out', relocatable: true }, []],
])(
  'reuses the output of `%s`, declared as %j, elsewhere only if it is relocatable',
  async (command, output, elsewhere) => {
    const tasks = { a: { src: ['in'], generates: [output], cmds: [command] } };
    const p = engineRig(tasks);
    await p.run(['a']);
    expect(await engineRig(tasks, {}, { home: p.home }).ran(['a'])).toEqual(elsewhere);
    p.remove('out');
    expect(await p.ran(['a'])).toEqual([]);
  },
);

it.each([
  [false, ['a']],
  [true, []],
])('with pure: %s, goes back to earlier inputs of a task without outputs by running %j', async (pure, ran) => {
  const p = engineRig({ a: { src: ['in'], pure, cmds: ['true'] } });
  for (const text of ['one', 'two']) {
    p.write('in', text);
    await p.run(['a']);
  }
  await p.clean();
  p.write('in', 'one');
  expect(await p.ran(['a'])).toEqual(ran);
});

it('shares each result of a task that rewrites all its outputs, and keeps one with leftovers to its checkout', async () => {
  const checkout = team({ a: { src: ['src'], generates: ['out'], cmds: ['mkdir -p out; cp src/* out'] } });
  const p = checkout({ 'src/a': '1', 'src/old': '' });
  await p.run(['a']);
  p.write('src/a', '2');
  await p.run(['a']);
  expect(await checkout({ 'src/a': '2', 'src/old': '' }).ran(['a'])).toEqual([]);
  p.remove('src/old');
  expect((await p.last(['a'])).notes).toEqual([expect.stringMatching(/not shared: out.old .*resetOnChange/)]);
  p.write('src/a', '3');
  expect((await p.last(['a'])).notes).toBeUndefined();
  p.write('src/a', '2');
  expect([await p.ran(['a']), await checkout({ 'src/a': '3' }).ran(['a'])]).toEqual([[], ['a']]);
  p.remove('out');
  expect([await p.ran(['a']), fs.readdirSync(p.at('out'))]).toEqual([['a'], ['a']]);
});

it('uses a result that was made beside other files only beside the same files', async () => {
  const checkout = team({ a: { ...COPY, cmds: ['mkdir -p out; test -e out/a || cp in out/a; touch out/b'] } });
  const p = checkout({ 'out/a': 'one' });
  await p.run(['a']);
  expect([await checkout({ 'out/a': 'one' }).ran(['a']), await checkout().ran(['a'])]).toEqual([[], ['a']]);
  p.remove('out/a');
  await p.run(['a']);
  expect(p.read('out/a')).toBe('one');
});

it('gives the log of a cached task, in another checkout too', async () => {
  const checkout = team({ a: { ...COPY, cmds: ['echo a warning; cp in out'] } });
  const p = checkout();
  await p.run(['a']);
  for (const each of [p, checkout()]) {
    const { cachedLog } = await each.last(['a']);
    expect(atob((await each.engine.readLog({ log: cachedLog.id, offset: 0, limit: 99, wait: false })).data)).toBe(
      'a warning\n',
    );
  }
});

it.each(['__proto__', 'constructor'])('counts a dep and a file called %s', async (name) => {
  const p = engineRig(
    JSON.parse(
      `{"${name}": {"src": ["${name}"], "cmds": ["true"]}, "a": {"deps": ["${name}"], "src": ["in"], "cmds": ["true"]}}`,
    ),
  );
  p.write(name, '1');
  await p.run(['a']);
  p.write(name, '2');
  expect(await p.ran(['a'])).toEqual([name, 'a']);
});

it.each([
  [['lib', '!lib/vendor', 'lib/vendor/x'], ['a']],
  [['lib', '!lib/vendor', 'lib/*/x'], ['a']],
  [['!lib/vendor', 'lib'], []],
  [['in', '!lib/vendor', 'lib'], []],
  [['lib', '!lib/vendor', 'link'], ['a']],
])('with the sources %j, an edit to lib/vendor/x runs %j', async (src, ran) => {
  const p = engineRig({ a: { src, cmds: ['true'] } }, { 'lib/a': '', 'lib/vendor/x': '1' });
  fs.symlinkSync('lib/vendor', p.at('link'));
  await p.run(['a']);
  p.write('lib/vendor/x', '2');
  expect(await p.ran(['a'])).toEqual(ran);
});

it('follows a link to a folder outside the workspace', async () => {
  const outside = tempFolder();
  const p = engineRig({ a: { src: ['src'], cmds: ['true'] } }, { 'src/a': '', [`${outside}/x`]: '1' });
  fs.symlinkSync(outside, p.at('src/common'));
  await p.run(['a']);
  p.write(`${outside}/x`, '2');
  expect(await p.ran(['a'])).toEqual(['a']);
});

it.each([
  ['is sound', 'cp in out', (entry) => entry, []],
  ['was built over other files', 'cp in out', (entry) => ({ ...entry, shareable: false }), ['a']],
  ['lacks its output', 'cp in out', (entry) => ({ ...entry, outputs: [] }), ['a']],
  ["holds another checkout's path", 'echo /home/other/project/out > out', (entry) => entry, ['a']],
])('with an entry of format 1 that %s, runs if it must', async (_, command, change, ran) => {
  const tasks = { a: { ...COPY, cmds: [command] } };
  const p = engineRig(tasks);
  await p.run(['a']);
  const [file] = filesIn(`${p.home}/cache/entries`);
  p.write(file, [...encodeEntry({ ...change(decodeEntry(Buffer.from(p.read(file)))), isLegacy: true })].join(''));
  expect(await engineRig(tasks, {}, { home: p.home }).ran(['a'])).toEqual(ran);
});
