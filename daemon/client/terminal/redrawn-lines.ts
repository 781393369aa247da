import type { Terminal } from '@xterm/headless';
import type { TerminalSize } from '../../../schema/terminal';
import type * as Emulator from './emulator';

/** A program that hides the cursor is about to redraw something, which is seldom higher than this. */
const FIRST_FRAME_ROWS = 12;

/** Follows a program that moves its cursor, and gives each line once, when it is no longer likely to change. */
export class RedrawnLines {
  readonly #terminal: Terminal;
  readonly #lines: string[] = [];
  /** The given rows of a wrapped line whose end is still to come. */
  #begun = '';
  /** How many of the screen's rows were given. */
  #given = 0;
  #lowestRow = 0;
  /** The furthest that the cursor went back up. */
  #reach = 0;
  #isCursorHidden = false;
  #hasNewLines = false;

  constructor(
    readonly emulator: typeof Emulator,
    size: TerminalSize,
  ) {
    const terminal = emulator.openEmulator(size, 1);
    this.#terminal = terminal;
    terminal.onLineFeed(() => {
      this.#hasNewLines = true;
      this.#lowestRow = this.#screen.cursorY;
    });
    terminal.onScroll(() => {
      if (!this.#isOnMainScreen || !this.#screen.baseY) return;
      if (this.#given) this.#given--;
      else this.#give(-1);
    });
    // These look at a sequence before the emulator carries it out.
    const before = (id: { prefix?: string; final: string }, look: (first: number) => void) =>
      terminal.parser.registerCsiHandler(id, ([first]) => {
        if (this.#isOnMainScreen) look(Number(first));
        return false;
      });
    for (const final of ['A', 'F']) before({ final }, (count) => this.#goUpTo(this.#screen.cursorY - (count || 1)));
    before({ final: 'H' }, (row) => (row > 1 ? this.#goUpTo(row - 1) : this.#turnPage(0)));
    before({ final: 'J' }, (part) => part === 2 && this.#turnPage(this.#screen.cursorY));
    for (const final of ['l', 'h'])
      before({ prefix: '?', final }, (mode) => {
        if (mode === 25) this.#isCursorHidden = final === 'l';
      });
    terminal.parser.registerEscHandler({ final: 'c' }, () => {
      this.#turnPage(0);
      return false;
    });
  }

  /** The rows that it may still change. */
  get unfinished(): string[] {
    return this.#rowsUpTo(this.#usedRows).map((y) => this.emulator.textOfRow(this.#row(y)));
  }

  async write(text: string): Promise<string[]> {
    await new Promise<void>((resolve) => this.#terminal.write(text, resolve));
    // What is redrawn may grow.
    const held = Math.max(this.#reach && 2 * this.#reach + 4, this.#isCursorHidden ? FIRST_FRAME_ROWS : 0);
    let end = this.#screen.cursorY - held;
    while (end > 0 && this.#row(end)?.isWrapped) end--;
    this.#giveUpTo(end);
    return this.#lines.splice(0);
  }

  end(): string[] {
    this.#giveUpTo(this.#usedRows);
    this.#terminal.dispose();
    return this.#lines;
  }

  get #screen() {
    return this.#terminal.buffer.normal;
  }

  /** A full-screen program's pictures are no lines. */
  get #isOnMainScreen(): boolean {
    return this.#terminal.buffer.active.type === 'normal';
  }

  get #usedRows(): number {
    let count = this.#terminal.rows;
    while (
      count &&
      !this.#row(count - 1)
        ?.translateToString()
        .trim()
    )
      count--;
    return count;
  }

  #row(y: number) {
    return y < this.#terminal.rows ? this.#screen.getLine(this.#screen.baseY + y) : undefined;
  }

  #rowsUpTo(end: number): number[] {
    return Array.from({ length: end - this.#given }, (_, index) => this.#given + index);
  }

  #goUpTo(row: number): void {
    this.#reach = Math.max(this.#reach, this.#lowestRow - Math.max(0, row));
    this.#given = Math.min(this.#given, Math.max(0, row));
  }

  /** What a program clears off its screen stays in the log. */
  #turnPage(row: number): void {
    if (this.#hasNewLines) this.#giveUpTo(this.#usedRows);
    this.#hasNewLines = false;
    this.#given = this.#lowestRow = row;
  }

  #giveUpTo(end: number): void {
    for (const y of this.#rowsUpTo(end)) this.#give(y);
    this.#given = Math.max(this.#given, end);
  }

  #give(y: number): void {
    const isWhole = this.#row(y + 1)?.isWrapped ?? false;
    this.#begun += this.emulator.textOfRow(this.#row(y), { isWhole });
    if (isWhole) return;
    this.#lines.push(this.#begun);
    this.#begun = '';
  }
}
