import { stripVTControlCharacters } from 'node:util';
import type { Phase } from '../../../schema/reports';
import type { Tone } from '../../../schema/status';

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, blue: 34, magenta: 35, cyan: 36 };

export type Colour = keyof typeof CODES;
export type Style = (colour: Colour, text: string) => string;

export const coloured: Style = (colour, text) => `\x1b[${CODES[colour]}m${text}\x1b[0m`;

export function styleFor(stream: NodeJS.WriteStream, env: NodeJS.ProcessEnv): Style {
  const isOn = env.FORCE_COLOR ? env.FORCE_COLOR !== '0' : stream.isTTY && !env.NO_COLOR && env.TERM !== 'dumb';
  return isOn ? coloured : (_, text) => text;
}

export const PHASE_LOOKS: Record<Phase, [mark: string, colour: Colour]> = {
  pending: ['·', 'dim'],
  starting: ['›', 'cyan'],
  running: ['›', 'cyan'],
  succeeded: ['✓', 'green'],
  cached: ['✓', 'dim'],
  failed: ['✗', 'red'],
  'timed-out': ['✗', 'red'],
  'scheduling-failed': ['✗', 'red'],
  unknown: ['?', 'red'],
  canceled: ['-', 'yellow'],
  aborted: ['-', 'yellow'],
};

export const TONE_COLOURS: Record<Tone, Colour> = {
  idle: 'dim',
  waiting: 'dim',
  running: 'cyan',
  good: 'green',
  stale: 'yellow',
  bad: 'red',
  unknown: 'magenta',
};

/** A name or message from a build file must not move the cursor or recolour the terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, (control) => (control === '\t' ? ' ' : '\uFFFD'));
}

/** Columns, two spaces apart. Cells may be styled. */
export function table(rows: string[][]): string {
  const widthOf = (cell: string) => (cell.includes('\x1b') ? stripVTControlCharacters(cell) : cell).length;
  const widths: number[] = [];
  for (const row of rows)
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, widthOf(cell));
  const pad = (cell: string, column: number) => cell + ' '.repeat((widths[column] ?? 0) - widthOf(cell));
  return rows.map((row) => row.map(pad).filter(Boolean).join('  ').trimEnd()).join('\n');
}
