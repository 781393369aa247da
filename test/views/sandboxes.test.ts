import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { freeNameFor, sandboxLookOf, sideTextOf } from '../../extension/views/sandbox-looks';
import { SANDBOX_NAME } from '../../schema/sandboxes';

const sandbox = (state: string, db: string, more = {}) => ({
  task: 'test',
  image: 'node:22',
  state,
  services: [{ name: 'db', state: db }],
  idleMs: 60_000,
  ...more,
});

describe('the look of a sandbox', () => {
  it('is good only while it and its services run', () => {
    expect(sandboxLookOf(sandbox('running', 'running'))).toMatchObject({ text: 'running · test', tone: 'good' });
    expect(sandboxLookOf(sandbox('running', 'stopped'))).toMatchObject({
      text: 'running · db stopped · test',
      tone: 'stale',
    });
    const silent = sandboxLookOf(sandbox('unknown', 'unknown', { environment: 'team', problem: 'no answer' }));
    expect(silent).toMatchObject({ text: 'unknown · test · team', tone: 'unknown' });
    expect(silent.details).toContain('no answer');
  });

  it.each([
    ['a mode', 'executable', 'utf8', 'same'],
    ['a file that became a link', 'link', 'utf8', 'same'],
    ['bytes of one length', 'file', 'base64', 'AAAB'],
  ])('shows a difference in %s', (_, after, encoding, content) => {
    const change = { path: 'a', before: 'file', after };
    const sides = { before: { encoding, content: 'same' }, after: { encoding, content } };
    expect(sideTextOf(change, 'after', sides)).not.toBe(sideTextOf(change, 'before', sides));
  });

  it('offers a name that is valid and free', () => {
    expect(freeNameFor('@shop/api:test', ['shop-api-test'])).toBe('shop-api-test-2');
    fc.assert(
      fc.property(fc.string({ unit: 'grapheme', maxLength: 60, size: 'max' }), (task) => {
        expect(freeNameFor(task, [freeNameFor(task, [])])).toMatch(SANDBOX_NAME);
      }),
    );
  });
});
