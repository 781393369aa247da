// What is done in pieces, or by a shorter way, gives what the plain way gives.
import fs from 'node:fs';
import path from 'node:path';
import fc from 'fast-check';
import { expect, it, onTestFinished, vi } from 'vitest';
import { resolvePortable } from '../../daemon/analysis/paths';
import { StateFiles } from '../../daemon/cache/task-states';
import { sha256 } from '../../daemon/system/hash';
import { jsonPieces } from '../../daemon/system/json';
import { advance, metered } from '../../daemon/system/meter';
import { type ScannedEntry, Snapshot } from '../../daemon/workspace/scan/snapshot';
import { addToManifest, isPackedUnchanged, pack, type StatManifest } from '../../daemon/workspace/scan/stat-manifest';
import { tempFolder } from '../rigs/files';

const SEEDED = { seed: 1, numRuns: 200 };
const names = Array.from({ length: 2500 }, (_, index) => `f${index}`);

it('writes the JSON that JSON.stringify writes', () => {
  const isSame = (value: unknown) => [...jsonPieces(value)].join('') === JSON.stringify(value);
  fc.assert(fc.property(fc.jsonValue(), isSame), SEEDED);
  const wide = Object.fromEntries(names.map((name) => [name, name.repeat(20)]));
  expect(isSame({ none: undefined, names, inner: { wide, even: names.slice(500) } })).toBe(true);
});

it('resolves a path as path.resolve does', () => {
  const relative = fc.array(fc.constantFrom('a', '.b', '.', '..', '...', '')).map((parts) => parts.join('/'));
  const isSame = (from: string, to: string) => resolvePortable(from, to) === path.resolve(from, to);
  fc.assert(fc.property(fc.constantFrom('/', '/w'), relative, isSame), SEEDED);
});

it('keeps the digest of many files, which keys are made of', () => {
  const items = names.map((name) => ({ path: `/w/${name}`, kind: 'folder' }) as ScannedEntry);
  const lines = names.map((name) => `${name}\0d`).sort();
  expect([new Snapshot('/w', items).digest, new Snapshot('/w', []).digest]).toEqual([
    sha256(lines.join('\0')),
    sha256(''),
  ]);
});

it('sees a change in the last part of a packed manifest', () => {
  const [folder, other] = [tempFolder(), tempFolder()];
  const manifest: StatManifest = {
    paths: [],
    stamps: [],
    folders: [other, other, folder].map((path) => ({ path, names: [] })),
  };
  for (const name of names) addToManifest(manifest, path.join(`${folder}-more`, name), undefined);
  const parts = pack(manifest);
  onTestFinished(() => fs.rmSync(`${folder}-more`, { recursive: true, force: true }));
  expect(isPackedUnchanged(parts)).toBe(true);
  for (const made of [path.join(folder, 'new'), path.join(`${folder}-more`, 'f2499')]) {
    fs.mkdirSync(made, { recursive: true });
    expect(isPackedUnchanged(parts)).toBe(false);
    fs.rmdirSync(made);
  }
});

it('reads a large state again when its memory has been taken back', () => {
  const states = new StateFiles<string[]>(tempFolder(), { isSeldomRead: true });
  const value = ['x'.repeat(9 * 2 ** 20)];
  states.set('a', value);
  vi.spyOn(WeakRef.prototype, 'deref').mockReturnValueOnce(undefined);
  const again = states.get('a');
  expect([again === value, again?.[0] === value[0]]).toEqual([false, true]);
});

it('tells of long work only, and takes that back at its end', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const heard: string[] = [];
  for (const ms of [300, 500])
    await metered({ activity: (text) => heard.push(text) }, 'storing', { files: 4, bytes: 4096 }, async ({ count }) => {
      advance(count, { files: 1, bytes: 1024 });
      vi.advanceTimersByTime(ms);
    });
  expect(heard).toEqual(['storing 4 files (25% of 4 KiB)', '']);
});
