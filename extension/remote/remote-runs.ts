import type { Connection } from '../../daemon/client/connection';
import type { Tracker } from '../../daemon/client/tracker';
import { EXIT_NOT_FOUND, UserError } from '../../schema/errors';
import type { Caller, Events } from '../../schema/protocol';
import { hasEnded, type RunRecord } from '../../schema/reports';

const MOST_REMEMBERED = 20;

/** A run that was started here, and whose end has not been seen. */
export interface Awaited {
  id: string;
  title: string;
  environment: string;
}

interface Uses {
  tracker: Tracker;
  call: Connection['call'];
  callerIn(environment: string): Caller;
  /** It outlasts the window. */
  memory: { read(): Awaited[]; write(runs: Awaited[]): void };
  onChange(run?: RunRecord): void;
}

/** What one project knows of runs on clusters: the team's in one environment, and which were started from here. */
export class RemoteRuns {
  /** Undefined until the cluster has answered or failed to. */
  team: Events['remote.changed'] | undefined;
  #watched: string | undefined;
  /** By run. A record has its starter's name for the environment, which may mean another one here. */
  readonly #environments = new Map<string, string>();
  readonly #own = new Set<string>();
  /** Those whose outputs the present connection brings back. */
  readonly #attended = new Set<string>();

  constructor(readonly uses: Uses) {}

  /** Those that were started here and are followed, newest first. */
  get own(): RunRecord[] {
    return [...this.uses.tracker.remoteRuns.values()]
      .filter(({ id }) => this.isOwn(id))
      .sort((a, b) => b.startedAt - a.startedAt);
  }

  /** Those of which nothing has been heard since a reload, or since the daemon went. */
  get left(): Awaited[] {
    return this.uses.memory.read().filter(({ id }) => !this.uses.tracker.run(id));
  }

  /** Of those, the ones on a cluster that the user has turned to in this window. */
  get resumable(): Awaited[] {
    return this.left.filter(({ id, environment }) => this.#own.has(id) || this.#isAnswering(environment));
  }

  isOwn(id: string): boolean {
    return this.#own.has(id) || this.#awaited(id) !== undefined;
  }

  attach(connection: Connection): void {
    connection.on('remote.changed', (update) => {
      if (!this.#watched || update.environment !== this.#watched) return;
      this.team = update;
      this.#place(update.runs, this.#watched);
      this.uses.onChange();
    });
    void connection.closed.then(() => {
      [this.team, this.#watched] = [undefined, undefined];
      this.#attended.clear();
    });
  }

  /** In place of the environment that was watched until now. */
  async watch(environment: string | undefined): Promise<void> {
    const before = this.#watched;
    this.#watched = environment;
    if (environment !== before) this.team = undefined;
    if (environment || before)
      await this.uses.call('remote.watch', { caller: environment ? this.uses.callerIn(environment) : undefined });
  }

  async list(environment: string): Promise<RunRecord[]> {
    const { runs } = await this.uses.call('remote.list', { caller: this.uses.callerIn(environment) });
    this.#place(runs, environment);
    return runs;
  }

  noteStart(run: RunRecord): void {
    const { id, title, environment = 'default' } = run;
    const { memory, tracker, onChange } = this.uses;
    this.#own.add(id);
    this.#attended.add(id);
    this.#place([run], environment);
    memory.write([{ id, title, environment }, ...memory.read()].slice(0, MOST_REMEMBERED));
    onChange(tracker.run(id));
  }

  /** Answers only once for a run, and only if it was started here and has ended. */
  takeEnd({ id, phase }: RunRecord): { wasAttended: boolean } | undefined {
    if (!hasEnded(phase) || !this.#awaited(id)) return undefined;
    this.#forget(id);
    return { wasAttended: this.#attended.delete(id) };
  }

  callerFor(id: string): Caller {
    const environment = this.#environmentOf(id);
    if (!environment) throw new Error(`Switch to the environment of ${id}, and choose it in the Runs view.`);
    return this.uses.callerIn(environment);
  }

  /** From now on, the tracker keeps its record current. */
  async follow(id: string): Promise<RunRecord> {
    const { call, tracker, onChange } = this.uses;
    const caller = this.callerFor(id);
    await call('remote.open', { id, caller }).catch((error) => {
      if (error instanceof UserError && error.exitCode === EXIT_NOT_FOUND) this.#forget(id);
      onChange();
      throw error;
    });
    const run = await call('run.follow', { id });
    // An update that came meanwhile is no older.
    if (!tracker.run(id)) tracker.take(run);
    return tracker.run(id) ?? run;
  }

  #isAnswering(environment: string): boolean {
    return this.team?.environment === environment && !this.team.trouble;
  }

  #environmentOf(id: string): string | undefined {
    return this.#environments.get(id) ?? this.#awaited(id)?.environment;
  }

  #awaited(id: string): Awaited | undefined {
    return this.uses.memory.read().find((each) => each.id === id);
  }

  #forget(id: string): void {
    const awaited = this.#awaited(id);
    if (!awaited) return;
    this.#own.add(id);
    this.#environments.set(id, awaited.environment);
    this.uses.memory.write(this.uses.memory.read().filter((each) => each.id !== id));
  }

  #place(runs: RunRecord[], environment: string): void {
    for (const { id } of runs) this.#environments.set(id, environment);
  }
}
