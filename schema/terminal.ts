export interface TerminalSize {
  columns: number;
  rows: number;
}

/** `open` never ends by itself, and takes what a client sends. `keyboard` is that, for a task that is waiting for it. */
export type Input = 'open' | 'keyboard';

/** Ctrl-D, by which a terminal's input ends. */
export const END_OF_FILE = Uint8Array.of(4);

/** Ends the id of a log that holds a terminal's bytes: CRLF, colours, and cursor movements. */
export const TERMINAL_MARK = 't';

export function isTerminalLog(id: string): boolean {
  return id.endsWith(TERMINAL_MARK);
}
