import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { stripVTControlCharacters } from 'node:util';
import type { Caller } from '../../schema/protocol';
import { hasEnded, isFailure, type RunRecord } from '../../schema/reports';
import type { Connection } from '../client/connection';
import { asLines } from '../client/terminal/lines';
import { abortable, deferred, ignore, orTimeout } from '../system/async';

const FAILURE_TAIL_BYTES = 2000;
const MOST_TAILS = 5;

export interface Link {
  caller(options?: { env?: string }): Caller;
  connect(): Promise<Connection>;
}

interface Narrowed {
  affected?: boolean;
  base?: string;
}

interface Selected extends Narrowed {
  tasks: string[];
  environment?: string;
}

/** What the tools do. Every answer is bounded, since it ends up in a model's context. */
export class Actions {
  constructor(readonly link: Link) {}

  readonly #call: Connection['call'] = async (method, params) => (await this.link.connect()).call(method, params);

  async list(input: Narrowed = {}) {
    const { affected, only } = await this.#narrow(input);
    const { tasks, services, environments, diagnostics } = await this.#call('project.list', {
      caller: this.link.caller(),
      status: true,
    });
    const brief = ({ name, description, image, deps, needs }: (typeof tasks | typeof services)[number]) => ({
      name,
      description,
      image,
      deps,
      needs,
    });
    return {
      affected,
      tasks: tasks
        .filter(({ name }) => only?.includes(name) ?? true)
        .map((task) => ({ ...brief(task), state: task.status?.state, status: task.status?.text })),
      services: services.map(brief),
      environments,
      errors: diagnostics.filter(({ severity }) => severity === 'error'),
    };
  }

  services({ environment }: { environment?: string }) {
    return this.#call('services.status', { caller: this.link.caller({ env: environment }) }).then(
      ({ services, troubles }) => ({ services, troubles }),
    );
  }

  validate() {
    return this.#call('project.validate', { caller: this.link.caller() });
  }

  async explain(input: Selected) {
    const { affected, only } = await this.#narrow(input);
    const caller = this.link.caller({ env: input.environment });
    return { ...(await this.#call('project.explain', { caller, names: input.tasks, only })), affected };
  }

  async run(
    {
      tasks,
      environment,
      waitSeconds,
      affected: isNarrowed,
      base,
      ...options
    }: Selected & { args?: string[]; force?: boolean; waitSeconds: number },
    signal: AbortSignal,
  ) {
    const { affected, only } = await this.#narrow(
      { tasks, environment, affected: isNarrowed, base },
      { isToRun: true },
    );
    if (only?.length === 0) return { phase: 'succeeded', message: 'Nothing is affected.', tasks: [], affected };
    const { id } = await this.#call('run.start', {
      only,
      ...options,
      caller: this.link.caller({ env: environment }),
      names: tasks,
    });
    return this.status({ run: id, waitSeconds }, signal).catch(async (error) => {
      // A client that has run out of patience still wants the work done.
      if (signal.aborted && !/time(d )?out/i.test(String(signal.reason))) await this.cancel({ run: id });
      throw error;
    });
  }

  async status({ run: id, waitSeconds }: { run?: string; waitSeconds: number }, signal: AbortSignal) {
    if (id === undefined) {
      const { runs } = await this.#call('run.list', { limit: 10 });
      return { runs: runs.map(({ id: runId, title, phase, durationMs }) => ({ id: runId, title, phase, durationMs })) };
    }
    const run = await this.#awaitEnd(id, waitSeconds, signal);
    const failed = run.tasks.filter(({ phase, log }) => isFailure(phase) && log).slice(0, MOST_TAILS);
    const tails = new Map(
      await Promise.all(
        failed.map(
          async (task) => [task, (await this.#read(task.log ?? '', undefined, FAILURE_TAIL_BYTES)).text] as const,
        ),
      ),
    );
    return { ...run, tasks: run.tasks.map((task) => ({ ...task, log: undefined, logTail: tails.get(task) })) };
  }

  cancel({ run }: { run: string }) {
    return this.#call('run.cancel', { id: run });
  }

  async logs({ task, run: id, offset, maxBytes }: { task: string; run?: string; offset?: number; maxBytes: number }) {
    const run = id ? await this.#call('run.get', { id }) : (await this.#call('run.list', { task, limit: 1 })).runs[0];
    const log = [...(run?.tasks ?? []), ...(run?.services ?? [])].find(({ name }) => name === task)?.log;
    if (!log) throw new Error(`"${task}" has no log${id ? ` in run ${id}` : ''}`);
    return { run: run?.id, ...(await this.#read(log, offset, maxBytes)) };
  }

  async exec(
    input: { task: string; command: string; environment?: string; timeoutSeconds: number; maxBytes: number },
    signal: AbortSignal,
  ) {
    const request = { name: input.task, kind: 'task', sandbox: true } as const;
    const caller = this.link.caller({ env: input.environment });
    const { id, log } = await this.#call('stream.shell', {
      ...request,
      caller,
      command: ['/bin/sh', '-c', `exec </dev/null; ${input.command}`],
    });
    try {
      const ended = await abortable(orTimeout(input.timeoutSeconds * 1000, this.#call('stream.wait', { id })), signal);
      const { text, size } = await this.#read(log, undefined, input.maxBytes);
      return { ...(ended ?? { timedOut: true }), output: text, truncated: size > input.maxBytes };
    } finally {
      await this.#call('stream.close', { id }).catch(ignore);
    }
  }

  async #narrow({ tasks: names, environment, affected: isWanted, base }: Partial<Selected>, { isToRun = false } = {}) {
    if (!isWanted && base !== undefined) throw new Error('"base" goes with "affected"');
    if (!isWanted) return {};
    const caller = this.link.caller({ env: environment });
    const affected = await this.#call('project.affected', { caller, names, base, isToRun });
    return { affected, only: affected.tasks.map(({ name }) => name) };
  }

  async #awaitEnd(id: string, seconds: number, signal: AbortSignal): Promise<RunRecord> {
    const connection = await this.link.connect();
    const ended = deferred();
    const stopListening = connection.on(
      'run.updated',
      (update) => update.id === id && hasEnded(update.phase) && ended.resolve(),
    );
    try {
      const { phase } = await connection.call('run.follow', { id });
      if (!hasEnded(phase))
        await abortable(orTimeout(seconds * 1000, Promise.race([ended.promise, connection.closed])), signal);
      return await this.#call('run.get', { id });
    } finally {
      stopListening();
    }
  }

  async #read(log: string, from: number | undefined, limit: number) {
    const { data, offset, size } = await this.#call('log.read', { log, offset: from ?? -limit, limit });
    const bytes = Buffer.from(data, 'base64');
    const lines = await buffer(asLines(log, Readable.from([bytes])));
    return { text: stripVTControlCharacters(lines.toString()), offset, nextOffset: offset + bytes.length, size };
  }
}
