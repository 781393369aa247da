import path from 'node:path';
import { expect, it } from 'vitest';
import { tempFolder } from '../rigs/project';
import { COPY, cached, filesIn } from './rig';

it('evicts the least recently used result, and lists and prunes the rest', async () => {
  const task = (name: string) => ({ src: ['in'], generates: [name], cmds: [`yes ${name} | head -c 100000 > ${name}`] });
  const p = cached({ a: task('a'), b: task('b'), c: task('c') });
  const listed = async () => (await p.json(['cache', 'ls'])).entries.map((entry) => entry.task);
  p.write(path.join(p.home, 'settings.yaml'), { cacheSize: '250Ki' });
  for (const name of ['a', 'b', 'a', 'c']) await p.run([name]);
  expect([await listed(), p.stored('blobs').length]).toEqual([['c', 'a'], 2]);
  expect((await p.json(['cache', 'prune', '--max-age', '1h'])).entries).toBe(0);
  await p.swage(['cache', 'prune', '--max-size', '150Ki']);
  expect(await listed()).toEqual(['c']);
  await p.swage(['cache', 'prune', '--all']);
  expect([p.stored('entries'), p.stored('blobs'), await p.ran(['--all'])]).toEqual([[], [], []]);
});

it.each(['local cache', 'shared folder'])('applies retention to the %s', async (where) => {
  const folder = tempFolder();
  const backend = where === 'shared folder' ? { type: 'local', path: folder } : undefined;
  const root = { caches: { default: { backend, retention: { keepPerTask: 1 } } } };
  const p = cached({ a: COPY, b: { src: ['in'], cmds: ['true'] } }, {}, { root });
  const count = () => (backend ? filesIn(folder) : p.stored('entries')).length;
  await p.run(['a', 'b']);
  p.write('in', 'two');
  p.remove('out');
  await p.run(['a']);
  expect(count()).toBe(3);
  await p.swage(['cache', 'prune']);
  expect(count()).toBe(2);
});
