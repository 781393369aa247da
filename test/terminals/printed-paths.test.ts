import path from 'node:path';
import { expect, it } from 'vitest';
import { PrintedFolders } from '../../extension/terminals/printed-folders';
import { filesIn, withLeadingPath } from '../../extension/terminals/printed-paths';
import { tempFolder, writeFiles } from '../rigs/files';

const FILES = ['a.ts', 'sub/a.ts', 'page.tsx', '(auth)/page.tsx', '[id].tsx', 'b.py', 'my app/c.test.js', 'Sum.java'];

function workspace() {
  const dir = tempFolder();
  writeFiles(dir, Object.fromEntries(FILES.map((file) => [file, ''])));
  return dir;
}

it.each([
  ['build | a.ts:3:14 - error', 'a.ts 3 14'],
  ['(auth)/page.tsx(2,1): error', '(auth)/page.tsx 2 1'],
  ['x | [id].tsx(2,1): error', '[id].tsx 2 1'],
  ['  File "b.py", line 3, in <module>', 'b.py 3'],
  ['    at run (DIR/my app/c.test.js:5:9)', 'my app/c.test.js 5 9'],
  ['    at file://DIR/my%20app/c.test.js:5:9', 'my app/c.test.js 5 9'],
  ['[ERROR] DIR/Sum.java:[7,2] no symbol', 'Sum.java 7 2'],
  ['copied a.ts to sub/a.ts.', 'a.ts; sub/a.ts'],
  ['other/a.ts:1 and a.ts.map, v1.2', ''],
])('finds the places in %s', (line, expected) => {
  const dir = workspace();
  const places = [...filesIn(line.replace('DIR', dir), [dir])];
  const told = places.map(({ file, line, column }) => [path.relative(dir, file), line, column].join(' ').trim());
  expect(told.join('; ')).toBe(expected);
});

it("knows each line's folder, while logs take turns", () => {
  const folders = new PrintedFolders();
  folders.take('1', '\x1b[36mone | \x1b[0mswage: in folder sub');
  folders.take('2', 'two | a.ts:1');
  folders.take('1', '\x1b[36mone | \x1b[0m\ta.ts:2');
  folders.take('1', 'one | swage: in folder .');
  folders.take('1', 'one | a.ts:3');
  expect(['two | a.ts:1', 'one |    a.ts:2', 'one | a.ts:3'].map((line) => folders.of(line))).toEqual([
    '.',
    'sub',
    '.',
  ]);
});

it('gives a problem matcher the path from the workspace folder', () => {
  const dir = workspace();
  const shown = (line: string) => withLeadingPath(line, [`${dir}/sub`, dir], (file) => path.relative(dir, file));
  expect(shown('\x1b[96ma.ts\x1b[0m:\x1b[93m1\x1b[0m:7 - error')).toBe(
    '\x1b[96msub/a.ts\x1b[0m:\x1b[93m1\x1b[0m:7 - error',
  );
  expect(shown(`${dir}/(auth)/page.tsx(2,1): error`)).toBe('(auth)/page.tsx(2,1): error');
  expect(shown('see a.ts:1')).toBe('see a.ts:1');
});
