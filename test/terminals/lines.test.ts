import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { asLines } from '../../daemon/client/terminal/lines';

const size = { columns: 20, rows: 6 };
const read = async (chunks: (string | Buffer)[], options = {}) =>
  (
    await buffer(asLines('1t', Readable.from(chunks.map((chunk) => Buffer.from(chunk))), { size, ...options }))
  ).toString();
const UP = '\x1b[1A\x1b[K';
const numbered = Array.from({ length: 20 }, (_, index) => `line ${index}\n`).join('');

it.each([
  ['lines', 'a\tb\r\n\r\nc', 'a\tb\n\nc\n'],
  ['a progress bar', 'start\r\n10%\r50%\r100%\r\ndone\r\n', 'start\n100%\ndone\n'],
  ['a spinner', 'wait |\b/\b-\b \r\n', 'wait\n'],
  [
    'a redrawn block',
    `\x1b[?25l0 of 2\r\n0s\r\n${UP}${UP}✓ a\r\n1 of 2\r\n1s\r\n${UP}${UP}✓ b\r\n\x1b[?25h`,
    '✓ a\n✓ b\n',
  ],
  [
    'a cleared screen',
    'first\r\n\x1b[2J\x1b[3J\x1b[Hsecond\r\n\x1bcthird\r\n\x1b[1;1H\x1b[0Jfourth',
    'first\nsecond\nthird\nfourth\n',
  ],
  [
    'wrapped lines',
    `\r${'word '.repeat(9)}end\r\nx${'日本語'.repeat(5)}\r\n`,
    `${'word '.repeat(9)}end\nx${'日本語'.repeat(5)}\n`,
  ],
  ['more than a screenful', `\x1b[?25l${numbered.replaceAll('\n', '\r\n')}`, numbered],
  ['a full-screen program', 'before\r\n\x1b[?1049h\x1b[Hmenu\r\n\x1b[?1049lafter\r\n', 'before\nafter\n'],
  ['a title and a link', '\x1b]0;title\x07\x1b]8;;http://a\x1b\\text\x1b]8;;\x1b\\\r\n', 'text\n'],
])('leaves of %s what a screen would, however it is cut', async (_, printed, lines) => {
  expect(await read([printed], { isPlain: true })).toBe(lines);
  expect(
    await read(
      [...Buffer.from(printed)].map((byte) => Buffer.of(byte)),
      { isPlain: true },
    ),
  ).toBe(lines);
});

it('gives each line its own colours', async () => {
  expect(await read(['\x1b[31ma\r\nb\x1b[0m\r\nc\r\n'])).toBe('\x1b[31ma\x1b[0m\n\x1b[31mb\x1b[0m\nc\n');
  expect(await read(['x\r\x1b[1;38;5;200ma\r\nb\x1b[0m c'])).toBe(
    '\x1b[0;1;38;5;200ma\x1b[0m\n\x1b[0;1;38;5;200mb\x1b[0m c\n',
  );
});

it('tells of rows that have no end yet', async () => {
  const told: string[][] = [];
  await read(['a\r\nName? ', '\r\x1b[K50%'], { isPlain: true, onUnfinished: (rows: string[]) => told.push(rows) });
  expect(told).toEqual([['Name?'], ['50%'], []]);
});
