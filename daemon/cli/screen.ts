const REDRAW_MS = 100;

/** Lines that scroll, and on a terminal a few lines below them that are redrawn in place. */
export class Screen {
  #drawnLines = 0;
  #timer: NodeJS.Timeout | undefined;

  /** Without `status`, nothing is ever redrawn. */
  constructor(
    readonly status: (() => string[]) | undefined,
    readonly statusStream: NodeJS.WriteStream,
  ) {
    if (status) this.#timer = setInterval(() => this.#draw(), REDRAW_MS);
  }

  /** Resolves when the stream can take more. */
  write(stream: NodeJS.WriteStream, data: string | Uint8Array): Promise<void> {
    this.erase();
    return new Promise((resolve) => stream.write(data, () => resolve()));
  }

  close(): void {
    clearInterval(this.#timer);
    this.erase();
  }

  erase(): void {
    if (this.#drawnLines) this.statusStream.write(this.#eraser());
    this.#drawnLines = 0;
  }

  #draw(): void {
    const all = this.status?.() ?? [];
    if (!all.length && !this.#drawnLines) return;
    const lines = all.slice(-Math.max(2, (this.statusStream.rows || 24) - 2));
    // A wrapped line would falsify the number of rows to erase, so the terminal is told to cut it.
    this.statusStream.write(`${this.#eraser()}\x1b[?7l${lines.map((line) => `${line}\n`).join('')}\x1b[?7h`);
    this.#drawnLines = lines.length;
  }

  #eraser(): string {
    return this.#drawnLines ? `\x1b[${this.#drawnLines}F\x1b[J` : '';
  }
}
