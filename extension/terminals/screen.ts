// biome-ignore-all lint/suspicious/noControlCharactersInRegex: escapes are what this file writes
import type { TerminalSize } from '../../schema/terminal';

/** A program that is cut off, such as `top`, leaves its screen over the scrollback, and the mouse and colours its own. */
export const USUAL_MODES = '\x1b[?1047l\x1b[?1000l\x1b[?25h\x1b[0m';
const ENDS_LINE = /\n(\r|\x1b\[[\d;?]*\w)*$/;

/** Shares one terminal between whole lines, the unfinished rows below them, and programs that draw by themselves. */
export class Screen {
  size: TerminalSize = { columns: 80, rows: 24 };
  /** A problem matcher reads each row that is ended, so it must see no unfinished one but the last. */
  isMatched = false;
  readonly #unfinished = new Map<string, string[]>();
  #drawnRows = 0;
  #isMidLine = false;
  #borrowers = 0;

  constructor(readonly send: (text: string) => void) {}

  print(lines: string): void {
    const start = this.#isMidLine ? '\x1b[0m\r\n' : '';
    this.#isMidLine = false;
    this.#aboveUnfinished(start + lines.replace(/\r?\n/g, '\r\n'));
  }

  /** In place of this log's earlier ones. */
  showUnfinished(log: string, rows: string[]): void {
    if (String(rows) === String(this.#unfinished.get(log) ?? [])) return;
    if (rows.length) this.#unfinished.set(log, rows);
    else this.#unfinished.delete(log);
    this.#aboveUnfinished('');
  }

  /** A program's own bytes, between `lend` and `takeBack`. */
  pass(text: string): void {
    if (text) this.#isMidLine = !ENDS_LINE.test(text.slice(-200));
    this.send(text);
  }

  lend(): void {
    this.#borrowers++;
    this.print('');
  }

  takeBack(): void {
    this.#borrowers--;
    this.print(USUAL_MODES);
  }

  clear(): void {
    this.#unfinished.clear();
    [this.#drawnRows, this.#isMidLine, this.#borrowers] = [0, false, 0];
    this.send('\x1bc');
  }

  #aboveUnfinished(text: string): void {
    const up = this.#drawnRows > 1 ? `\x1b[${this.#drawnRows - 1}A` : '';
    const erase = this.#drawnRows ? `\r${up}\x1b[J` : '';
    const room = this.isMatched ? 1 : Math.max(1, this.size.rows - 1);
    const share = Math.max(1, Math.floor(room / this.#unfinished.size));
    const rows = this.#borrowers ? [] : [...this.#unfinished.values()].flatMap((all) => all.slice(-share)).slice(-room);
    this.#drawnRows = rows.length;
    // Without wrapping, so that their number is known.
    const all = erase + text + (rows.length ? `\x1b[?7l${rows.join('\r\n')}\x1b[?7h` : '');
    if (all) this.send(all);
  }
}
