import { UserError } from '../../schema/errors';
import type { Caller, Request } from '../../schema/protocol';
import type { Workload } from '../../schema/reports';
import type { Engine } from '../engine/engine';
import type { Attachment, AttachRequest } from '../engine/runtime/places';
import type { Progress } from '../engine/runtime/progress';
import type { LogWriter } from '../runs/log';
import { abortable, ignore } from '../system/async';
import { whyEnded } from './stream-ending';

const ECHO_DELAY_MS = 150;

type Open = (readers: Pick<AttachRequest, 'output' | 'errors'>, progress: Progress) => Promise<Attachment>;

interface Opened {
  id: string;
  log: string;
  errorLog?: string;
}

interface Stream {
  log: LogWriter;
  /** If stderr is kept apart. */
  errors?: { id: string; log: LogWriter };
  controller: AbortController;
  /** Absent for a container's log. */
  attachment?: Promise<Attachment>;
  /** Of a container's log. */
  workload?: Workload;
  caller: Caller;
  exitCode: Promise<number>;
}

/** One client's terminals and container logs. Their output goes to a log, so it has offsets and bounded memory. */
export class Streams {
  readonly #streams = new Map<string, Stream>();

  constructor(
    readonly engine: Engine,
    /** Aborts when the client has gone. */
    readonly signal: AbortSignal,
  ) {}

  get size(): number {
    return this.#streams.size;
  }

  /** Answers at once; what goes wrong while opening comes from `wait`. */
  shell(
    request: Request<'stream.shell'> & { separateErrors?: boolean },
    open: Open = ({ output }, progress) => this.engine.openShell(request, output, progress),
  ): Opened {
    return this.#open((log, signal) => {
      const activity = (text: string) => request.terminal && log.write(`\x1b[2m${text}\x1b[0m\r\n`);
      let timer: NodeJS.Timeout | undefined;
      const into = (target: LogWriter) => (data: Uint8Array) => {
        target.write(data);
        // A typed letter that a secret happens to begin with must still be echoed.
        clearTimeout(timer);
        if (request.terminal) timer = setTimeout(() => target.flush(), ECHO_DELAY_MS);
        const room = target.room();
        return room && abortable(room, signal).catch(ignore);
      };
      const errors = request.separateErrors && !request.terminal ? this.engine.runs.openScratch() : undefined;
      const attachment = open({ output: into(log), errors: errors && into(errors.log) }, { signal, activity });
      return { attachment, errors, caller: request.caller, exitCode: attachment.then(({ exitCode }) => exitCode) };
    });
  }

  async log({ caller, name, container, follow }: Request<'stream.log'>): Promise<{ id: string; log: string }> {
    const { read, workload, isTerminal } = await this.engine.findServiceLog(caller, name, this.signal);
    return this.#open(
      (log, signal) => ({
        caller,
        workload,
        exitCode: read({ container, follow, output: log.write, signal }).then(() => 0),
      }),
      { isTerminal },
    );
  }

  async attachment(id: string): Promise<Attachment> {
    const { attachment } = this.#get(id);
    if (!attachment) throw new UserError(`stream ${id} takes no input`);
    return attachment;
  }

  async wait(id: string): Promise<{ exitCode: number }> {
    return { exitCode: await this.#get(id).exitCode };
  }

  async ending(id: string): Promise<{ reason: string }> {
    const { attachment, workload, caller, exitCode, controller } = this.#get(id);
    const reason = await whyEnded({
      kind: attachment ? 'shell' : 'log',
      exitCode,
      workload: workload ?? (await attachment?.catch(ignore))?.workload,
      list: () => this.engine.workloads(caller),
      signal: controller.signal,
    });
    return { reason };
  }

  async close(id: string): Promise<void> {
    const stream = this.#streams.get(id);
    if (!stream) return;
    this.#streams.delete(id);
    stream.controller.abort(new UserError('the terminal was closed'));
    await stream.attachment?.then((attachment) => attachment.close()).catch(ignore);
    endLogs(stream);
    await this.engine.runs.removeScratch(id);
    if (stream.errors) await this.engine.runs.removeScratch(stream.errors.id);
  }

  async closeAll(): Promise<void> {
    await Promise.all([...this.#streams.keys()].map((id) => this.close(id)));
  }

  #open(
    start: (log: LogWriter, signal: AbortSignal) => Omit<Stream, 'log' | 'controller'>,
    options?: { isTerminal?: boolean },
  ): Opened {
    this.signal.throwIfAborted();
    const { id, log } = this.engine.runs.openScratch(options);
    const controller = new AbortController();
    const stream = { log, controller, ...start(log, controller.signal) };
    void stream.exitCode.catch(ignore).then(() => endLogs(stream));
    this.#streams.set(id, stream);
    return { id, log: log.id, errorLog: stream.errors?.log.id };
  }

  #get(id: string): Stream {
    const stream = this.#streams.get(id);
    if (!stream) throw new UserError(`no stream "${id}"`);
    return stream;
  }
}

function endLogs({ log, errors }: Stream): void {
  log.end();
  errors?.log.end();
}
