import { applyPatch, createPatch } from 'diff';
import { expect, it } from 'vitest';
import { recounted } from '../../daemon/mcp/recount';

const head = '--- a/x\n+++ b/x\n';

it('counts the lines of each hunk anew', () => {
  expect(recounted(`${head}@@ -1,9 +1 @@\n a\n\n-b\n+c\n+d\n\n${head}@@ -0,0 +1,5 @@\n+e\n\\ No newline\n`)).toBe(
    `${head}@@ -1,3 +1,4 @@\n a\n\n-b\n+c\n+d\n${head}@@ -0,0 +1,1 @@\n+e\n\\ No newline`,
  );
});

it.each([
  ['a\n\nb\n', 'a\n\nc'],
  ['a\r\nb\r\n', 'a\r\nc\r\n'],
  ['-- x\nb\n', '++ y\nb\n'],
  ['', 'a\n'],
  ['a\n', ''],
])('keeps the meaning of a patch from %j to %j', (before, after) => {
  expect(applyPatch(before, recounted(createPatch('x', before, after)))).toBe(after);
});

it.each(['@@ -1,3 +1,3 @@\n-a\nunmarked\n+b\n', '@@ -4,2 +4,3 @@\n+without context\n'])(
  'does not guess at %j',
  (hunk) => {
    expect(recounted(head + hunk)).toBe(head + hunk);
  },
);
