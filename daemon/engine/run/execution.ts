import type { ServiceRecord, SpanKind, TaskRecord } from '../../../schema/reports';
import type { Entry } from '../../cache/entry';
import type { SharedCaches } from '../../cache/shared';
import type { LogWriter } from '../../runs/log';
import type { Doing, Run } from '../../runs/run';
import type { Runs } from '../../runs/runs';
import type { Audience } from '../results/cache-writer';
import type { Copies } from '../runtime/copies';
import type { Progress } from '../runtime/progress';
import { TaskEnd } from '../runtime/task-end';
import type { Outcome } from './outcome';
import { outcomeOf } from './outcome';

/** A run that waits for an execution, with what that run wants of it. */
export interface Member {
  run: Run;
  /** The task's line in the run's record. */
  name: string;
  shared: SharedCaches;
  keepFailed?: boolean;
  /** Told when commands are about to run. */
  onStart(): void;
  /** Told when a continuous task runs on copies of its files. */
  onCopies?(copies: Copies): void;
  /** Told when it waits for lazy deps, whose lines in the run's record are not the execution's to fill. */
  onLazyDeps?(): void;
}

/** One go at a task. It belongs to no run: any number may wait for it, and it goes on while one of them does. */
export class Execution implements Progress, Audience {
  readonly members = new Set<Member>();
  readonly state: Partial<TaskRecord> = {};
  /** Set while there is something that a forced stop can cut short. */
  forceStop: (() => void) | undefined;
  /** Set if its result may be stored after its outcome is known. */
  store: (() => Promise<void>) | undefined;
  /** For good, whereas a restart aborts only the signal of the moment. */
  isStopped = false;
  /** Whether another attempt follows if this one fails. */
  mayRetry = false;
  #controller = new AbortController();
  readonly #services = new Map<string, ServiceRecord>();
  readonly #notes: string[] = [];
  #doing: Doing | undefined;
  #copies: Copies | undefined;
  #awaitsLazyDeps = false;
  #upload: Promise<unknown> | undefined;

  constructor(readonly runs: Runs) {}

  /** Made on first use: signals are slow to make, and a task that is up to date needs none. */
  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get keepsFailed(): boolean {
    return !this.mayRetry && [...this.members].some(({ keepFailed }) => keepFailed);
  }

  /** A run that comes late is told what it has missed. */
  add(member: Member): void {
    this.members.add(member);
    this.#tell(member, this.state);
    if (this.#doing) member.run.beginSpan(member.name, this.#doing);
    for (const record of this.#services.values()) member.run.updateService(record);
    for (const note of this.#notes) member.run.addNote(member.name, note);
    if (this.#copies) member.onCopies?.(this.#copies);
    if (this.#awaitsLazyDeps) member.onLazyDeps?.();
  }

  update(patch: Partial<TaskRecord>): void {
    Object.assign(this.state, patch);
    for (const member of this.members) this.#tell(member, patch);
  }

  readonly activity = (text: string): void => {
    const activity = text || undefined;
    if (activity !== this.state.activity) this.update({ activity });
  };

  beginSpan(kind: SpanKind, detail?: string): void {
    this.#doing = { kind, detail };
    for (const { run, name } of this.members) run.beginSpan(name, this.#doing);
  }

  updateService(record: ServiceRecord): void {
    this.#services.set(record.name, record);
    for (const { run } of this.members) run.updateService(record);
  }

  offerCopies(copies: Copies): void {
    this.#copies = copies;
    for (const member of this.members) member.onCopies?.(copies);
  }

  async awaitLazyDeps(provided: Promise<void>): Promise<void> {
    this.#awaitsLazyDeps = true;
    for (const member of this.members) member.onLazyDeps?.();
    await provided.finally(() => {
      this.#awaitsLazyDeps = false;
    });
  }

  note(text: string): void {
    this.#notes.push(text);
    for (const { run, name } of this.members) run.addNote(name, text);
  }

  warn(text: string): void {
    for (const { run, name } of this.members) run.warn(`${name}: ${text}`);
  }

  /** Its file lies with one run's record. The history keeps that for as long as it keeps any run that names the log. */
  openLog(options?: { isTerminal: boolean }): LogWriter {
    const [first] = this.members;
    return this.runs.openLog(first?.run.id ?? '', options);
  }

  upload(cacheName: string, entry: Entry): void {
    const uploader = [...this.members].find(({ shared }) => shared.takesUploads(cacheName));
    if (!entry.shareable || !uploader) return;
    const startedAt = Date.now();
    const activity = (text: string) => {
      for (const { run, name } of this.members) run.showUpload(name, text);
    };
    this.#upload = uploader.shared.upload(cacheName, entry, { signal: this.signal, activity }).finally(() => {
      for (const { run, name } of this.members) run.addUpload(name, Date.now() - startedAt);
    });
  }

  /** Resolves when its result is stored and uploaded. */
  async finish(): Promise<void> {
    await this.store?.();
    await this.#upload;
  }

  stop(reason: TaskEnd): void {
    this.isStopped = true;
    this.#controller.abort(reason);
  }

  timeOut(reason: TaskEnd): void {
    if (this.mayRetry) this.#controller.abort(reason);
    else this.stop(reason);
  }

  restart(): void {
    this.activity('restarting');
    this.#controller.abort(new TaskEnd('canceled', ''));
  }

  /** After an outcome: whether a restart has brought it about, in which case it is ready to be performed again. */
  renew(): boolean {
    if (this.isStopped || this.state.phase !== 'running' || !this.signal.aborted) return false;
    this.beginAgain();
    return true;
  }

  beginAgain(patch?: Partial<TaskRecord>): void {
    this.#controller = new AbortController();
    this.update({ ...patch, phase: 'starting', hasOutput: false });
  }

  /** How it ends if it is stopped now. */
  interruption(reason: unknown): Outcome {
    const outcome = outcomeOf(reason);
    return outcome.phase === 'canceled' && this.state.phase === 'running' ? { ...outcome, phase: 'aborted' } : outcome;
  }

  #tell({ run, name, onStart }: Member, patch: Partial<TaskRecord>): void {
    run.updateTask(name, patch);
    if (!patch.phase) return;
    this.runs.saveBeforeWork(run);
    onStart();
  }
}
