import { hasEnded, type RunRecord, type TaskRecord } from '../../schema/reports';
import type { Attempt } from '../../schema/status';
import { readJson, writeAtomically } from '../system/files';
import type { History } from './history';

const FORMAT = 1;

interface Stored {
  version: number;
  /** The runs that have been taken in, so that they need not be read again. */
  runs: string[];
  attempts: [task: string, attempt: Attempt][];
}

/** How each task's last attempt ended. It is read from the run records, and kept when the history drops those. */
export class Attempts {
  readonly #byTask = new Map<string, Attempt>();
  #runs = new Set<string>();
  #hasLoaded = false;

  constructor(
    readonly file: string,
    readonly history: History,
  ) {}

  of(task: string): Attempt | undefined {
    return this.#byTask.get(task);
  }

  /** Takes in a record, or an update to one. The order of the calls does not matter. */
  note({ id, phase, startedAt, environment, tasks }: RunRecord): void {
    if (hasEnded(phase)) this.#runs.add(id);
    for (const task of tasks) {
      const endedAt = task.endedAt ?? (task.startedAt ?? startedAt) + task.durationMs;
      const isInContainer = task.runtime && task.runtime !== 'host';
      const attempt = attemptOf(task, { run: id, endedAt, environment: isInContainer ? environment : undefined });
      if (attempt) this.#keep(task.name, attempt);
    }
  }

  /** Reads what other processes have recorded. Returns the records that were news, or have not ended. */
  catchUp(isOwn: (run: string) => boolean): RunRecord[] {
    const ids = this.history.ids();
    // Another process may have saved, and then pruned, a run that this one never saw.
    if (!this.#hasLoaded || ids.some((id) => !this.#runs.has(id) && !isOwn(id))) this.#load();
    const records = ids.flatMap((id) => (!this.#runs.has(id) && !isOwn(id) && this.history.load(id)) || []);
    for (const record of records) this.note(record);
    this.#runs = new Set(ids.filter((id) => this.#runs.has(id)));
    return records;
  }

  /** Before records are pruned. */
  save(): void {
    this.#load();
    const stored: Stored = { version: FORMAT, runs: [...this.#runs], attempts: [...this.#byTask] };
    writeAtomically(this.file, JSON.stringify(stored));
  }

  #load(): void {
    const stored = readJson<Stored>(this.file);
    if (stored?.version === FORMAT) {
      for (const [task, attempt] of stored.attempts) this.#keep(task, attempt);
      if (!this.#hasLoaded) for (const id of stored.runs) this.#runs.add(id);
    }
    this.#hasLoaded = true;
  }

  #keep(task: string, attempt: Attempt): void {
    const { endedAt = 0, run = '' } = this.#byTask.get(task) ?? {};
    if (attempt.endedAt > endedAt || (attempt.endedAt === endedAt && attempt.run >= run))
      this.#byTask.set(task, attempt);
  }
}

/** Being canceled before it ran says nothing of a task, unless a failure kept it from running. */
function attemptOf(
  { phase, startedAt, durationMs, error, log, blockedBy, keptUntil, flaky }: TaskRecord,
  about: Pick<Attempt, 'run' | 'environment' | 'endedAt'>,
): Attempt | undefined {
  if (!hasEnded(phase) || (phase === 'canceled' && !blockedBy)) return undefined;
  return { ...about, phase, startedAt, durationMs, error, log, blockedBy, keptUntil, flaky };
}
