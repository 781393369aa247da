import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { project, tempFolder } from '../rigs/project';

it('removes outputs, but none that is or holds a source', async () => {
  const a = { src: ['lock', 'mixed/source'], generates: ['lock', 'mixed', 'out'], cmds: ['mkdir out; touch out/a'] };
  const p = project({ 'swage.yaml': { tasks: { a } }, lock: 'mine', 'mixed/source': 'mine' });
  await p.swage(['a']);
  expect(p.exists('out/a')).toBe(true);
  expect((await p.swage(['clean'])).code).toBe(0);
  expect([p.exists('out'), p.read('lock'), p.read('mixed/source')]).toEqual([false, 'mine', 'mine']);
});

it('removes only the outputs of the selected tasks', async () => {
  const task = (name: string) => ({ labels: { app: name }, generates: [name], cmds: [`touch ${name}`] });
  const p = project({ 'swage.yaml': { tasks: { a: task('a'), b: task('b') } } });
  await p.swage(['a', 'b']);
  await p.swage(['clean', '-f', 'app=a']);
  expect([p.exists('a'), p.exists('b')]).toEqual([false, true]);
});

it('does not follow a link out of the workspace', async () => {
  const outside = tempFolder();
  fs.writeFileSync(path.join(outside, 'kept'), '');
  const p = project({ 'swage.yaml': { tasks: { a: { generates: ['out', 'link/kept'], cmds: ['true'] } } } });
  for (const link of ['out', 'link']) fs.symlinkSync(outside, path.join(p.dir, link));
  await p.swage(['clean']);
  expect(fs.readdirSync(outside)).toEqual(['kept']);
});
