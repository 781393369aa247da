import { expect, it } from 'vitest';

import { COPY, engineRig, filesIn } from '../../rigs/engine';

it('stores nothing after a failure, and forgets a success that a forced run contradicts', async () => {
  const p = engineRig({ a: { ...COPY, cmds: ['cp in out', 'test ! -e broken'] } }, { broken: '' });
  const code = async (force = false) => (await p.start(['a'], { force }).ended).tasks[0].exitCode;
  expect([await code(), await code(), filesIn(`${p.home}/cache/entries`)]).toEqual([1, 1, []]);
  p.remove('broken');
  await p.run(['a']);
  p.write('broken', '');
  expect([await code(true), await code()]).toEqual([1, 1]);
});

it.each([
  ['its source', 'in', ['two']],
  ['its source, undone again', 'in', ['two', 'one']],
  ["a dep's source", 'lib', ['two']],
])('stores nothing after an edit, during the run, of %s', async (_, file, contents) => {
  const a = { ...COPY, deps: ['dep'], cmds: ['hold a', 'cat in lib > out'] };
  const p = engineRig({ dep: { src: ['lib'], cmds: ['true'] }, a }, { lib: 'one' });
  const run = p.start(['a']);
  const held = await p.held('a');
  for (const content of contents) p.write(file, content);
  held.exit();
  expect((await run.ended).tasks[1].notes.join()).toMatch(
    new RegExp(`not cached, because ${file} .*changed while it ran`),
  );
  p.write(file, 'one');
  const again = p.ran(['a']);
  (await p.held('a')).exit();
  expect([await again, p.read('out')]).toEqual([['a'], 'oneone']);
});

it('caches a task that rewrites its own lock file, and never restores that file', async () => {
  const cmds = ['cp in lock; mkdir -p modules; cp in modules/m'];
  const install = { src: ['in', 'lock'], generates: ['lock', 'modules'], cmds };
  const p = engineRig({ install, b: { deps: ['install'], src: ['in'], cmds: ['true'] } }, { lock: 'old' });
  await p.run(['b']);
  p.remove('modules');
  expect([await p.ran(['b']), p.read('modules/m')]).toEqual([[], 'one']);
  p.write('lock', 'edited');
  expect(await p.ran(['install'])).toEqual(['install']);
});
