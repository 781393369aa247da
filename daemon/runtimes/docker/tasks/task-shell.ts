import type { Container } from 'dockerode';
import { ignore } from '../../../system/async';
import { quoteForShell } from '../../../system/quote';
import { newMark, splitAtExits } from '../../container/exit-marks';
import { connectionCut, frames, type Started, startExec } from '../exec';
import { execWithVariables } from '../secrets';

type Output = (data: Uint8Array) => void;

/** Paths in the container. */
interface Streams {
  input?: string;
  /** It gets the output, and then the mark with the exit code. */
  terminal?: { path: string; mark: string };
}

/**
 * One exec that runs all commands of a task. The engine closes an exec's output two seconds after its end, which would
 * cut off what a command has left in the background.
 */
export class TaskShell {
  hasEnded = false;
  readonly #mark = newMark();
  readonly #ended: Promise<number>;
  #output: Output = ignore;
  #onExit: (code: number) => void = ignore;

  private constructor(
    readonly exec: Started,
    readonly variables: string[],
  ) {
    this.#ended = this.#read();
    this.#ended.catch(ignore);
    // It outlives the signals that stop a command, and keeps its remarks on them to itself.
    exec.stream.write('exec 2>/dev/null; trap : HUP INT TERM\n');
  }

  static async start(container: Container, shell: string): Promise<TaskShell> {
    const { Env } = (await container.inspect()).Config;
    return new TaskShell(await startExec(container, { Cmd: [shell], AttachStdin: true }), Env ?? []);
  }

  /** Gives the exit code. `output` also gets what is printed after that, until the next command. */
  run(
    command: string[],
    directory: string,
    output: Output,
    { input = '/dev/null', terminal }: Streams,
  ): Promise<number> {
    this.#output = output;
    const words = command.map(quoteForShell).join(' ');
    const script = `set -- ${words}; ${enterAndRun(directory, this.variables)}`;
    // All through one pipe, so that the two streams and the end keep their order.
    if (!terminal) return this.#untilExit(`(${script}) <${input} 2>&1; echo "${this.#mark}$?"`);
    const { path, mark } = terminal;
    return this.#untilExit(
      `(${script}) <${input} >${path} 2>&1; set -- $?; echo "${mark}$1" >${path}; echo "${this.#mark}$1"`,
    );
  }

  #untilExit(line: string): Promise<number> {
    const exited = new Promise<number>((resolve) => {
      this.#onExit = resolve;
    });
    this.exec.stream.write(`${line}\n`);
    return Promise.race([exited, this.#ended]);
  }

  async #read(): Promise<number> {
    try {
      for await (const part of splitAtExits(frames(this.exec.stream), this.#mark)) {
        if (typeof part === 'number') this.#onExit(part);
        else this.#output(part);
      }
    } finally {
      this.hasEnded = true;
    }
    const code = await this.exec.exitCode();
    // Unless it is killed, it ends only with its input, and then says nothing of the command.
    if (code === 0) throw connectionCut();
    return code;
  }
}

/** A script that becomes the command in its arguments. */
export function enterAndRun(directory: string, variables: string[]): string {
  return `cd ${quoteForShell(directory)} || exit; ${execWithVariables(variables)}`;
}
