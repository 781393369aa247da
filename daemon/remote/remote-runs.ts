import { EXIT_NOT_FOUND, messageOf, UserError } from '../../schema/errors';
import type { Caller, Events, Request, Result, RunRequest } from '../../schema/protocol';
import type { Fetched } from '../../schema/remote';
import { hasEnded, isRemoteId, type RunRecord } from '../../schema/reports';
import { lookUp } from '../analysis/names';
import { emptyPlan } from '../engine/plan/requests';
import type { Progress } from '../engine/runtime/progress';
import type { RemoteRuntime, Sighting } from '../engine/runtime/remote';
import { ignore, orTimeout, sleep } from '../system/async';
import { fetchOutputs } from './follow/fetch';
import { FollowedRun } from './follow/followed-run';
import { shownRuns } from './follow/shown-run';
import { clusterOf } from './start/admission';
import { onlyRunnerOf } from './start/runner';
import { type Starter, startRemote } from './start/start';

/** A run that nobody has asked about for this long is let go, and opened again when somebody does. */
const IDLE_MS = 60_000;
/** How long a worker gets to end its run when asked. */
const CANCEL_WAIT_MS = 60_000;
const RECONNECT_MS = 5000;

/** The remote runs that this process's clients start, list and follow. The cluster has all their state. */
export class RemoteRuns {
  readonly #lifetime = new AbortController();
  /** Where each run is that a client has been told of. */
  readonly #places = new Map<string, RemoteRuntime>();
  readonly #open = new Map<string, { run: Promise<FollowedRun>; idle: NodeJS.Timeout }>();

  constructor(readonly uses: Omit<Starter, 'lifetime'>) {}

  async start(request: RunRequest, progress: Progress): Promise<FollowedRun> {
    const { id, runtime } = await startRemote({ ...this.uses, lifetime: this.#lifetime.signal }, request, progress);
    this.#places.set(id, runtime);
    return this.get(id);
  }

  /** Without a caller, only a run that a client has been told of is found. */
  async get(id: string, caller?: Caller): Promise<FollowedRun> {
    const runtime = isRemoteId(id) && (caller ? this.#runtimeOf(caller) : this.#places.get(id));
    if (!runtime) throw new UserError(`no remote run "${id}"`, { exitCode: EXIT_NOT_FOUND });
    let open = this.#open.get(id);
    // Each caller reads and acts with credentials of their own.
    if (!open || (caller && (await open.run.catch(ignore))?.runtime.id !== runtime.id)) {
      const run = FollowedRun.open(runtime, id);
      const letGo = async () => {
        const followed = await run.catch(ignore);
        if (followed?.isListenedTo && !hasEnded(followed.record.phase)) return void idle.refresh();
        followed?.close();
        if (this.#open.get(id)?.run === run) this.#open.delete(id);
      };
      const idle = setTimeout(letGo, IDLE_MS).unref();
      run.then(() => this.#places.set(id, runtime), letGo);
      open = { run, idle };
      this.#open.set(id, open);
    }
    open.idle.refresh();
    return open.run;
  }

  async list({ caller, limit }: Request<'remote.list'>): Promise<RunRecord[]> {
    const runtime = this.#runtimeOf(caller);
    return this.#shown(runtime, await runtime.list(), limit);
  }

  /** It outlasts any trouble, and tells of it. */
  async watch(
    caller: Caller,
    limit: number,
    tell: (update: Events['remote.changed']) => void,
    signal: AbortSignal,
  ): Promise<void> {
    const { environment } = caller;
    while (!signal.aborted) {
      try {
        const runtime = this.#runtimeOf(caller);
        return await runtime.watch(
          (sightings, trouble) => tell({ environment, runs: this.#shown(runtime, sightings, limit), trouble }),
          signal,
        );
      } catch (error) {
        if (!signal.aborted) tell({ environment, runs: [], trouble: messageOf(error) });
        await sleep(RECONNECT_MS, signal).catch(ignore);
      }
    }
  }

  /** Resolves when it has ended, with whether it had not already. */
  async cancel(run: FollowedRun, { force }: { force?: boolean }): Promise<boolean> {
    const { id, runtime, record, sighting } = run;
    if (hasEnded(record.phase)) return false;
    const verdict = { phase: 'canceled', error: `canceled by ${await runtime.user()}`, at: Date.now() } as const;
    const stop = run.subscribe(ignore);
    try {
      await runtime.end(id, verdict, { isAtOnce: !!force || !sighting.hasWorker });
      if (!(await orTimeout(CANCEL_WAIT_MS, run.ended))) await runtime.end(id, verdict, { isAtOnce: true });
      await run.ended;
      return true;
    } finally {
      stop();
    }
  }

  fetch(run: FollowedRun, caller: Caller, names: string[] | undefined, progress: Progress): Promise<Fetched> {
    const letWorkerGo = () =>
      hasEnded(run.record.phase) && run.runtime.remark(run.id, { isFetched: true }).catch(ignore);
    return fetchOutputs(this.uses.engine, run, caller, names, progress).finally(letWorkerGo);
  }

  /** For the client that waits for a run: every update, and the last one only when the outputs have come back. */
  async attend(
    run: FollowedRun,
    caller: Caller,
    tell: (record: RunRecord) => void,
    signal: AbortSignal,
  ): Promise<void> {
    const ended = await run.ended;
    const { remote } = ended;
    if (signal.aborted) return;
    if (!remote?.outputs?.length) return tell(ended);
    const activity = (upload: string) =>
      tell({
        ...ended,
        phase: 'running',
        tasks: ended.tasks.map((task) =>
          task.name === remote.outputs?.[0] ? { ...task, upload: upload || undefined } : task,
        ),
      });
    const { tasks, failed } = await this.fetch(run, caller, undefined, { signal, activity }).catch(
      (error): Fetched => ({
        tasks: [],
        failed: [{ name: remote.outputs?.join(', ') ?? '', error: messageOf(error) }],
      }),
    );

    const troubles = failed.map(({ name, error }) => `the outputs of ${name} did not come back: ${error}`);
    const notesOf = (name: string) => tasks.find((each) => each.name === name)?.notes ?? [];
    tell({
      ...ended,
      remote: { ...remote, fetchError: troubles.join('\n') || undefined },
      warnings: [...ended.warnings, ...troubles],
      tasks: ended.tasks.map((task) =>
        notesOf(task.name).length ? { ...task, notes: [...(task.notes ?? []), ...notesOf(task.name)] } : task,
      ),
    });
  }

  async podOf({ id, caller, name }: Request<'remote.pod'>): Promise<Result<'remote.pod'>> {
    const { runtime, record } = await this.get(id, caller);
    const { root } = this.uses.engine.project(caller.file).model();
    const wanted = name && (lookUp(root, 'task', name).target?.name ?? name);
    // A pod that is kept for the next task still has the last one's name.
    const running = record.tasks.filter(({ phase }) => phase === 'running').map((task) => task.name);
    const atWork = [
      ...running,
      ...record.services.filter(({ phase }) => phase === 'ready').map((service) => service.name),
    ];
    const chosen = wanted || (running.length === 1 ? running[0] : undefined);
    const found = (await runtime.podsOf(id)).find((pod) => pod.name === chosen && atWork.includes(pod.name));
    if (found) return { pod: found.pod, environment: this.#callerFor(caller).environment };
    if (!atWork.length) throw new UserError(`nothing of ${id} is running: the run is ${record.phase}`);
    throw new UserError(
      `${wanted ? `"${wanted}" is not running. ` : ''}Name one of: ${atWork.map((each) => `${id}/${each}`).join(', ')}`,
    );
  }

  close(): void {
    this.#lifetime.abort();
    for (const { run } of this.#open.values()) run.then((followed) => followed.close(), ignore);
  }

  #callerFor(caller: Caller): Caller {
    return {
      ...caller,
      environment: caller.environment ?? onlyRunnerOf(this.uses.engine.project(caller.file).model()),
    };
  }

  #runtimeOf(caller: Caller): RemoteRuntime {
    const { target } = emptyPlan(this.uses.engine.project(caller.file).model(), this.#callerFor(caller));
    clusterOf(target);
    return this.uses.runtimeOf(target);
  }

  #shown(runtime: RemoteRuntime, sightings: Sighting[], limit: number): RunRecord[] {
    const runs = shownRuns(sightings, limit);
    for (const { id } of runs) this.#places.set(id, runtime);
    return runs;
  }
}
