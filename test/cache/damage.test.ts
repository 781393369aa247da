import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { decodeEntry, type Entry, encodeEntry, type StoredFile } from '../../daemon/cache/entry';
import { objectionTo } from '../../daemon/workspace/write/rewrite';
import { tempFolder } from '../rigs/project';
import { COPY, cached } from './rig';

const IN_FOLDER = { ...COPY, cmds: ['mkdir -p out; rm -rf out/f; cp in out/f'] };

it('takes a damaged entry or blob for a miss, and heals', async () => {
  const p = cached({ a: COPY });
  await p.run(['a']);
  for (const part of ['entries', 'blobs'] as const) {
    for (const file of p.stored(part)) p.write(file, 'bad');
    p.remove('out');
    const reason = expect.stringContaining(part === 'blobs' ? 'damaged' : 'out was removed');
    expect([await p.last(['a']), p.read('out')]).toMatchObject([{ phase: 'succeeded', reason }, 'one']);
  }
  p.remove('out');
  expect([await p.ran(['a']), p.read('out')]).toEqual([[], 'one']);
});

it('runs the task when something stands in the way of a restore', async () => {
  const p = cached({ a: IN_FOLDER });
  await p.run(['a']);
  p.remove('out/f');
  fs.mkdirSync(p.at('out/f'));
  execFileSync('mkfifo', [p.at('out/f/pipe')]);
  expect([await p.ran(['a']), p.read('out/f')]).toEqual([['a'], 'one']);
});

it('refuses an entry that reaches outside the outputs', async () => {
  const outside = tempFolder();
  const p = cached({ a: IN_FOLDER });
  await p.run(['a']);
  const entryFile = p.stored('entries').join();
  const entry = decodeEntry(fs.readFileSync(entryFile)) as Entry;
  const [folder, file] = entry.outputs as [StoredFile, StoredFile];
  const link: StoredFile = { ...file, kind: 'link', path: 'out/link', content: outside };
  for (const extra of [
    [{ ...file, path: 'out/../planted' }],
    [{ ...file, path: path.join(outside, 'planted') }],
    [link, { ...file, path: 'out/link/planted' }],
    [link, { ...folder, path: 'out/link' }, { ...file, path: 'out/link/planted' }],
  ]) {
    p.write(entryFile, [...encodeEntry({ ...entry, outputs: [...entry.outputs, ...extra] })].join(''));
    p.remove('out');
    expect((await p.last(['a']))?.reason).toContain('outside the declared outputs');
    expect([p.exists('planted'), fs.readdirSync(outside)]).toEqual([false, []]);
  }
});

// Not through the CLI: if this guard broke, the restore would change the modes of the system's folders.
it('refuses a chain of folders that starts at the top of the file system', () => {
  const chain = ['/', '/elsewhere'].map((at) => ({ path: at, kind: 'folder' as const, content: '', mode: 0, size: 0 }));
  expect(objectionTo(chain, [path.join(tempFolder(), 'out')])).toContain('outside the declared outputs');
});

it('does not restore through a link at or above an output', async () => {
  const outside = tempFolder();
  const p = cached({ a: { ...COPY, generates: ['up/out'], cmds: ['test -L up || (mkdir -p up/out; cp in up/out)'] } });
  await p.run(['a']);
  for (const [link, ran] of [
    ['up/out', []],
    ['up', ['a']],
  ] as const) {
    p.remove(link);
    fs.symlinkSync(outside, p.at(link));
    expect([await p.ran(['a']), fs.readdirSync(outside)]).toEqual([ran, []]);
  }
});
