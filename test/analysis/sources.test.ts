import path from 'node:path';
import { expect, it } from 'vitest';
import { isSource, mayHoldSources } from '../../daemon/analysis/patterns/sources';
import { analysed } from '../rigs/analysis';

it.each([
  [['src'], 'src/x/.hidden', 'src2/a'],
  [['src/**/*.ts'], 'src/x/y.ts', 'src/x/y.js'],
  [['**/*.ts'], 'src/a1.ts', 'src/a1.tsx'],
  [['./src/a*.ts'], 'src/a1.ts', 'src/x/a1.ts'],
  [['src/{a1,z}.ts'], 'src/a1.ts', 'src/a2.ts'],
  [['{src/a,lib/b}/*.ts'], 'lib/b/c.ts', 'lib/a/c.ts'],
  [['src/a?.[jt]s'], 'src/a1.js', 'src/a12.js'],
  [['src/!(old).ts'], 'src/new.ts', 'src/old.ts'],
  [['packages/*/src'], 'packages/a/src/deep/x', 'packages/a/dist/x'],
  [['app/*/(auth)/*.ts'], 'app/x/(auth)/a.ts', 'app/x/auth/a.ts'],
  [['*/caf\u00e9 *'], 'a b/cafe\u0301 1', 'a b/cafe 1'],
  [['*/cafe\u0301 *'], 'a b/caf\u00e9 1', 'a b/cafe 1'],
  [['src', '!**/*.test.ts'], 'src/a.ts', 'src/a.test.ts'],
  [['!src/generated', 'src'], 'src/a.ts', 'src/generated/a.ts'],
])('%j takes %s and not %s', (src, taken, left) => {
  const a = analysed({ tasks: { a: { src } } });
  const { sources } = a.task('a');
  expect([taken, left].map((file) => isSource(sources, path.join(a.dir, file)))).toEqual([true, false]);
  expect(mayHoldSources(sources, path.dirname(path.join(a.dir, taken)))).toBe(true);
});

it('does not enter folders that cannot hold a match', () => {
  const a = analysed({ tasks: { a: { src: ['*.json', 'src/**', '!src/vendor'] } } });
  const enters = (folder: string) => mayHoldSources(a.task('a').sources, path.join(a.dir, folder));
  expect(['node_modules', 'src/vendor', 'src/a/b'].filter(enters)).toEqual(['src/a/b']);
});

it('starts an absolute glob at the top of the file system', () => {
  const a = analysed({ tasks: { a: { src: ['/*.txt'] } } });
  const takes = (folder: string) => isSource(a.task('a').sources, path.resolve(folder, 'x.txt'));
  expect([takes('/'), takes(a.dir)]).toEqual([true, false]);
});
