export interface TerminalSize {
  columns: number;
  rows: number;
}

/** `open` never ends by itself, and takes what a client sends. `keyboard` is that, for a task that is waiting for it. */
export type Input = 'open' | 'keyboard';

const PAGERS = ['PAGER', 'GIT_PAGER', 'MANPAGER', 'AWS_PAGER', 'GH_PAGER', 'PSQL_PAGER', 'SYSTEMD_PAGER', 'BAT_PAGER'];

/** What is printed is drawn by an emulator of this kind, or by the editor's, more often than by the caller's terminal. */
export const TERM = 'xterm-256color';

/** On a terminal, many tools would start a pager and wait for a key that never comes. */
export const TERMINAL_VARIABLES: Readonly<Record<string, string>> = {
  TERM,
  ...Object.fromEntries(PAGERS.map((name) => [name, 'cat'])),
};

/** Ctrl-D, by which a terminal's input ends. */
export const END_OF_FILE = Uint8Array.of(4);

/** Ends the id of a log that holds a terminal's bytes: CRLF, colours, and cursor movements. */
export const TERMINAL_MARK = 't';

export function isTerminalLog(id: string): boolean {
  return id.endsWith(TERMINAL_MARK);
}
