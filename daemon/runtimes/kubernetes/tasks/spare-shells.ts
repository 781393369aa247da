import { ignore } from '../../../system/async';
import type { Api } from '../client/api';
import { type Exec, type ExecRequest, exec } from '../client/channels';
import { HELPER } from '../pods/pod-spec';

/** Files in, a command, the list of its outputs, and those. */
const FOR_A_RERUN = 4;

/** Runs one script, which follows its number of lines. Only `read` leaves the rest of the input unread. */
const AWAIT_SCRIPT = `read -r lines || exit; script=
while [ $((lines -= 1)) -ge 0 ]; do IFS= read -r line || exit; script="$script$line
"; done; eval "$script"`;

interface Spare {
  running: Exec;
  user: { request?: ExecRequest };
}

/** Starting an exec takes longer than most of what the helper does in one, so an idle pod starts some ahead. */
export class SpareShells {
  readonly #ready = new Set<Spare>();
  #opening = 0;
  #isWanted = false;

  constructor(
    readonly api: Api,
    readonly podPath: string,
  ) {}

  fill(): void {
    this.#isWanted = true;
    while (this.#ready.size + this.#opening < FOR_A_RERUN) {
      this.#opening++;
      this.#open()
        .catch(ignore)
        .finally(() => this.#opening--);
    }
  }

  /** Like `exec`, for the helper's `sh -c`. */
  readonly start = async (request: ExecRequest): Promise<Exec> => {
    const [spare] = this.#ready;
    if (!spare) return exec(this.api, request);
    this.#ready.delete(spare);
    spare.user.request = request;
    const script = `${request.hasInput ? '' : 'exec </dev/null\n'}${request.command.at(-1)}`;
    await spare.running.write(Buffer.from(`${script.split('\n').length}\n${script}\n`));
    return spare.running;
  };

  close(): void {
    this.#isWanted = false;
    for (const { running } of this.#ready) dismiss(running);
    this.#ready.clear();
  }

  async #open(): Promise<void> {
    const user: Spare['user'] = {};
    const running = await exec(this.api, {
      podPath: this.podPath,
      container: HELPER,
      command: ['sh', '-c', AWAIT_SCRIPT],
      hasInput: true,
      onOutput: (data, channels) => user.request?.onOutput(data, channels),
      onError: (data) => user.request?.onError?.(data),
    });
    if (!this.#isWanted) return dismiss(running);
    const spare = { running, user };
    this.#ready.add(spare);
    void running.channels.closed.then(() => this.#ready.delete(spare));
  }
}

/** With a script of no lines, since closing the socket alone may leave the shell waiting. */
function dismiss(running: Exec): void {
  void running.write(Buffer.from('0\n')).then(() => running.channels.socket.close());
}
