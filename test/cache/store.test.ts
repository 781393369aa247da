import fs from 'node:fs';
import { expect, it } from 'vitest';
import { tempFolder } from '../rigs/project';
import { COPY, cached, filesIn } from './rig';

it('carries results to another checkout and home', async () => {
  const tasks = { a: COPY, b: { deps: ['a'], src: ['in'], cmds: ['true'] } };
  const [folder, from, to] = [tempFolder(), cached(tasks), cached(tasks)];
  expect((await to.swage(['restore', folder])).code).toBe(0);
  await from.run(['b']);
  await from.swage(['store', folder]);
  expect((await to.json(['restore', folder])).tasks).toEqual(['a', 'b']);
  expect([to.read('out'), await to.ran(['b'])]).toEqual(['one', []]);

  for (const file of filesIn(folder).filter((name) => name.endsWith('.tgz'))) to.write(file, 'bad');
  expect(await to.swage(['restore', folder])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('not restored'),
  });
});

it('restores around a lock file that has changed since, and then runs the task', async () => {
  const tasks = { a: { src: ['lock'], generates: ['lock', 'out'], cmds: ['cp lock out'] } };
  const [folder, from, to] = [tempFolder(), cached(tasks, { lock: 'old' }), cached(tasks, { lock: 'new' })];
  await from.run(['a']);
  await from.swage(['store', folder]);
  expect([(await to.swage(['restore', folder])).code, to.read('lock'), to.read('out')]).toEqual([0, 'new', 'old']);
  expect([await to.ran(['a']), to.read('out')]).toEqual([['a'], 'new']);
});

it('does not pass an altered output off as a result', async () => {
  const [folder, from, to] = [tempFolder(), cached({ a: COPY }), cached({ a: COPY })];
  await from.run(['a']);
  from.write('out', 'altered');
  await from.swage(['store', folder]);
  await to.swage(['restore', folder]);
  expect([await to.ran(['a']), to.read('out')]).toEqual([['a'], 'one']);
});

it('does not restore through a source that has become a link', async () => {
  const tasks = { a: { src: ['in', 'out/sub', '!out/sub/made'], generates: ['out'], cmds: ['cp in out/sub/made'] } };
  const [folder, outside] = [tempFolder(), tempFolder()];
  const p = cached(tasks, { 'out/sub/mine': '' });
  await p.run(['a']);
  await p.swage(['store', folder]);
  p.remove('out/sub');
  fs.symlinkSync(outside, p.at('out/sub'));
  expect([(await p.swage(['restore', folder])).code, fs.readdirSync(outside)]).toEqual([1, []]);
});
