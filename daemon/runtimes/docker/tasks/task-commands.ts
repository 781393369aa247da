import type { Container } from 'dockerode';
import { END_OF_FILE, type TerminalSize } from '../../../../schema/terminal';
import type { CommandIo } from '../../../engine/runtime/places';
import { ignore } from '../../../system/async';
import { resizing, tellOfSize } from '../../container/terminal';
import { connectionCut, runExec } from '../exec';
import { Holder, NotHeld } from '../holder';
import { enterAndRun, TaskShell } from './task-shell';

/**
 * Runs a task's commands in its container, on pipes or on a terminal. An exec with a terminal has it as `/dev/tty`, where
 * a prompt would wait for ever. So only a command that has the keyboard runs in one, and the others just print to one.
 */
export class TaskCommands {
  /** The size of the terminal that the last command printed to. */
  terminal: TerminalSize | undefined;
  readonly #holders: Holder[] = [];
  #shell: TaskShell | undefined;
  #preparing: Promise<unknown> | undefined;
  #terminal: Holder | undefined;
  #input: Holder | undefined;
  #output: CommandIo['output'] = ignore;

  constructor(
    readonly container: Container,
    readonly ownShell: string,
  ) {}

  /** How many processes in the container are there only to run commands. */
  get ownProcesses(): number {
    return [this.#shell, ...this.#holders].filter((each) => each && !each.hasEnded).length;
  }

  get isPrepared(): boolean {
    return this.#shell?.hasEnded === false;
  }

  /** Starts ahead what the first command is likely to need. What fails here is left to that command. */
  async prepare(terminal?: TerminalSize): Promise<void> {
    const before = this.#preparing;
    this.#preparing = Promise.allSettled([
      before ?? this.#startShell(),
      terminal &&
        this.#hold({ terminal }).then((held) => {
          this.#terminal = held;
        }),
    ]);
    await this.#preparing;
  }

  async run(words: string[], directory: string, io: CommandIo): Promise<number> {
    await this.#preparing;
    this.terminal = io.input === 'keyboard' ? undefined : io.terminal;
    this.#output = io.output;
    if (!io.terminal) return this.#withPipes(words, directory, io);
    try {
      return await (io.input === 'keyboard'
        ? this.#withKeyboard(words, directory, io)
        : this.#onTerminal(words, directory, io));
    } catch (error) {
      if (!(error instanceof NotHeld)) throw error;
      io.signal.throwIfAborted();
      io.onNoTerminal?.(error.message);
      return this.#withPipes(words, directory, io);
    }
  }

  close(): void {
    for (const { exec } of this.#holders) exec.stream.destroy();
  }

  async #withPipes(words: string[], directory: string, io: CommandIo): Promise<number> {
    const shell = await this.#startShell();
    // One for all commands, so that what one leaves unread is the next one's.
    if (io.input) this.#input ??= await this.#hold({});
    io.signal.throwIfAborted();
    const input = this.#input;
    const exit = shell.run(words, directory, io.output, { input: input?.path });
    if (input)
      io.onStart?.({
        write: (data) => input.write(data),
        endInput: () => void input.exec.stream.end(),
        resize: ignore,
      });
    return exit;
  }

  async #onTerminal(words: string[], directory: string, io: CommandIo): Promise<number> {
    const held = this.#terminal?.hasEnded ? undefined : this.#terminal;
    const [shell, terminal] = await Promise.all([this.#startShell(), held ?? this.#hold({ terminal: io.terminal })]);
    this.#terminal = terminal;
    // The size may have changed between two commands.
    if (io.terminal) await held?.exec.resize(io.terminal).catch(ignore);
    io.signal.throwIfAborted();
    const exit = shell.run(words, directory, io.output, { input: io.input && terminal.path, terminal });
    io.onStart?.({
      write: (data) => terminal.write(data),
      endInput: ignore,
      resize: resizing(async (size) => {
        await terminal.exec.resize(size);
        await runExec(this.container, { Cmd: [this.ownShell, '-c', tellOfSize(terminal.path)] });
      }),
    });
    const code = await exit;
    if (!shell.hasEnded) await terminal.nextExit();
    return code;
  }

  async #withKeyboard(words: string[], directory: string, io: CommandIo): Promise<number> {
    const { Env } = (await this.container.inspect()).Config;
    io.signal.throwIfAborted();
    const command = { script: enterAndRun(directory, Env ?? []), words };
    const terminal = await this.#hold({ terminal: io.terminal, command });
    const exit = terminal.nextExit();
    io.onStart?.({
      write: (data) => Promise.race([terminal.write(data), exit.then(ignore)]),
      endInput: () => void terminal.write(END_OF_FILE),
      resize: resizing(terminal.exec.resize),
    });
    const code = await exit;
    if (code !== undefined) return code;
    // Unless it was killed, a holder does not end.
    return (await terminal.exec.exitCode()) || Promise.reject(connectionCut());
  }

  async #startShell(): Promise<TaskShell> {
    this.#shell ??= await TaskShell.start(this.container, this.ownShell);
    return this.#shell;
  }

  async #hold(request: Omit<Parameters<typeof Holder.start>[2], 'output'>): Promise<Holder> {
    const holder = await Holder.start(this.container, this.ownShell, {
      ...request,
      output: (data) => this.#output(data),
    });
    this.#holders.push(holder);
    return holder;
  }
}
