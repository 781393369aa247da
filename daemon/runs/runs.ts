import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { messageOf, UserError } from '../../schema/errors';
import { hasEnded, type LogChunk, type RunRecord } from '../../schema/reports';
import { TERMINAL_MARK } from '../../schema/terminal';
import { orTimeout, sleep } from '../system/async';
import { removeTree } from '../system/files';
import { Attempts } from './attempts';
import { History } from './history';
import { LogWriter } from './log';
import { readLog, storedSize } from './log-files';
import { MaskFilter, Masks } from './masking';
import { Run } from './run';

/** Changes are gathered, so that a thousand cached tasks make a few events and one write. */
const EVENT_DELAY_MS = 25;
const SAVE_DELAY_MS = 200;
const LONGEST_READ_WAIT_MS = 30_000;
const FOREIGN_POLL_MS = 200;
const MOST_UNSTORED_LOGS = 50;

export type NewRun = Pick<RunRecord, 'title' | 'targets' | 'environment' | 'watch' | 'debug' | 'warnings'> & {
  tasks: string[];
};

/** The runs of one workspace: those in progress here, and the records and logs of all others. */
export class Runs {
  readonly history: History;
  readonly attempts: Attempts;
  /** Applied to every log and record, since one task may print another's secret. */
  readonly masks = new Masks();
  readonly #active = new Map<
    string,
    { run: Run; event?: NodeJS.Timeout; save?: NodeJS.Timeout; savedBusy?: boolean }
  >();
  readonly #writers = new Map<string, LogWriter>();
  /** Logs that have ended, and whose end is only in memory. Oldest first. */
  readonly #unstored: LogWriter[] = [];
  readonly #listeners = new Set<(update: RunRecord) => void>();
  readonly #scratch = new Set<string>();
  #logCount = 0;
  #lastIdTime = 0;

  constructor(readonly folder: string) {
    this.history = new History(folder);
    this.attempts = new Attempts(`${folder}.attempts.json`, this.history);
  }

  get active(): Run[] {
    return [...this.#active.values()].map(({ run }) => run);
  }

  newId(): string {
    this.#lastIdTime = Math.max(this.#lastIdTime + 1, Date.now());
    return `${this.#lastIdTime.toString(36).padStart(9, '0')}${randomUUID().slice(0, 3)}`;
  }

  begin({ tasks, ...about }: NewRun): Run {
    const record: RunRecord = {
      id: this.newId(),
      phase: 'running',
      ...about,
      startedAt: Date.now(),
      durationMs: 0,
      services: [],
      tasks: tasks.map((name) => ({ name, phase: 'pending', durationMs: 0 })),
    };
    const run = new Run(record, this.masks, () => this.#onChange(run));
    this.#active.set(run.id, { run });
    this.#onChange(run);
    return run;
  }

  /** Each update is the record with only the tasks that changed. */
  subscribe(listener: (update: RunRecord) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  get(id: string): RunRecord | undefined {
    return this.#active.get(id)?.run.record ?? (/^\w+$/.test(id) ? this.history.load(id) : undefined);
  }

  /** Newest first, read as they are asked for. */
  *all(): Generator<RunRecord> {
    for (const id of [...new Set([...this.#active.keys(), ...this.history.ids()])].sort().reverse()) {
      const record = this.get(id);
      if (record) yield record;
    }
  }

  openLog(runId: string, { isTerminal = false } = {}): LogWriter {
    const id = `${runId}/${this.#logCount++}${isTerminal ? TERMINAL_MARK : ''}`;
    const writer = new LogWriter(id, path.join(this.folder, id), new MaskFilter(this.masks), () => {
      this.#writers.delete(id);
      if (writer.trouble && this.#unstored.push(writer) > MOST_UNSTORED_LOGS) this.#unstored.shift();
    });
    this.#writers.set(id, writer);
    return writer;
  }

  /** A log that belongs to no run, such as a terminal's. */
  openScratch(options?: { isTerminal?: boolean }): { id: string; log: LogWriter } {
    const id = this.newId();
    this.#scratch.add(id);
    return { id, log: this.openLog(id, options) };
  }

  removeScratch(id: string): Promise<void> {
    this.#scratch.delete(id);
    return removeTree(path.join(this.folder, id));
  }

  /** With `wait`, it answers when there is more or the log has ended, and after half a minute at the latest. */
  async readLog(request: { log: string; offset: number; limit: number; wait: boolean }): Promise<LogChunk> {
    const { log, offset, limit, wait } = request;
    const [, runId] = /^(\w+)\/\d+t?$/.exec(log) ?? [];
    if (!runId) throw new UserError(`no log "${log}"`);
    const writer = this.#writers.get(log) ?? this.#unstored.find(({ id }) => id === log);
    if (wait && offset >= 0) writer?.noteRead(offset);
    if (wait && writer && !writer.hasEnded && offset >= writer.size)
      await orTimeout(LONGEST_READ_WAIT_MS, writer.changed());
    const isGrowing = writer ? !writer.hasEnded : this.#isWrittenElsewhere(runId, log);
    const start = offset < 0 && writer ? Math.max(0, writer.size + offset) : offset;
    const stored = readLog(path.join(this.folder, log), start, limit);
    const chunk = writer && !stored.data.length ? writer.recall(stored.offset, limit) : stored;
    if (wait && isGrowing && !chunk.data.length && !writer) await sleep(FOREIGN_POLL_MS);
    const size = writer?.size ?? storedSize(path.join(this.folder, log));
    return { size, offset: chunk.offset, data: chunk.data.toString('base64'), ended: !isGrowing && !chunk.data.length };
  }

  prune(limits: { runs: number; bytes: number }): Promise<void> {
    const inUse = new Set([...this.#scratch, ...[...this.#writers.keys()].map((log) => path.posix.dirname(log))]);
    const beforeRemoval = () => {
      this.catchUp();
      this.attempts.save();
    };
    return this.history.prune(limits, { isInUse: (id) => inUse.has(id) || this.#active.has(id), beforeRemoval });
  }

  /** Takes in the runs of other processes, and returns those that were news or have not ended. */
  catchUp(): RunRecord[] {
    return this.attempts.catchUp((id) => this.#active.has(id) || this.#scratch.has(id));
  }

  /** A `--no-daemon` run, or an older daemon that is finishing its work. */
  #isWrittenElsewhere(runId: string, log: string): boolean {
    if (this.#active.has(runId) || !this.history.ownerOf(runId)) return false;
    return !this.history
      .load(runId)
      ?.tasks.some(
        (task) => (task.log === log && hasEnded(task.phase)) || task.failedAttempts?.some((each) => each.log === log),
      );
  }

  #onChange(run: Run): void {
    const state = this.#active.get(run.id);
    if (!state) return;
    const announce = () => {
      state.event = undefined;
      const update = run.takeUpdate();
      this.attempts.note(update);
      for (const listener of this.#listeners) listener(update);
    };
    const save = () => {
      state.save = undefined;
      try {
        this.history.save(run.record);
      } catch (error) {
        const warning = `the run could not be recorded: ${messageOf(error).split(',')[0]}`;
        if (!run.record.warnings.includes(warning)) run.record.warnings.push(warning);
      }
    };
    if (hasEnded(run.record.phase)) {
      clearTimeout(state.event);
      clearTimeout(state.save);
      this.#active.delete(run.id);
      save();
      announce();
      return;
    }
    state.event ??= setTimeout(announce, EVENT_DELAY_MS);
    state.save ??= setTimeout(save, SAVE_DELAY_MS);
  }

  /** Called before a run first starts something, so that a crash from then on leaves a record. */
  saveBeforeWork(run: Run): void {
    const state = this.#active.get(run.id);
    if (!state || state.savedBusy) return;
    state.savedBusy = true;
    try {
      this.history.save(run.record);
    } catch {
      // The timed save that follows reports it.
    }
  }
}
