import { EXIT_NOT_FOUND, UserError } from '../../../schema/errors';
import type { Connected } from '../../../schema/reports';
import type { TerminalSize } from '../../../schema/terminal';
import { deferred } from '../../system/async';
import type { CommandIo, Controls } from '../runtime/places';

/** The running tasks and host services that clients can type to and resize, by the ids of their logs. */
export class Terminals {
  readonly #byLog = new Map<string, Terminal>();

  /** The caller closes it. */
  open(name: string, log: string, connected: Connected): Terminal {
    const terminal = new Terminal(name, { ...connected }, () => this.#byLog.delete(log));
    this.#byLog.set(log, terminal);
    return terminal;
  }

  of(log: string): Terminal {
    const terminal = this.#byLog.get(log);
    if (!terminal) throw new UserError('it is no longer running', { exitCode: EXIT_NOT_FOUND });
    return terminal;
  }

  /** The newest of that name. */
  find(name: string): Connected & { log: string } {
    const [log, terminal] = [...this.#byLog].findLast(([, each]) => each.name === name) ?? [];
    if (log && terminal) return { log, ...terminal.connected };
    const names = [...new Set([...this.#byLog.values()].map((each) => each.name))];
    throw new UserError(`"${name}" is not running.${names.length ? ` These are: ${names.join(', ')}` : ''}`, {
      exitCode: EXIT_NOT_FOUND,
    });
  }
}

/** One task's input and size, which last from each of its commands to the next. */
export class Terminal implements Controls {
  /** Resolves to nothing if no command is to follow. */
  #next = deferred<Controls | undefined>();
  #controls: Controls | undefined;
  #hasInputEnded = false;
  #writing: Promise<void> = Promise.resolve();

  constructor(
    readonly name: string,
    readonly connected: Connected,
    readonly onClose: () => void,
  ) {}

  /** Connects one command, for as long as `exec` takes. */
  async connect<T>(exec: (io: Pick<CommandIo, 'terminal' | 'input' | 'onStart'>) => Promise<T>): Promise<T> {
    const { terminal, input } = this.connected;
    const onStart = (controls: Controls) => {
      this.#controls = controls;
      if (this.connected.terminal && this.connected.terminal !== terminal) controls.resize(this.connected.terminal);
      this.#next.resolve(controls);
      if (this.#hasInputEnded) this.endInput();
    };
    try {
      return await exec({ terminal, input, onStart });
    } finally {
      if (this.#controls) this.#next = deferred();
      this.#controls = undefined;
    }
  }

  /** What comes between two commands waits for the second. */
  write(data: Uint8Array): Promise<void> {
    if (!this.connected.input)
      throw new UserError(`${this.name} takes no input. Run it with -i, or give it "interactive: true".`);
    const written = this.#writing.then(async () => (await this.#next.promise)?.write(data));
    this.#writing = written.catch(() => {});
    return written;
  }

  /** An open input stays open, whichever client's pipe has ended. */
  endInput(): void {
    if (this.connected.input !== 'keyboard') return;
    this.#hasInputEnded = true;
    void this.#writing.then(() => this.#controls?.endInput());
  }

  resize(size: TerminalSize): void {
    if (!this.connected.terminal) return;
    this.connected.terminal = size;
    this.#controls?.resize(size);
  }

  close(): void {
    this.#next.resolve(undefined);
    this.onClose();
  }
}
