import type { TerminalSize } from '../../../schema/terminal';
import type { Context } from '../context';

export function terminalSize(): TerminalSize {
  return { columns: process.stdout.columns || 80, rows: process.stdout.rows || 24 };
}

/** Whether what tasks print goes to a terminal that somebody watches. */
export function printsToTerminal({ env, isCi }: Context): boolean {
  return !!process.stdout.isTTY && env.TERM !== 'dumb' && !isCi;
}
