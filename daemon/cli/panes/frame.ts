// What the list and the chosen screen look like.
import { markedText, type Status } from '../../../schema/status';
import type { TerminalSize } from '../../../schema/terminal';
import { printable, type Style, TONE_COLOURS } from '../../client/text/style';

export type Entry = Pick<Status, 'name' | 'tone' | 'text'>;

interface Frame {
  size: TerminalSize;
  entries: Entry[];
  chosen: number;
  /** Above the screen, and below it. */
  title: string;
  keys: string;
  screen: string[];
  style: Style;
}

/** It does not depend on the names, since a change would resize every program. */
function listWidth({ columns }: TerminalSize): number {
  return Math.min(30, Math.floor(columns / 4));
}

/** Where the chosen screen is, counted from 1. */
export function screenArea(size: TerminalSize): TerminalSize & { left: number; top: number } {
  const left = listWidth(size) + 3;
  return { left, top: 2, columns: Math.max(2, size.columns - left + 1), rows: Math.max(1, size.rows - 2) };
}

/** Each row clears itself, and may be too long: the terminal cuts it. */
export function rowsOf({ size, entries, chosen, title, keys, screen, style }: Frame): string[] {
  const width = listWidth(size);
  const room = size.rows - 1;
  const first = Math.max(0, chosen - room + 1);
  const oneLine = (text: string) => printable(text).replaceAll('\n', ' ');
  const listRow = (index: number) => {
    const entry = entries[index];
    if (!entry) return '';
    const [mark = ''] = markedText(entry);
    const free = Math.max(1, width - 3);
    const name = oneLine(entry.name);
    const shown = name.length > free ? `…${name.slice(name.length - free + 1)}` : name;
    const [state = ''] = oneLine(entry.text).split(/[\s:,]/);
    const gap = free - shown.length - state.length;
    const colour = TONE_COLOURS[entry.tone];
    const marked = index === chosen ? `\x1b[7m${shown}\x1b[0m` : shown;
    return `${style(colour, mark)} ${marked}${gap > 0 ? ' '.repeat(gap) + style(colour, state) : ''}`;
  };
  const beside = [style('bold', oneLine(title)), ...screen];
  return [
    ...Array.from(
      { length: room },
      (_, y) => `\x1b[2K${listRow(first + y)}\x1b[${width + 1}G${style('dim', '│')} ${beside[y] ?? ''}`,
    ),
    `\x1b[2K${style('dim', oneLine(keys))}`,
  ];
}
