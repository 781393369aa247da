import path from 'node:path';
import fc from 'fast-check';
import picomatch from 'picomatch';
import { expect, it } from 'vitest';
import { boundedMatcher } from '../../daemon/analysis/patterns/bounded-regex';
import { globMatcher } from '../../daemon/analysis/patterns/glob';
import { analysed } from '../rigs/analysis';

const MANY = 'a'.repeat(250);
const withIgnoreFile = (text: string) => analysed({ tasks: { a: { build: {} } } }, { '.dockerignore': text });

it.each([
  ['[user-id]/**', '[user-id]/page.tsx', 'user/page.tsx'],
  ['[id]/*.ts', '[id]/a.ts', 'id/a.ts'],
  ['[id]/*.ts', 'd/a.ts', 'x/a.ts'],
  ['(shop)/[[...slug]]/[a-b]/*', '(shop)/[[...slug]]/[a-b]/x', '(shop)/slug/a/x'],
  ['{[...all],b}/*', '[...all]/x', 'all/x'],
  ['\\[id\\]/*', '[id]/x', 'i/x'],
  ['[ab]?[[:digit:]]', 'ax1', 'a1'],
  ['v{1..12}', 'v11', 'v13'],
  ['v{a..c}', 'vb', 'vd'],
  ['**/*.ts', 'a\nb/c.ts', 'a\nb/c.js'],
  [`${'*a'.repeat(30)}*b`, `${MANY}b`, MANY],
  [`${'**/a/'.repeat(30)}b`, `${'a/'.repeat(200)}b`, `${'a/'.repeat(200)}c`],
  [`${'{a,a}'.repeat(100)}b`, `${'a'.repeat(100)}b`, MANY],
  [`${'+(a|b)'.repeat(30)}c`, `${MANY}c`, MANY],
  [`!(${'*a'.repeat(30)}b)`, MANY, `${MANY}b`],
])('%j matches the one and not the other', (glob, taken, left) => {
  expect([taken, left].map(globMatcher(glob))).toEqual([true, false]);
});

it('matches alike whichever engine is used', () => {
  const piece = fc.constantFrom('a', 'b', '.', '/', '*', '?', '**/', '{a,b/}', '[ab]', '!(a|b*)', '+(a|b)', '?(a)');
  const name = fc.array(fc.constantFrom('a', 'b', '.', '/'), { maxLength: 8 });
  const property = fc.property(fc.array(piece, { minLength: 1, maxLength: 5 }), name, (pieces, letters) => {
    const regex = picomatch.makeRe(pieces.join(''), { dot: true, nonegate: true });
    // So many ways of matching nothing that the built-in engine is never trusted.
    const matches = boundedMatcher(`^${'(?:|)'.repeat(30)}${regex.source}`);
    expect(matches(letters.join(''))).toBe(regex.test(letters.join('')));
  });
  fc.assert(property, { numRuns: 1000 });
});

it.each([
  '*'.repeat(5000),
  `${'{a,'.repeat(99)}${'}'.repeat(99)}`,
  '*{1..99999999}',
  '*{1..999}'.repeat(99),
  '*!(*a).x'.repeat(40),
])('refuses the glob %# with its place', (glob) => {
  const a = analysed(`tasks:\n  a:\n    src: ['${glob}']\n    generates: ['out/${glob}']`);
  expect(a.messages()).toEqual([
    expect.stringMatching(/^swage.yaml:3:11: /),
    expect.stringMatching(/^swage.yaml:4:17: /),
  ]);
});

it.each([
  ['/dist/\r\n# src', 'dist/a', 'src/dist'],
  ['**/*.log\n!keep.log', 'a/b.log', 'keep.log'],
  ['*\n!src/main', 'src/other', 'src'],
  ['c++/(a)/[xy]?', 'c++/(a)/x1/z', 'c/a/x1'],
  [`${'*a'.repeat(30)}b`, `${MANY}b`, MANY],
  [`${'**/'.repeat(30)}b`, `${'a/'.repeat(99)}b`, `${'a/'.repeat(99)}c`],
])('the .dockerignore %j leaves out the one and not the other', (text, ignored, kept) => {
  const a = withIgnoreFile(text);
  expect([ignored, kept].map((file) => a.task('a').build.isIgnored(path.join(a.dir, file)))).toEqual([true, false]);
});

it('names the line of a malformed .dockerignore', () => {
  expect(withIgnoreFile('a\n[z-a]').messages()).toEqual([expect.stringMatching(/^\.dockerignore:2:1: .*malformed/)]);
});
