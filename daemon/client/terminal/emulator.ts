// A bundle of its own, which is loaded only when there is a screen to keep.
import { type IBufferCell, type IBufferLine, Terminal } from '@xterm/headless';
import type { TerminalSize } from '../../../schema/terminal';

export function openEmulator({ columns, rows }: TerminalSize, scrollback: number): Terminal {
  // What was printed to a pipe has no carriage returns.
  return new Terminal({ cols: columns, rows, scrollback, convertEol: true, allowProposedApi: true, logLevel: 'off' });
}

/** A row as text with colours and no other escapes, without its blank end unless `isWhole`. */
export function textOfRow(row: IBufferLine | undefined, { columns = row?.length ?? 0, isWhole = false } = {}): string {
  let [text, blanks, style] = ['', '', ''];
  for (let x = 0; row && x < columns; x++) {
    const cell = row.getCell(x);
    if (!cell?.getWidth() || x + cell.getWidth() > columns) continue;
    const next = cell.isAttributeDefault() ? '' : styleOf(cell);
    const chars = cell.getChars();
    if (!next && !chars.trim()) {
      if (style) text += '\x1b[0m';
      style = '';
      // A wide character that did not fit leaves an empty cell, which is no space.
      if (chars || !isWhole || x < columns - 1) blanks += ' ';
      continue;
    }
    text += `${blanks}${next === style ? '' : `\x1b[0${next}m`}${chars || ' '}`;
    [blanks, style] = ['', next];
  }
  return `${text}${style && '\x1b[0m'}${isWhole ? blanks : ''}`;
}

function styleOf(cell: IBufferCell): string {
  const colour = (base: number, value: number, isRgb: boolean, isPalette: boolean) => {
    if (isRgb) return `;${base + 8};2;${value >> 16};${(value >> 8) & 255};${value & 255}`;
    if (!isPalette) return '';
    return value < 8 ? `;${base + value}` : value < 16 ? `;${base + 52 + value}` : `;${base + 8};5;${value}`;
  };
  return [
    cell.isBold() ? ';1' : '',
    cell.isDim() ? ';2' : '',
    cell.isItalic() ? ';3' : '',
    cell.isUnderline() ? ';4' : '',
    cell.isInverse() ? ';7' : '',
    cell.isInvisible() ? ';8' : '',
    cell.isStrikethrough() ? ';9' : '',
    colour(30, cell.getFgColor(), cell.isFgRGB(), cell.isFgPalette()),
    colour(40, cell.getBgColor(), cell.isBgRGB(), cell.isBgPalette()),
  ].join('');
}
