// The scripts that change a running container's files, run by this machine's own shell on a folder.

import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { expect, it, onTestFinished } from 'vitest';
import { Feed } from '../../daemon/engine/sync/feed';
import { LiveCopy } from '../../daemon/runtimes/container/live-copy';
import { Scanner } from '../../daemon/workspace/scan/scanner';
import { type Files, tempFolder, writeFiles } from '../rigs/files';
import { until } from '../rigs/wait';

function syncing({ inImage = undefined as Files | undefined } = {}) {
  const [host, prefix, stateFolder] = [tempFolder(), tempFolder(), tempFolder()];
  const app = path.join(prefix, 'app');
  writeFiles(app, inImage ?? {});
  const faults = { cutAfter: Number.POSITIVE_INFINITY, afterScan() {} };
  const copy = new LiveCopy({
    tools: {
      prefix,
      async run(script, { input }) {
        const running = promisify(execFile)('sh', ['-c', script]);
        running.child.stdin.on('error', () => {}).end(input && (await buffer(input.data)).subarray(0, faults.cutAfter));
        await running;
      },
    },
    roots: ['/app'],
    mounted: ['/app/volume'],
    owner: { uid: 0, gid: 0 },
    isRoot: false,
    stateFolder,
    held: inImage ? undefined : new Map(),
  });
  const scanner = new Scanner({ stampFile: path.join(stateFolder, 'stamps'), workerScript: '', isOurs: () => false });
  const feed = new Feed({
    async parts() {
      const { items } = await scanner.trees('all', host, [host]);
      faults.afterScan();
      return [new Map(items.map((item) => [`/app${item.path.slice(host.length)}`, item]))];
    },
    copies: () => [copy],
    covers: () => true,
    isBeingWritten: () => false,
  });
  const send = (files: Files = {}) => {
    writeFiles(host, files);
    return feed.send(new AbortController().signal);
  };
  const describe = (name: string) => {
    const stats = fs.lstatSync(path.join(app, name));
    if (stats.isSymbolicLink()) return `${name} -> ${fs.readlinkSync(path.join(app, name))}`;
    return stats.isDirectory() ? `${name}/` : `${name}: ${fs.readFileSync(path.join(app, name), 'utf8')}`;
  };
  const list = (folder = ''): string[] =>
    fs
      .readdirSync(path.join(app, folder), { withFileTypes: true })
      .filter(({ name }) => name !== '.swage-replaced')
      .flatMap((entry) => [
        describe(folder + entry.name),
        ...(entry.isDirectory() ? list(`${folder}${entry.name}/`) : []),
      ]);
  const remove = (...names: string[]) => {
    for (const name of names) fs.rmSync(path.join(host, name), { recursive: true });
  };
  return { host, app, faults, send, remove, list: () => list().sort() };
}

it('follows changes of kind and odd names, and keeps what the program wrote', async () => {
  const odd = `-it's $(a) *\n`;
  const { host, app, send, remove, list } = syncing();
  await send({ 'gone/a': '1', 'used/a': '1', file: '1', 'folder/a': '1', 'linked/a': '1', 'real/a': '1', [odd]: '1' });
  writeFiles(app, { 'used/own': 'own', 'volume/data': 'own' });
  remove('gone', 'used', 'file', 'folder', 'linked');
  fs.symlinkSync('real', path.join(host, 'linked'));
  fs.chmodSync(path.join(host, 'real/a'), 0o755);
  await send({ 'file/a': '2', folder: '2', [odd]: '2', 'volume/data': '2' });
  expect(list()).toEqual([
    `${odd}: 2`,
    ...['file/', 'file/a: 2', 'folder: 2', 'linked -> real', 'real/', 'real/a: 1'],
    ...['used/', 'used/own: own', 'volume/', 'volume/data: own'],
  ]);
  expect(fs.statSync(path.join(app, 'real/a')).mode & 0o777).toBe(0o755);
});

it('leaves a reader its whole file, and tells a watcher of the file itself of every change', async () => {
  const { app, send, remove } = syncing();
  await send({ a: 'first' });
  const reader = fs.openSync(path.join(app, 'a'), 'r');
  await send({ a: 'second' });
  expect(fs.readFileSync(reader, 'utf8')).toBe('first');
  fs.closeSync(reader);

  let seen = '';
  const watcher = fs.watch(path.join(app, 'a'), () => {
    if (fs.existsSync(path.join(app, 'a'))) seen = fs.readFileSync(path.join(app, 'a'), 'utf8');
  });
  onTestFinished(() => watcher.close());
  for (const text of ['third', 'fourth', 'fifth']) {
    await send({ a: text });
    await until(() => seen === text);
    if (text !== 'fourth') continue;
    remove('a');
    await send();
  }
});

it('places nothing of a transfer that is cut, and clears it away with the next', async () => {
  const { faults, send, list } = syncing();
  await send({ a: 'old' });
  faults.cutAfter = 5000;
  await expect(send({ a: 'x'.repeat(50_000) })).rejects.toThrow();
  expect(list()).toContain('a: old');
  faults.cutAfter = Number.POSITIVE_INFINITY;
  await send({ a: 'new' });
  expect(list()).toEqual(['a: new']);
});

it('holds back a file that is still being written', async () => {
  const { host, faults, send, list } = syncing();
  faults.afterScan = () => fs.appendFileSync(path.join(host, 'a'), ' and more');
  expect([await send({ a: 'some', b: '1' }), list()]).toEqual([[path.join(host, 'a')], ['b: 1']]);
  faults.afterScan = () => {};
  expect([await send(), list()]).toEqual([[], ['a: some and more', 'b: 1']]);
});

it('does not touch what an image has already', async () => {
  const { app, send, list } = syncing({ inImage: { same: '1', other: '1', own: '1' } });
  const { ino, ctimeMs } = fs.statSync(path.join(app, 'same'));
  await send({ same: '1', other: '2' });
  expect(list()).toEqual(['other: 2', 'own: 1', 'same: 1']);
  expect(fs.statSync(path.join(app, 'same'))).toMatchObject({ ino, ctimeMs });
});
