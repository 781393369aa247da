import fc from 'fast-check';
import { expect, it } from 'vitest';
import { MaskFilter, Masks } from '../../daemon/runs/masking';

const RUNS = { seed: 20_240_607, numRuns: 500 };
const cuts = fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 1 });

function masksOf(...secrets: (string | Uint8Array)[]): Masks {
  const masks = new Masks();
  for (const secret of secrets) masks.add(Buffer.from(secret));
  return masks;
}

/** Writes `text` in pieces of the given sizes, over and over. */
function filtered(masks: Pick<Masks, 'patterns'>, text: string | Uint8Array, sizes = [Infinity]): string {
  const [filter, bytes, pieces] = [new MaskFilter(masks), Buffer.from(text), [] as Uint8Array[]];
  for (let at = 0, turn = 0; at < bytes.length; turn++) {
    const start = at;
    at += sizes[turn % sizes.length];
    pieces.push(filter.push(bytes.subarray(start, at)));
  }
  return Buffer.concat([...pieces, filter.flush()]).toString('latin1');
}

/** One mask for each group of matches that overlap. */
function expected(patterns: string[], text: string): string {
  let [result, end] = ['', 0];
  for (let at = 0; at < text.length; at++) {
    const length = Math.max(0, ...patterns.filter((each) => text.startsWith(each, at)).map((each) => each.length));
    if (at >= end) result += length ? '***' : text[at];
    end = Math.max(end, at + length);
  }
  return result;
}

it('masks every match and nothing else, however the writes are cut', () => {
  // With few letters, patterns overlap each other and themselves.
  const word = (minLength: number, maxLength: number) =>
    fc.string({ unit: fc.constantFrom('a', 'b', '\n'), minLength, maxLength, size: 'max' });
  const small = fc.array(fc.integer({ min: 1, max: 7 }), { minLength: 1 });
  fc.assert(
    fc.property(fc.array(word(1, 6), { maxLength: 4 }), word(0, 50), small, (patterns, text, sizes) => {
      expect(filtered({ patterns }, text, sizes)).toBe(expected(patterns, text));
    }),
    { ...RUNS, numRuns: 3000 },
  );
});

it('masks base64 wherever the secret starts and wherever the lines wrap', () => {
  const bytes = (minLength: number, maxLength: number) =>
    fc.uint8Array({ min: 33, max: 126, minLength, maxLength, size: 'max' });
  const wrap = fc.tuple(fc.constantFrom(60, 64, 76, 10_000), fc.constantFrom('\n', '\r\n'));
  fc.assert(
    fc.property(bytes(8, 200), bytes(0, 80), bytes(0, 9), wrap, cuts, (secret, before, after, [width, end], sizes) => {
      const encoded = Buffer.concat([before, secret, after]).toString('base64');
      const text = encoded.replace(new RegExp(`.{1,${width}}`, 'g'), `$&${end}`);
      const output = filtered(masksOf(secret), text, sizes);
      expect(output).toBe(filtered(masksOf(secret), text));
      // A character at either edge also holds bits of what is beside the secret.
      const most = encoded.length - Math.floor((secret.length * 4) / 3) + 1;
      expect(output.replace(/[*\r\n]/g, '').length).toBeLessThanOrEqual(most);
    }),
    RUNS,
  );
});

it('passes other bytes unharmed, UTF-8 or not', () => {
  fc.assert(
    fc.property(fc.uint8Array({ maxLength: 300, size: 'max' }), cuts, (bytes, sizes) => {
      expect(filtered(masksOf('correct horse'), bytes, sizes)).toBe(Buffer.from(bytes).toString('latin1'));
    }),
    RUNS,
  );
});

it.each([
  ['a line of several', 'first line\nsecond line\n', 'x second line\r\n', 'x ***\r\n'],
  ['JSON', 'say "hello"\n', JSON.stringify('say "hello"'), '"***"'],
  ['a URL', 'p@ss/wörd\n', `?p=${encodeURIComponent('p@ss/wörd')}`, '?p=***'],
  ['a form', 'made up!~*', 'made+up%21%7E*', '***'],
  ["a URL by Python's quote", 'made/up key+!', 'made/up%20key%2B%21', '***'],
  ["a query by Python's urlencode", 'made/up key~*', 'made%2Fup+key~%2A', '***'],
  ["a URL's password", 'made/up+key=', 'https://me:made%2Fup+key%3D@host', 'https://me:***@host'],
  ['JSON in ASCII', 'pässword', '"p\\u00e4ssword"', '"***"'],
  ['JSON that is safe in HTML', 'pass&word', '"pass\\u0026word"', '"***"'],
  ['base64 without the line end of its file', 'hunter2-hunter2\n', btoa('hunter2-hunter2'), '***'],
  ['base64 with it', 'hunter2-hunter2\n', btoa('hunter2-hunter2\n'), '***'],
  ['a value whose last byte is a space in latin1', 'voilà', 'voilà!', '***!'],
  ['a short value', 'abc', 'abc abd', '*** abd'],
  ['nothing for an empty value', '\n', 'a\nb', 'a\nb'],
])('masks %s', (_, secret, text, masked) => {
  expect(masksOf(secret).hide(text)).toBe(masked);
});

it('shows no part of a secret in any range of a file that is read with a margin', () => {
  const secret = 'x'.repeat(70);
  const masks = masksOf(secret);
  const wrapped = btoa(secret).replace(/.{64}/, '$&\n');
  const file = Buffer.from(['', secret, wrapped, ''].join('.'.repeat(300)));
  const offset = fc.nat({ max: file.length });
  fc.assert(
    fc.property(offset, offset, (a, b) => {
      const [from, to] = [Math.min(a, b), Math.max(a, b)];
      const start = Math.max(0, from - masks.margin);
      const shown = masks.hideIn(file.subarray(start, to + masks.margin), from - start, to - start).toString();
      expect(shown).toBe(file.toString('latin1', from, to).replace(/[^.]+/g, '***'));
    }),
    RUNS,
  );
});

it('holds back only what may be the start of a secret', () => {
  const filter = new MaskFilter(masksOf('dummy-secret'));
  const push = (text: string) => Buffer.from(filter.push(Buffer.from(text))).toString();
  expect(['started\n', 'a dum', 'my-secret', ' dum', 'b\n'].map(push)).toEqual([
    'started\n',
    'a ',
    '***',
    ' ',
    'dumb\n',
  ]);
});
