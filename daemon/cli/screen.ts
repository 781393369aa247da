import { stripVTControlCharacters } from 'node:util';

const REDRAW_MS = 100;

/** Lines that scroll, and on a terminal a few lines below them that are redrawn in place. */
export class Screen {
  #drawnLines = 0;
  #timer: NodeJS.Timeout | undefined;

  /** Without `status`, nothing is ever redrawn. */
  constructor(readonly status: (() => string[]) | undefined) {
    if (status) this.#timer = setInterval(() => this.#draw(), REDRAW_MS);
  }

  /** Resolves when the stream can take more. */
  write(stream: NodeJS.WriteStream, data: string | Uint8Array): Promise<void> {
    this.#erase();
    return new Promise((resolve) => stream.write(data, () => resolve()));
  }

  close(): void {
    clearInterval(this.#timer);
    this.#erase();
  }

  #draw(): void {
    const { columns = 80, rows = 24 } = process.stderr;
    const all = this.status?.() ?? [];
    const room = Math.max(2, rows - 2);
    const lines = all.length > room ? [...all.slice(0, room - 1), ...all.slice(-1)] : all;
    // A wrapped line would falsify the number of rows to erase.
    const fit = (line: string) =>
      stripVTControlCharacters(line).length < columns
        ? line
        : `${stripVTControlCharacters(line).slice(0, columns - 2)}…`;
    process.stderr.write(this.#eraser() + lines.map((line) => `${fit(line)}\n`).join(''));
    this.#drawnLines = lines.length;
  }

  #erase(): void {
    if (this.#drawnLines) process.stderr.write(this.#eraser());
    this.#drawnLines = 0;
  }

  #eraser(): string {
    return this.#drawnLines ? `\x1b[${this.#drawnLines}F\x1b[J` : '';
  }
}
