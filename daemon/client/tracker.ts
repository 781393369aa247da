import type { Events } from '../../schema/protocol';
import { hasEnded, type RunRecord, type TaskRecord } from '../../schema/reports';
import type { TaskStatus } from '../../schema/status';
import type { Connection } from './connection';
import { mergeUpdate } from './follow';

const RUNS_KEPT = 50;

/** A workspace's recent runs and watches, kept current from the daemon's events. */
export class Tracker {
  readonly watches = new Map<string, Events['watch.updated']>();
  /** Filled after a call of `tasks.watch`. */
  readonly tasks = new Map<string, TaskStatus>();
  readonly #runs = new Map<string, RunRecord>();
  #latest: Map<string, { run: RunRecord; task: TaskRecord }> | undefined;

  constructor(readonly onChange: (change: { run?: RunRecord; before?: RunRecord }) => void) {}

  /** Newest first. */
  get runs(): RunRecord[] {
    return [...this.#runs.values()].sort((a, b) => (a.id < b.id ? 1 : -1));
  }

  run(id: string): RunRecord | undefined {
    return this.#runs.get(id);
  }

  /** A task's state in progress, or else its last result. Being canceled before it ran says nothing of a task. */
  latest(name: string): { run: RunRecord; task: TaskRecord } | undefined {
    if (!this.#latest) {
      this.#latest = new Map();
      for (const run of this.runs.reverse()) {
        for (const task of run.tasks) {
          const isOutranked = hasEnded(task.phase) && !hasEnded(this.#latest.get(task.name)?.task.phase ?? 'cached');
          if (task.phase !== 'canceled' && !isOutranked) this.#latest.set(task.name, { run, task });
        }
      }
    }
    return this.#latest.get(name);
  }

  isWatched(name: string): boolean {
    return [...this.watches.values()].some(({ targets }) => targets.includes(name));
  }

  /** Replaces the state with that of this connection's daemon, and subscribes to its updates. */
  async follow(
    connection: Connection,
    subscription: Parameters<typeof connection.call<'subscribe'>>[1] = {},
  ): Promise<void> {
    this.#runs.clear();
    this.watches.clear();
    this.tasks.clear();
    connection.on('run.updated', (update) => {
      const before = this.#runs.get(update.id);
      const run = mergeUpdate(before, update);
      this.#keep([run]);
      this.onChange({ run, before });
    });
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
    await connection.call('subscribe', subscription);
    const { runs } = await connection.call('run.list', { limit: RUNS_KEPT });
    // An event that arrived in the same chunk as this answer is newer than it.
    this.#keep(runs.map((run) => (hasEnded(run.phase) ? run : mergeUpdate(run, this.#runs.get(run.id) ?? run))));
    this.onChange({});
  }

  #keep(runs: RunRecord[]): void {
    for (const run of runs) this.#runs.set(run.id, run);
    for (const { id, phase } of this.runs.slice(RUNS_KEPT)) if (hasEnded(phase)) this.#runs.delete(id);
    this.#latest = undefined;
  }
}
