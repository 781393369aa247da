import type { Writable } from 'node:stream';
import type { Container } from 'dockerode';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { deferred, ignore, onAbort } from '../../../system/async';
import { quoteForShell } from '../../../system/quote';
import { newMark, splitAtExits } from '../../container/exit-marks';
import type { Tools } from '../../container/tools';
import { connectionCut, frames, type Started, startExec, writeTo } from '../exec';

/** `read` takes no byte beyond its line, and a line without the mark is what is left of some input, not a script. */
const LOOP = `PATH=/usr/bin:/bin:$PATH; trap '' HUP INT TERM; nl='
'; read -r mark; while IFS= read -r line; do case $line in "$mark"*) eval "\${line#"$mark"}" ;; *) exit 1 ;; esac; done`;

type Io = Parameters<Tools['run']>[1];

/** Runs a sync's scripts in turn, in one exec of root's, since starting an exec takes longer than most of them do. */
export class ToolShell implements Tools {
  #session: Session | undefined;
  #last: Promise<unknown> = Promise.resolve();

  constructor(
    readonly container: Container,
    readonly shell: string,
    readonly prefix: string,
  ) {}

  get isRunning(): boolean {
    return this.#session?.hasEnded === false;
  }

  run(script: string, io: Io): Promise<void> {
    const run = `(eval ${quoteForShell(script).replaceAll('\n', `'"$nl"'`)})`;
    const drain = 'dd of=/dev/null bs=65536 2>/dev/null';
    const line = io.input
      ? `head -c ${io.input.bytes} | { ${run}; code=$?; ${drain}; exit $code; }`
      : `${run} </dev/null`;
    return this.#inTurn(async (session) => {
      const { code, text } = await session.run(line, io);
      if (code !== 0)
        throw new TaskEnd('failed', `copying files to or from the container failed: ${text || `exit code ${code}`}`);
    }).finally(() => io.input?.data.destroy());
  }

  start(): Promise<void> {
    return this.#inTurn(async () => {});
  }

  /** Kills every other process in the container. The container then ends, so this may well be cut short. */
  async killAll(signal: AbortSignal): Promise<void> {
    await this.#inTurn((session) => session.run('kill -KILL -1', { signal }));
  }

  close(): void {
    this.#session?.exec.stream.destroy();
  }

  #inTurn<T>(action: (session: Session) => Promise<T>): Promise<T> {
    const result = this.#last.then(async () => {
      if (!this.#session || this.#session.hasEnded) {
        const options = { Cmd: [this.shell, '-c', LOOP], User: '0', WorkingDir: '/', AttachStdin: true };
        this.#session = new Session(await startExec(this.container, options));
      }
      return action(this.#session);
    });
    this.#last = result.catch(ignore);
    return result;
  }
}

class Session {
  hasEnded = false;
  readonly #mark = newMark();
  readonly #ended: Promise<never>;
  #output: Writable | undefined;
  #errors = '';
  #exit = deferred<number>();
  #errorsEnd = deferred();

  constructor(readonly exec: Started) {
    this.#ended = this.#read();
    this.#ended.catch(ignore);
    exec.stream.write(`${this.#mark}\n`);
  }

  async run(line: string, { input, output, signal }: Partial<Io> & Pick<Io, 'signal'>) {
    signal.throwIfAborted();
    const { stream } = this.exec;
    [this.#output, this.#errors, this.#exit, this.#errorsEnd] = [output, '', deferred(), deferred()];
    const cut = (error: Error) => void stream.destroy(error);
    const stopListening = onAbort(signal, () => stream.destroy());
    output?.on('error', cut);
    stream.write(`${this.#mark}${line}; code=$?; [ $code = 0 ] || echo "$mark" >&2; echo "$mark$code"\n`);
    input?.data.on('error', cut).pipe(stream, { end: false });
    try {
      const code = await Promise.race([this.#exit.promise, this.#ended]);
      // The two streams keep no order between them.
      if (code !== 0) await Promise.race([this.#errorsEnd.promise, this.#ended]);
      return { code, text: this.#errors.replace(this.#mark, '').trim() };
    } finally {
      stopListening();
      output?.off('error', cut);
      input?.data.off('error', cut).on('error', ignore).unpipe(stream);
      signal.throwIfAborted();
    }
  }

  async #read(): Promise<never> {
    try {
      for await (const part of splitAtExits(this.#standardOutput(), this.#mark)) {
        if (typeof part === 'number') this.#exit.resolve(part);
        else if (this.#output) await writeTo(this.#output, part);
      }
    } finally {
      this.hasEnded = true;
    }
    throw connectionCut();
  }

  async *#standardOutput(): AsyncGenerator<{ data: Buffer }> {
    for await (const frame of frames(this.exec.stream)) {
      if (!frame.isError) yield frame;
      else this.#errors = (this.#errors + frame.data).slice(-4000);
      if (this.#errors.includes(this.#mark)) this.#errorsEnd.resolve();
    }
  }
}
