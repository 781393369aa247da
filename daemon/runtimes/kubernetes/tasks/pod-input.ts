// A task's input is a named pipe that a process in the helper fills with numbered pieces. A piece is sent until it is
// answered and passed on once, so a cut connection neither ends the input nor loses or repeats any of it.
import { Writable } from 'node:stream';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { abortable, deferred, ignore } from '../../../system/async';
import { quoteForShell } from '../../../system/quote';
import { type Api, ConnectionLost } from '../client/api';
import { type Exec, exec, WORKED_MS } from '../client/channels';
import { CONTROL } from '../pods/pod-scripts';
import { HELPER } from '../pods/pod-spec';

const BUFFER_BYTES = 2 ** 20;

/** An empty piece is the end. The pipe stays open for reading, so that what is in it waits for the next command. */
const PASS_ON = `last=0
while read -r piece <&3; do
  if [ $piece -gt $last ]; then last=$piece; if [ -s $piece ]; then cat $piece >&4; else exec 4>&-; fi; fi
  rm -f $piece
done`;

const TAKE_PIECES = `while read -r piece bytes; do
  head -c $bytes >part.$$ && [ "$(stat -c %s part.$$)" = $bytes ] && mv part.$$ $piece && echo $piece >queue || exit
  polls=0
  while [ -e $piece ]; do if [ $((polls += 1)) -lt 100 ]; then sleep 0.002; else sleep 0.05; fi; done
  echo
done`;

export class PodInput {
  /** For the helper, before the first command. It is safe to repeat. */
  readonly create: string;
  /** Makes it the input of the rest of a script. Opening a named pipe only to read would wait after its end. */
  readonly open: string;
  /** Rejects if something that was written cannot be delivered. */
  readonly failed: Promise<never>;
  readonly #folder: string;
  readonly #closed = new AbortController();
  readonly #pieces: Writable;
  #count = 0;
  #link: Exec | undefined;
  #answer = deferred();
  #errors = '';

  constructor(
    readonly api: Api,
    readonly podPath: string,
    order: number,
  ) {
    const folder = `${CONTROL}/${order}.input`;
    this.#folder = folder;
    this.create = `mkdir -p ${folder} && cd ${folder} || exit
[ ! -e group ] || exit 0
mkfifo -m 666 data queue && exec 3<>queue 4<>data 5<data || exit
setsid sh -c ${quoteForShell(PASS_ON)} </dev/null >/dev/null 2>&1 &
echo $! >group`;
    this.open = `exec 3<>${folder}/data <${folder}/data 3>&-\n`;
    // Keys that are typed while one piece is on its way go together in the next.
    this.#pieces = new Writable({
      highWaterMark: BUFFER_BYTES,
      writev: (all, done) => void this.#send(Buffer.concat(all.map(({ chunk }) => chunk))).then(() => done(), done),
      final: (done) => void this.#send(Buffer.alloc(0)).then(() => done(), done),
    });
    this.failed = new Promise((_, reject) =>
      this.#pieces.on('error', (error) => this.#closed.signal.aborted || reject(error)),
    );
    this.failed.catch(ignore);
  }

  write(data: Uint8Array): Promise<void> {
    return new Promise((resolve) => {
      if (!data.length || !this.#pieces.writable || this.#pieces.write(data, () => resolve())) resolve();
    });
  }

  end(): void {
    if (this.#pieces.writable) this.#pieces.end();
  }

  close(): void {
    this.#closed.abort();
    this.#pieces.destroy();
    this.#link?.channels.close();
  }

  #send(bytes: Buffer): Promise<void> {
    const { signal } = this.#closed;
    const piece = Buffer.concat([Buffer.from(`${++this.#count} ${bytes.length}\n`), bytes]);
    return this.api.retry(async () => {
      const startedAt = Date.now();
      try {
        this.#link ??= await this.#connect();
        this.#answer = deferred();
        void this.#link.write(piece);
        const hasLeft = await abortable(
          Promise.race([this.#answer.promise, this.#link.exitCode.then(() => true)]),
          signal,
        );
        if (hasLeft) throw new TaskEnd('failed', `its input could not be put into the pod: ${this.#errors.trim()}`);
      } catch (error) {
        this.#link?.channels.close();
        this.#link = undefined;
        // A task may leave its input unread for longer than a gateway leaves a connection open.
        if (error instanceof ConnectionLost) error.hasWorked = Date.now() - startedAt > WORKED_MS;
        throw error;
      }
    }, signal);
  }

  #connect(): Promise<Exec> {
    return exec(this.api, {
      podPath: this.podPath,
      container: HELPER,
      command: ['sh', '-c', `cd ${this.#folder} || exit\n${TAKE_PIECES}`],
      hasInput: true,
      onOutput: () => this.#answer.resolve(),
      onError: (data) => {
        this.#errors = String(data);
      },
    });
  }
}
