import type { Logged } from '../../daemon/client/text/run-printer';
import type { TerminalSize } from '../../schema/terminal';
import type { Project } from '../project';

const NARROWEST = 20;

/** Passes a terminal's keys and size to the programs that it shows. */
export class Controls {
  /** By log, how much of each row its prefix takes. */
  readonly #margins = new Map<string, number>();
  readonly #readers = new Map<string, Logged>();

  constructor(
    readonly project: Project,
    readonly size: () => TerminalSize,
  ) {}

  /** The one that gets the keys. */
  get reader(): Logged | undefined {
    const readers = [...this.#readers.values()];
    return readers.find(({ input }) => input === 'keyboard') ?? readers.at(-1);
  }

  add(record: Logged, margin = 0): void {
    const { log, terminal, input } = record;
    if (input) this.#readers.set(log, record);
    if (!terminal) return;
    this.#margins.set(log, margin);
    this.#resize(log, margin);
  }

  remove(log: string): void {
    this.#margins.delete(log);
    this.#readers.delete(log);
  }

  type(keys: string): void {
    if (!this.reader) return;
    const { log, terminal } = this.reader;
    const data = Buffer.from(terminal ? keys : keys.replaceAll('\r', '\n')).toString('base64');
    this.project.call('terminal.write', { log, data }).catch(() => this.remove(log));
  }

  resize(): void {
    for (const [log, margin] of this.#margins) this.#resize(log, margin);
  }

  #resize(log: string, margin: number): void {
    const { columns, rows } = this.size();
    const size = { columns: Math.max(NARROWEST, columns - margin), rows };
    // It fails once the program has ended, which its log tells too.
    this.project.call('terminal.resize', { log, ...size }).catch(() => this.remove(log));
  }
}
