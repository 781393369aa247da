import path from 'node:path';
import fc from 'fast-check';
import { expect, it, onTestFinished, vi } from 'vitest';
import { resolvePortable } from '../../daemon/analysis/paths';
import { StateFiles } from '../../daemon/cache/task-states';
import { sha256 } from '../../daemon/system/hash';
import { jsonPieces, parsePieces } from '../../daemon/system/json';
import { advance, metered } from '../../daemon/system/meter';
import { type ScannedEntry, Snapshot } from '../../daemon/workspace/scan/snapshot';
import { tempFolder } from '../rigs/files';

const SEEDED = { seed: 1, numRuns: 200 };
const names = Array.from({ length: 2500 }, (_, index) => `f${index}`);

it('writes the JSON that JSON.stringify writes, in lines, and reads it back', () => {
  const isSame = (value: unknown) => {
    const [text, plain] = [[...jsonPieces(value)].join(''), JSON.stringify(value)];
    return text.replaceAll('\n', '') === plain && JSON.stringify(parsePieces(Buffer.from(text))) === plain;
  };
  fc.assert(fc.property(fc.jsonValue(), isSame), SEEDED);
  const wide = Object.fromEntries(names.map((name) => [name, name.repeat(20)]).concat([['__proto__', '[\n]{']]));
  for (const value of [names, wide]) expect(isSame(value)).toBe(true);
  expect([...jsonPieces({ wide })].join('').split('\n')).toHaveLength(5);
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

it("reads a large state's bulk again when its memory has been taken back, but never that of a later state", () => {
  const states = new StateFiles<{ bulk?: string[] }>(tempFolder(), 'bulk');
  const bulk = ['x'.repeat(9 * 2 ** 20)];
  states.set('a', { bulk });
  const state = states.get('a');
  const deref = vi.spyOn(WeakRef.prototype, 'deref');
  onTestFinished(() => deref.mockRestore());
  deref.mockReturnValueOnce(undefined);
  const again = state?.bulk;
  expect([again === bulk, again?.[0] === bulk[0]]).toEqual([false, true]);
  states.set('a', { bulk: ['later'] });
  deref.mockReturnValueOnce(undefined);
  expect(state?.bulk).toBeUndefined();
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
