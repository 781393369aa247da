/** An endless line is broken after this many bytes, so that it need not be held in memory. */
const LONGEST_LINE = 64 * 1024;

/** Whole lines, each behind a prefix. It works on bytes, so what is not UTF-8 passes unharmed. */
export async function* prefixLines(chunks: AsyncIterable<Buffer>, prefix: string): AsyncGenerator<Buffer> {
  const lead = Buffer.from(prefix).toString('latin1');
  const render = (lines: string) => Buffer.from(`${lead}${lines.replaceAll('\n', () => `\n${lead}`)}\n`, 'latin1');
  let rest = '';
  for await (const chunk of chunks) {
    rest += chunk.toString('latin1');
    const end = rest.lastIndexOf('\n');
    if (end >= 0) yield render(rest.slice(0, end));
    rest = rest.slice(end + 1);
    if (rest.length < LONGEST_LINE) continue;
    // Not in the middle of a character.
    const cut = rest.search(/[\xc0-\xff][\x80-\xbf]{0,2}$|$/);
    yield render(rest.slice(0, cut));
    rest = rest.slice(cut);
  }
  if (rest) yield render(rest);
}
