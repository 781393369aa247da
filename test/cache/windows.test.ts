// What can be tested of Windows' files on any system. The rest is in test/windows.
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { decodeEntry, encodeEntry } from '../../daemon/cache/entry';
import type { FileEntry } from '../../daemon/workspace/scan/snapshot';
import { linkTypesAmong } from '../../daemon/workspace/write/link-types';
import { project, tempFolder } from '../rigs/project';

const OUTPUTS = ['out', 'out/bin', 'out/bin/tool'];

/** Runs a task, changes the modes in its entry if asked to, and gives the modes that a restore leaves. */
async function restoredModes(last: string, storedMode?: number): Promise<number[]> {
  const a = { src: ['swage.yaml'], generates: ['out'], cmds: ['mkdir -p out/bin; echo tool > out/bin/tool', last] };
  const p = project({ 'swage.yaml': { tasks: { a } } });
  await p.swage(['a', '--no-daemon']);
  for (const item of storedMode
    ? fs.readdirSync(path.join(p.home, 'cache'), { recursive: true, withFileTypes: true })
    : []) {
    const file = path.join(item.parentPath, item.name);
    const entry = item.isFile() && decodeEntry(fs.readFileSync(file));
    if (!entry) continue;
    const outputs = entry.outputs.map((each) => ({ ...each, mode: storedMode }));
    fs.writeFileSync(file, [...encodeEntry({ ...entry, outputs })].join(''));
  }
  p.remove('out');
  expect((await p.json(['a', '--no-daemon'])).tasks).toMatchObject([{ phase: 'cached' }]);
  return OUTPUTS.map((name) => fs.statSync(path.join(p.dir, name)).mode & 0o777);
}

it('restores what release 0.1.0 stored on Windows as folders that can be entered, and programs', async () => {
  expect(await restoredModes('chmod 700 out out/bin', 0o666)).toEqual([0o755, 0o755, 0o755]);
});

it('keeps the same mode of a file in an entry from another system', async () => {
  expect(await restoredModes('chmod 750 out out/bin; chmod 666 out/bin/tool')).toEqual([0o750, 0o750, 0o666]);
});

it('tells Windows which links lead to folders, also to those that are yet to be made', () => {
  const root = tempFolder();
  fs.mkdirSync(path.join(root, 'there'));
  const entry = (name: string, kind: FileEntry['kind'], content = ''): FileEntry => ({
    path: path.join(root, name),
    kind,
    content,
    mode: 0o755,
    size: 0,
  });
  const targets = { toThere: 'there', toNew: 'new', toLink: 'toNew', toFile: 'file', broken: 'none', loop: 'loop' };
  const links = Object.entries(targets).map(([name, target]) => entry(name, 'link', target));
  const typeOf = linkTypesAmong([...links, entry('new', 'folder'), entry('file', 'file')]);
  expect(links.map(typeOf)).toEqual(['dir', 'dir', 'dir', 'file', 'file', 'file']);
});
