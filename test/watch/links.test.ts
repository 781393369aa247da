import fs from 'node:fs';
import path from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { sourceSet } from '../../daemon/analysis/patterns/sources';
import { WatchFilter } from '../../daemon/workspace/watch/watch-filter';
import { watchFiles } from '../../daemon/workspace/watch/watcher';
import { tempFolder, writeFiles } from '../rigs/files';
import { until } from '../rigs/wait';

function workspaceWith(src: string, links: Record<string, string>) {
  const workspace = path.join(tempFolder(), 'project');
  const at = (file: string) => path.join(workspace, file);
  writeFiles(workspace, { 'src/a': '', 'lib/a': '', 'other/a': '', '../outside/a': '' });
  for (const [link, target] of Object.entries(links)) fs.symlinkSync(target, at(link));
  const sources = [sourceSet(workspace, [{ value: src, at: undefined }])];
  return { at, interest: { files: [at('swage.yaml'), at('.env')], sources, skip: [] } };
}

async function watching(src: string, links: Record<string, string>) {
  const { at, interest } = workspaceWith(src, links);
  let calls = 0;
  const watcher = watchFiles(interest, { onChange: () => calls++, onTrouble: expect.unreachable });
  onTestFinished(() => watcher.close());
  await watcher.ready;
  async function notices(change: () => void) {
    const before = calls;
    change();
    await until(() => calls > before, `a call after ${change}`);
  }
  return { at, notices };
}

it.each([
  ['a link to a file', 'src', { 'src/link': '../lib/a' }, 'lib/a'],
  ['a link to a folder', 'src', { 'src/link': '../lib' }, 'lib/new'],
  ['links in a circle', 'src', { 'src/l': '../lib', 'lib/l': '../other', 'other/l': '../lib' }, 'other/a'],
  ['a link that is named in src', 'link', { link: '../outside' }, '../outside/a'],
  ['a link above a source', 'link/a', { link: 'lib' }, 'lib/a'],
  ['a link above a glob', 'link/**/*.txt', { link: 'lib' }, 'lib/deep/new.txt'],
  ['a link that * goes through', 'src/*/a', { 'src/link': '../lib' }, 'lib/a'],
  ['a linked .env', 'src', { '.env': '../outside/a' }, '../outside/a'],
])('notices an edit behind %s', async (_, src, links, edited) => {
  const { at, notices } = await watching(src, links);
  await notices(() => writeFiles(at('.'), { [edited]: 'edited' }));
});

it('notices a new mode of a new file that has been read', async () => {
  const { at, notices } = await watching('src', {});
  await notices(() => fs.writeFileSync(at('src/new'), 'text'));
  fs.readFileSync(at('src/new'));
  await notices(() => fs.chmodSync(at('src/new'), 0o755));
});

it('follows a link that comes later, and one that is pointed elsewhere', async () => {
  const { at, notices } = await watching('src', {});
  for (const folder of ['lib', 'other']) {
    fs.symlinkSync(`../${folder}`, at('next'));
    await notices(() => fs.renameSync(at('next'), at('src/link')));
    await notices(() => fs.writeFileSync(at(`${folder}/a`), 'edited'));
  }
});

it.each([
  ['a file', { 'src/link': '../lib/a' }, 'lib/a', 'lib/a'],
  ['a folder', { 'src/link': '../lib' }, 'lib', 'lib/a'],
  ['the folder around a file', { 'src/link': '../lib/a' }, 'lib', 'lib/a'],
  ['a linked .env', { '.env': '../outside/a' }, '../outside/a', '../outside/a'],
])('notices the return of %s that was missing behind a link', async (_, links, removed, written) => {
  const { at, notices } = await watching('src', links);
  await notices(() => fs.rmSync(at(removed), { recursive: true }));
  await notices(() => writeFiles(at('.'), { [written]: 'back' }));
  await notices(() => writeFiles(at('.'), { [written]: 'edited' }));
});

it('notices the target of a link that dangled from the start', async () => {
  const { at, notices } = await watching('src', {
    'src/link': '../later/a',
    'src/circle': '../lib/loop/a/b',
    'lib/loop': 'loop',
  });
  await notices(() => writeFiles(at('.'), { 'later/a': '' }));
});

it.each([
  ['to a folder above itself', 'src', '..'],
  ['that ** does not go through', 'src/**/a', '../lib'],
])('does not watch behind a link %s', (_, src, target) => {
  const { at, interest } = workspaceWith(src, { 'src/link': target });
  const wanted = new WatchFilter(interest);
  expect([wanted.includes(at('src/link'), fs.lstatSync(at('src/link'))), wanted.resolveLinks()]).toEqual([true, false]);
});
