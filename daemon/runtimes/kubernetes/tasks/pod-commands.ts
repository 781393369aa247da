import { PassThrough, Writable } from 'node:stream';
import { END_OF_FILE } from '../../../../schema/terminal';
import { containerPathOf } from '../../../analysis/paths';
import type { Command } from '../../../analysis/resolved';
import type { CommandIo, Exit } from '../../../engine/runtime/places';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { ignore } from '../../../system/async';
import { newMark, splitAtExits } from '../../container/exit-marks';
import { resizing } from '../../container/terminal';
import { inputOf } from '../../container/tools';
import type { Api } from '../client/api';
import { runToEnd, type Start } from '../client/channels';
import { commandScript, startAndFollow } from '../pods/pod-scripts';
import { HELPER, MAIN } from '../pods/pod-spec';
import { LEND_BUSYBOX } from './lent-busybox';
import { PodInput } from './pod-input';
import { fromTelnet, toTelnet } from './telnet';
import { ENDED, onTerminal, resizeTerminal, tryTerminal } from './terminal-scripts';

export interface PodCommand extends Command {
  shell: string;
  /** Sets variables on top of the pod's. */
  exports: string;
}

/** Gives a task's pod its orders, on pipes or on a terminal, and follows each to its end across cut connections. */
export class PodCommands {
  #orders = 0;
  #input: PodInput | undefined;
  /** Empty if there are terminals. */
  #whyNoTerminal: string | undefined;

  constructor(
    readonly api: Api,
    readonly podPath: string,
    readonly ownShell: string,
    readonly startInHelper: Start,
  ) {}

  /** Makes what the next command needs, unless the pod has it. */
  async prepare(io: CommandIo, signal: AbortSignal): Promise<void> {
    if (io.terminal) this.#whyNoTerminal ??= await this.#prepareTerminals(signal);
    if (io.terminal && this.#whyNoTerminal) io.onNoTerminal?.(this.#whyNoTerminal);
    // Pipes share one input, so that what a command leaves unread is the next one's.
    if (io.input) this.#input ??= await this.#createInput(++this.#orders, signal);
  }

  async run({ script, directory, shell, exports }: PodCommand, io: CommandIo, signal: AbortSignal): Promise<Exit> {
    const order = ++this.#orders;
    const command = exports + commandScript(containerPathOf(directory), shell, script);
    const size = this.#whyNoTerminal ? undefined : io.terminal;
    const input = this.#input;
    const write = async (data: Uint8Array) => input?.write(data);
    if (!size) {
      io.onStart?.({ write, endInput: () => input?.end(), resize: ignore });
      return this.#follow(order, command, io.output, {}, signal);
    }

    const terminal = { order, ownShell: this.ownShell, size, input: io.input, mark: newMark() };
    io.onStart?.({
      write: (data) => write(toTelnet(data)),
      endInput: () => void write(END_OF_FILE),
      resize: resizing((next) => this.#exec(MAIN, resizeTerminal({ ...terminal, size: next }), signal)),
    });
    const printed = new PassThrough({ objectMode: true });
    const passed = (async () => {
      for await (const data of fromTelnet(splitAtExits(printed, terminal.mark))) io.output(data);
    })();
    try {
      const options = { mark: `${terminal.mark}${ENDED}`, isTypedTo: io.input === 'keyboard' };
      return await this.#follow(
        order,
        onTerminal(command, terminal),
        (data) => printed.write({ data }),
        options,
        signal,
      );
    } finally {
      this.closeInput();
      printed.end();
      await passed;
    }
  }

  closeInput(): void {
    this.#input?.close();
    this.#input = undefined;
  }

  #follow(
    order: number,
    script: string,
    onOutput: (data: Uint8Array) => void,
    options: Parameters<typeof startAndFollow>[3],
    signal: AbortSignal,
  ): Promise<Exit> {
    const { api, podPath } = this;
    // Not again when a script calls itself.
    const bytes = Buffer.from(this.#input ? `[ -n "$1" ] || ${this.#input.open}${script}` : script);
    let offset = 0;
    const follow = async () => {
      const output = new Writable({
        write(data, _, done) {
          offset += data.length;
          onOutput(data);
          done();
        },
      });
      const command = ['sh', '-c', startAndFollow(order, bytes.length, offset, options)];
      const { errors } = await runToEnd(
        api,
        { podPath, container: HELPER, command },
        { input: inputOf(bytes), output, signal, isResumable: true, start: this.startInHelper },
      );
      const [, code, kills] = /status (\d+) ?(\d*)/.exec(errors) ?? [];
      if (code === undefined) throw new TaskEnd('unknown', `lost track of the command in the pod: ${errors}`);
      return { code: Number(code), outOfMemory: Number(kills) > 0 };
    };
    const exit = api.retry(follow, signal);
    return this.#input ? Promise.race([exit, this.#input.failed]) : exit;
  }

  async #prepareTerminals(signal: AbortSignal): Promise<string> {
    const lent = await this.#exec(HELPER, LEND_BUSYBOX, signal);
    const { code, errors } = lent.code ? lent : await this.#exec(MAIN, tryTerminal(this.ownShell), signal);
    return code ? `the BusyBox of helperImage cannot make one in its container (${errors || `exit code ${code}`})` : '';
  }

  async #createInput(order: number, signal: AbortSignal): Promise<PodInput> {
    const input = new PodInput(this.api, this.podPath, order);
    const { code, errors } = await this.#exec(HELPER, input.create, signal);
    if (code !== 0) throw new TaskEnd('failed', `its input could not be made in the pod: ${errors}`);
    return input;
  }

  #exec(container: string, script: string, signal: AbortSignal) {
    const where = {
      podPath: this.podPath,
      container,
      command: [container === MAIN ? this.ownShell : 'sh', '-c', script],
    };
    return this.api.retry(() => runToEnd(this.api, where, { signal }), signal);
  }
}
