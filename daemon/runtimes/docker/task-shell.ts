import { randomUUID } from 'node:crypto';
import type { Container } from 'dockerode';
import { ignore } from '../../system/async';
import { quoteForShell } from '../../system/quote';
import { connectionCut, frames, type Started, startExec } from './exec';
import { execWithVariables } from './secrets';

type Output = (data: Uint8Array) => void;

/**
 * One exec that runs all commands of a task. The engine closes an exec's output two seconds after its end, which would
 * cut off what a command has left in the background.
 */
export class TaskShell {
  hasEnded = false;
  /** Begins with a control character, so that the end of a chunk is seldom held back as its possible start. */
  readonly #mark = `\x1e${randomUUID()}`;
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
  run(command: string[], directory: string, output: Output): Promise<number> {
    this.#output = output;
    const exited = new Promise<number>((resolve) => {
      this.#onExit = resolve;
    });
    const words = command.map(quoteForShell).join(' ');
    const script = `cd ${quoteForShell(directory)} || exit; set -- ${words}; ${execWithVariables(this.variables)}`;
    // All through one pipe, so that the two streams and the end keep their order.
    this.exec.stream.write(`(${script}) </dev/null 2>&1; echo "${this.#mark}$?"\n`);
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

/** Output as it is, and a number for each line end that `mark` and an exit code come before. */
export async function* splitAtExits(
  chunks: AsyncIterable<{ data: Buffer }>,
  mark: string,
): AsyncGenerator<Buffer | number> {
  let rest: Buffer = Buffer.alloc(0);
  for await (const { data } of chunks) {
    rest = rest.length ? Buffer.concat([rest, data]) : data;
    while (rest.length) {
      const start = startOf(mark, rest);
      if (start > 0) yield rest.subarray(0, start);
      rest = rest.subarray(start);
      const end = rest.indexOf('\n');
      if (end < 0) break;
      yield Number(rest.toString('latin1', mark.length, end));
      rest = rest.subarray(end + 1);
    }
  }
  if (rest.length) yield rest;
}

/** Of the mark, or of as much of it as the data ends with. */
function startOf(mark: string, data: Buffer): number {
  const whole = data.indexOf(mark);
  if (whole >= 0) return whole;
  let start = Math.max(0, data.length - mark.length);
  while (!mark.startsWith(data.toString('latin1', start))) start++;
  return start;
}
