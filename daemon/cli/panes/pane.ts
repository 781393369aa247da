import type { Terminal } from '@xterm/headless';
import type { TerminalSize } from '../../../schema/terminal';
import type { Connection } from '../../client/connection';
import { readLog } from '../../client/follow';
import type * as Emulator from '../../client/terminal/emulator';
import { ignore } from '../../system/async';

const SCROLLBACK = 5000;
const MOST_BEHIND = 2 ** 20;

/** One thing's screen, with what has scrolled off it. */
export class Pane {
  readonly terminal: Terminal;
  log: string | undefined;
  #reading: Promise<void> = Promise.resolve();

  constructor(
    readonly emulator: typeof Emulator,
    size: TerminalSize,
    readonly onChange: () => void,
  ) {
    this.terminal = emulator.openEmulator(size, SCROLLBACK);
  }

  get isScrolled(): boolean {
    const { viewportY, baseY } = this.terminal.buffer.active;
    return viewportY < baseY;
  }

  get cursor(): { x: number; y: number } {
    const { cursorX: x, cursorY: y } = this.terminal.buffer.active;
    return { x, y };
  }

  get rows(): string[] {
    const { buffer, rows, cols: columns } = this.terminal;
    return Array.from({ length: rows }, (_, y) =>
      this.emulator.textOfRow(buffer.active.getLine(buffer.active.viewportY + y), { columns }),
    );
  }

  /** A restarted thing goes on below what it printed before. */
  follow(connection: Connection, log: string, signal: AbortSignal, between: string): void {
    const isRestart = this.log !== undefined;
    this.log = log;
    const read = async () => {
      // A soft reset, for the modes that the last program left on.
      if (isRestart) await this.write(`\x1b[?1047l\x1b[!p\n${between}\n`);
      for await (const data of readLog(connection, log, { mostBehind: MOST_BEHIND, signal })) await this.write(data);
    };
    this.#reading = this.#reading.then(read).catch(ignore);
  }

  async write(data: string | Uint8Array): Promise<void> {
    await new Promise<void>((resolve) => this.terminal.write(data, resolve));
    this.onChange();
  }
}
