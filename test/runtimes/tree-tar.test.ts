import fs from 'node:fs';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { packMembers } from '../../daemon/runtimes/container/tree-tar';
import { sha256 } from '../../daemon/system/hash';
import { tempFolder } from '../rigs/files';

it.each([true, false])('packs no file that has changed since its scan, with a settled stamp: %s', async (isSettled) => {
  const file = path.join(tempFolder(), 'f');
  fs.writeFileSync(file, 'scanned');
  fs.utimesSync(file, 1, 1);
  const item = { ...fs.statSync(file), path: file, kind: 'file' as const, content: sha256('scanned'), isSettled };
  const pack = () => buffer(packMembers([{ name: 'f', item }], { uid: 0, gid: 0 }));
  expect((await pack()).toString('latin1', 512, 519)).toBe('scanned');
  for (const text of ['changed', 'short']) {
    fs.writeFileSync(file, text);
    await expect(pack()).rejects.toThrow('changed while it was being sent');
  }
});
