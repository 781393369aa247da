import { groupBy } from '../../schema/groups';
import type { Events } from '../../schema/protocol';
import { hasEnded, isRemoteId, type RunRecord } from '../../schema/reports';
import type { SandboxInfo } from '../../schema/sandboxes';
import type { ServiceStatus, Surroundings } from '../../schema/service-status';
import type { TaskStatus } from '../../schema/status';
import type { Connection } from './connection';
import { mergeUpdate } from './follow';

const RUNS_KEPT = 50;
/** Of each watch, whose rounds would otherwise push all other runs out. */
const ROUNDS_KEPT = 10;

/** A workspace's statuses, watches and recent runs, kept current from the daemon's events. */
export class Tracker {
  readonly watches = new Map<string, Events['watch.updated']>();
  /** Filled after a call of `tasks.watch`. */
  readonly tasks = new Map<string, TaskStatus>();
  /** These two are filled after a call of `services.watch`. */
  services = new Map<string, ServiceStatus>();
  surroundings: Surroundings | undefined;
  /** Set after a call of `sandbox.watch`. */
  sandboxes: SandboxInfo[] | undefined;
  /** The remote runs that this connection has started or follows. They may be anybody's, so `runs` leaves them out. */
  readonly remoteRuns = new Map<string, RunRecord>();
  readonly #runs = new Map<string, RunRecord>();

  constructor(
    readonly onChange: (change: { run?: RunRecord; before?: RunRecord; services?: ServiceStatus[] }) => void,
  ) {}

  /** Newest first. */
  get runs(): RunRecord[] {
    return [...this.#runs.values()].sort((a, b) => (a.id < b.id ? 1 : -1));
  }

  run(id: string): RunRecord | undefined {
    return this.#runs.get(id) ?? this.remoteRuns.get(id);
  }

  take(update: RunRecord): void {
    const before = this.run(update.id);
    const run = mergeUpdate(before, update);
    if (run.remote) this.remoteRuns.set(run.id, run);
    else this.#keep([run]);
    this.onChange({ run, before });
  }

  /** Replaces the state with that of this connection's daemon, and subscribes to its updates. */
  async follow(
    connection: Connection,
    subscription: Parameters<typeof connection.call<'subscribe'>>[1] = {},
  ): Promise<void> {
    this.#runs.clear();
    this.watches.clear();
    this.tasks.clear();
    connection.on('run.updated', (update) => this.take(update));
    connection.on('watch.updated', (watch) => {
      if (watch.state === 'ended') this.watches.delete(watch.id);
      else this.watches.set(watch.id, watch);
      this.onChange({});
    });
    connection.on('tasks.changed', ({ changed, removed }) => {
      for (const name of removed) this.tasks.delete(name);
      for (const status of changed) this.tasks.set(status.name, status);
      this.onChange({});
    });
    connection.on('services.changed', ({ file, changed, removed, names, ...surroundings }) => {
      for (const status of changed) this.services.set(status.name, status);
      const statuses = names.flatMap((name) => this.services.get(name) ?? []);
      this.services = new Map(statuses.map((status) => [status.name, status]));
      this.surroundings = surroundings;
      this.onChange({ services: changed });
    });
    connection.on('sandboxes.changed', ({ sandboxes }) => {
      this.sandboxes = sandboxes;
      this.onChange({});
    });
    // What a dead daemon has said of services, sandboxes and remote runs may no longer be so.
    void connection.closed.then(() => {
      for (const { id, phase } of this.remoteRuns.values()) if (!hasEnded(phase)) this.remoteRuns.delete(id);
      this.services.clear();
      this.surroundings = undefined;
      this.sandboxes = undefined;
    });
    await connection.call('subscribe', subscription);
    const { runs } = await connection.call('run.list', { limit: RUNS_KEPT, rounds: ROUNDS_KEPT });
    // An event that arrived in the same chunk as this answer is newer than it.
    this.#keep(runs.map((run) => (hasEnded(run.phase) ? run : mergeUpdate(run, this.#runs.get(run.id) ?? run))));
    this.onChange({});
  }

  #keep(runs: RunRecord[]): void {
    for (const run of runs) this.#runs.set(run.id, run);
    const rounds = [...groupBy(this.runs, ({ watch }) => (watch ? [watch] : [])).values()];
    this.#drop(rounds.flatMap((ofWatch) => ofWatch.slice(ROUNDS_KEPT)));
    this.#drop(this.runs.slice(RUNS_KEPT));
  }

  #drop(runs: RunRecord[]): void {
    for (const { id, phase } of runs) if (hasEnded(phase)) this.#runs.delete(id);
  }
}

/** An id starts with its run's time, behind an `r` if that is remote. */
export function isLater(id: string, other = ''): boolean {
  const timeOf = (each: string) => (isRemoteId(each) ? each.slice(1) : each);
  return timeOf(id) > timeOf(other);
}
