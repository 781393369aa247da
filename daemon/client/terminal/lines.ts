// biome-ignore-all lint/suspicious/noControlCharactersInRegex: escapes are what this file reads
import { stripVTControlCharacters } from 'node:util';
import { isTerminalLog, type TerminalSize } from '../../../schema/terminal';
import { RedrawnLines } from './redrawn-lines';

const COLOUR = /\x1b\[[\d;:]*m/g;
/** Anything but text, tabs, colours, and the erasing of a line's rest that some tools put after each colour. */
const MOVES = /[\b\r\x07]|\x1b(?!\[[\d;:]*m|\[0?K)/;
const RESET = /^\x1b\[0*m$/;
const MOST_CARRIED = 8;
const LONGEST_LINE = 64 * 1024;
/** For a log whose terminal is not known. Too wide does less harm than too narrow, where lines would wrap. */
const UNKNOWN_SIZE = { columns: 500, rows: 50 };

interface LineOptions {
  size?: TerminalSize;
  /** Without colours. */
  isPlain?: boolean;
  /** The rows that have no end yet or may be redrawn, such as a prompt or a progress bar. */
  onUnfinished?(rows: string[]): void;
}

/** A terminal's log as the lines that it would leave on a screen, which can stand among others. Other logs pass as they are. */
export function asLines(log: string, chunks: AsyncIterable<Buffer>, options: LineOptions = {}): AsyncIterable<Buffer> {
  return isTerminalLog(log) ? linesOf(chunks, options) : chunks;
}

async function* linesOf(
  chunks: AsyncIterable<Buffer>,
  { size = UNKNOWN_SIZE, isPlain, onUnfinished }: LineOptions,
): AsyncGenerator<Buffer> {
  const decoder = new TextDecoder();
  const shown = (line: string) => (isPlain ? stripVTControlCharacters(line) : line);
  const joined = (lines: string[]) => Buffer.from(lines.map((line) => `${shown(line)}\n`).join(''));
  let colours: string[] = [];
  /** Another task's line may come next, so each sets its own colours and ends them. */
  const closed = (line: string) => {
    const text = colours.join('') + line;
    for (const [code] of line.matchAll(COLOUR))
      colours = RESET.test(code) ? [] : [...colours.filter((other) => other !== code), code].slice(-MOST_CARRIED);
    return colours.length ? `${text}\x1b[0m` : text;
  };
  // Most programs never move the cursor, and need no emulator.
  let redrawn: RedrawnLines | undefined;
  let rest = '';
  try {
    for await (const chunk of chunks) {
      rest += decoder.decode(chunk, { stream: true });
      let lines: string[] = [];
      if (!redrawn) {
        const parts = rest.split(/\r*\n/);
        const last = parts.length - 1;
        const moving = parts.findIndex((part, index) => MOVES.test(index < last ? part : part.replace(/\r$/, '')));
        lines = parts.splice(0, moving < 0 ? last : moving).map(closed);
        rest = parts.join('\r\n');
        if (moving >= 0) {
          redrawn = new RedrawnLines(await import('./emulator'), size);
          rest = colours.join('') + rest;
        } else if (rest.length > LONGEST_LINE) {
          lines.push(closed(rest));
          rest = '';
        }
      }
      if (redrawn) {
        lines = lines.concat(await redrawn.write(rest));
        rest = '';
      }
      onUnfinished?.((redrawn?.unfinished ?? (rest ? [`${colours.join('')}${rest.trimEnd()}\x1b[0m`] : [])).map(shown));
      if (lines.length) yield joined(lines);
    }
  } finally {
    onUnfinished?.([]);
  }
  const lines = redrawn?.end() ?? (stripVTControlCharacters(rest) ? [closed(rest.trimEnd())] : []);
  if (lines.length) yield joined(lines);
}
