// A command's end is told in the stream of its output, so that nothing that it printed can come after.
import { randomUUID } from 'node:crypto';

/** Begins with a control character, so that the end of a chunk is seldom held back as its possible start. */
export function newMark(): string {
  return `\x1e${randomUUID()}`;
}

/** Output as it is, and a number for each line end that `mark` and an exit code come before. */
export async function* splitAtExits(
  chunks: AsyncIterable<{ data: Buffer }>,
  mark: string,
): AsyncGenerator<Buffer | number> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const { data } of chunks) {
    rest = rest.length ? Buffer.concat([rest, data]) : data;
    while (rest.length) {
      const start = startOf(mark, rest);
      if (start > 0) yield rest.subarray(0, start);
      rest = rest.subarray(start);
      const end = rest.indexOf('\n');
      if (end < 0) break;
      yield Number(rest.toString('latin1', mark.length, end));
      rest = rest.subarray(end + 1);
    }
  }
  if (rest.length) yield rest;
}

/** Of the mark, or of as much of it as the data ends with. */
function startOf(mark: string, data: Buffer): number {
  const whole = data.indexOf(mark);
  if (whole >= 0) return whole;
  let start = Math.max(0, data.length - mark.length);
  while (!mark.startsWith(data.toString('latin1', start))) start++;
  return start;
}
