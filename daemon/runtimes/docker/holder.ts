import type { Container } from 'dockerode';
import type { TerminalSize } from '../../../schema/terminal';
import { TaskEnd } from '../../engine/runtime/task-end';
import { deferred, ignore } from '../../system/async';
import { newMark, splitAtExits } from '../container/exit-marks';
import { OUTLIVE_SIGNALS, STAY } from '../container/terminal';
import { frames, type Started, startExec } from './exec';

/** The engine would keep back Ctrl-P, and cut the stream at Ctrl-P Ctrl-Q. It cannot be told to have no such keys. */
const DETACH_KEYS = 'ctrl-^,ctrl-_,ctrl-],ctrl-@,ctrl-^,ctrl-],ctrl-_';

interface HolderRequest {
  terminal?: TerminalSize;
  /** To be run with the terminal as its `/dev/tty`. */
  command?: { script: string; words: string[] };
  output(data: Uint8Array): void;
}

/** An exec that holds a terminal or an input open for as long as its container lasts. Other processes open it by path. */
export class Holder {
  hasEnded = false;
  /** Whichever of its terminal and its input it holds. */
  path = '';
  readonly ended: Promise<void>;
  readonly #started = deferred();
  #exit = deferred<number | undefined>();

  private constructor(
    readonly exec: Started,
    readonly mark: string,
    request: HolderRequest,
  ) {
    this.ended = this.#read(request).catch(ignore);
  }

  static async start(container: Container, shell: string, request: HolderRequest): Promise<Holder> {
    const { terminal, command } = request;
    const mark = newMark();
    const run = command ? `(${command.script}) 2>&1; echo "${mark}$?"; ` : '';
    // It waits for a line, because older engines give a terminal its size only after the start.
    const script = `${OUTLIVE_SIGNALS}; read -r _ && true </proc/$$/fd/0 || exit; echo "${mark}$$"; ${run}${STAY}`;
    const exec = await startExec(container, {
      Cmd: [shell, '-c', script, shell, ...(command?.words ?? [])],
      Tty: terminal !== undefined,
      AttachStdin: true,
      DetachKeys: DETACH_KEYS,
    });
    const holder = new Holder(exec, mark, request);
    if (terminal) await exec.resize(terminal).catch(ignore);
    exec.stream.write('\n');
    await Promise.race([holder.#started.promise, holder.ended]);
    if (!holder.path)
      throw new NotHeld('failed', `Docker gave it no ${terminal ? 'terminal' : 'input'} that it can open`);
    return holder;
  }

  /** The code after the next mark, or nothing if the stream ends first. */
  async nextExit(): Promise<number | undefined> {
    const code = await Promise.race([this.#exit.promise, this.ended.then(ignore)]);
    this.#exit = deferred();
    return code;
  }

  write(data: Uint8Array): Promise<void> {
    const { stream } = this.exec;
    return new Promise((resolve) => (stream.writable ? stream.write(data, () => resolve()) : resolve()));
  }

  async #read({ terminal, output }: HolderRequest): Promise<void> {
    const { stream } = this.exec;
    try {
      for await (const part of splitAtExits(terminal ? unframed(stream) : standardOutputOf(stream), this.mark)) {
        if (typeof part !== 'number') {
          // What comes before is the echo of the line that it waited for.
          if (this.path) output(part);
        } else if (this.path) this.#exit.resolve(part);
        else {
          this.path = `/proc/${part}/fd/0`;
          this.#started.resolve();
        }
      }
    } finally {
      this.hasEnded = true;
    }
  }
}

export class NotHeld extends TaskEnd {}

/** It closes its own errors, so any are the engine's: Podman reports input that was left unread. */
async function* standardOutputOf(stream: AsyncIterable<Buffer>): AsyncGenerator<{ data: Buffer }> {
  for await (const frame of frames(stream)) if (!frame.isError) yield frame;
}

async function* unframed(stream: AsyncIterable<Buffer>): AsyncGenerator<{ data: Buffer }> {
  for await (const data of stream) yield { data };
}
