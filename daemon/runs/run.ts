import type { DebugTarget } from '../../schema/debug';
import {
  type EndPhase,
  hasEnded,
  type RunRecord,
  type ServiceRecord,
  type Span,
  type TaskRecord,
} from '../../schema/reports';
import { deferred } from '../system/async';
import type { Masks } from './masking';

export type Doing = Pick<Span, 'kind' | 'detail'>;

/** The record of a run in progress, and the only place where phases change. An end is final. */
export class Run {
  readonly #tasks: Map<string, TaskRecord>;
  readonly #changed = new Set<TaskRecord>();
  readonly #ended = deferred<RunRecord>();

  constructor(
    readonly record: RunRecord,
    readonly masks: Masks,
    readonly onChange: (run: Run) => void,
  ) {
    this.#tasks = new Map(record.tasks.map((task) => [task.name, task]));
    for (const task of record.tasks) this.#changed.add(task);
  }

  get id(): string {
    return this.record.id;
  }

  get ended(): Promise<RunRecord> {
    return this.#ended.promise;
  }

  task(name: string): TaskRecord | undefined {
    return this.#tasks.get(name);
  }

  /** A task that is not in the record yet, such as a service's init task, joins it. */
  updateTask(name: string, patch: Partial<TaskRecord>): void {
    if (hasEnded(this.record.phase)) return;
    const task = this.#tasks.get(name) ?? this.#add(name);
    if (hasEnded(task.phase)) return;
    Object.assign(task, this.#masked(patch));
    if (task.phase === 'starting' || task.phase === 'running') task.startedAt ??= Date.now();
    if (hasEnded(task.phase)) {
      task.activity = undefined;
      this.#endSpan(task, this.#elapsedMs);

      task.endedAt ??= Date.now();
      if (task.startedAt) task.durationMs = task.endedAt - task.startedAt;
    }
    this.#touch(task);
  }

  /** Ends the task's last span. One that took no time is dropped, which keeps the record of a large run small. */
  beginSpan(name: string, doing: Doing): void {
    if (hasEnded(this.record.phase)) return;
    const task = this.#tasks.get(name) ?? this.#add(name);
    const last = task.spans?.find(isOpen);
    if (hasEnded(task.phase) || (last?.kind === doing.kind && last.detail === doing.detail)) return;
    const startMs = this.#elapsedMs;
    this.#endSpan(task, startMs);
    task.spans = [...(task.spans ?? []).filter(({ durationMs }) => durationMs), { ...doing, startMs }];
    this.#touch(task);
  }

  /** The task may have ended. An empty text takes the last one back. */
  showUpload(name: string, text: string): void {
    const task = this.#tasks.get(name);
    if (!task || hasEnded(this.record.phase)) return;
    task.upload = text || undefined;
    this.#touch(task);
  }

  /** An upload goes on beside the task's dependents, so the task may have ended. */
  addUpload(name: string, durationMs: number): void {
    const task = this.#tasks.get(name);
    if (!task || hasEnded(this.record.phase)) return;
    task.spans?.push({ kind: 'uploading', startMs: this.#elapsedMs - durationMs, durationMs });
    this.#touch(task);
  }

  /** The task may have ended. */
  addNote(name: string, note: string): void {
    const task = this.#tasks.get(name);
    if (!task || hasEnded(this.record.phase)) return;
    task.notes = [...(task.notes ?? []), this.masks.hide(note)];
    this.#touch(task);
  }

  updateService(service: ServiceRecord): void {
    if (hasEnded(this.record.phase)) return;
    const { services } = this.record;
    const index = services.findIndex(({ name }) => name === service.name);
    services[index < 0 ? services.length : index] = this.#masked(service);
    this.onChange(this);
  }

  /** It keeps its log, if it got as far as having one. */
  failService(name: string, error: string | undefined): void {
    const before = this.record.services.find((service) => service.name === name);
    this.updateService({ ...before, name, phase: 'failed', activity: undefined, error });
  }

  setDebugTargets(targets: DebugTarget[]): void {
    if (hasEnded(this.record.phase)) return;
    this.record.debug = targets;
    this.onChange(this);
  }

  warn(text: string): void {
    const message = this.masks.hide(text);
    if (hasEnded(this.record.phase) || this.record.warnings.includes(message)) return;
    this.record.warnings.push(message);
    this.onChange(this);
  }

  end(phase: EndPhase): void {
    if (hasEnded(this.record.phase)) return;
    Object.assign(this.record, { phase, durationMs: Date.now() - this.record.startedAt });
    this.onChange(this);
    this.#ended.resolve(this.record);
  }

  /** The record with only the tasks that changed since the last call. */
  takeUpdate(): RunRecord {
    const tasks = [...this.#changed];
    this.#changed.clear();
    return { ...this.record, tasks };
  }

  get #elapsedMs(): number {
    return Date.now() - this.record.startedAt;
  }

  #endSpan({ spans }: TaskRecord, endMs: number): void {
    const span = spans?.find(isOpen);
    if (span) span.durationMs = Math.max(0, endMs - span.startMs);
  }

  #masked<T extends Partial<Pick<TaskRecord, 'error' | 'activity' | 'reason'>>>(fields: T): T {
    const masked = { ...fields };
    for (const key of ['error', 'activity', 'reason'] as const)
      if (fields[key]) masked[key] = this.masks.hide(fields[key]);
    return masked;
  }

  #add(name: string): TaskRecord {
    const task: TaskRecord = { name, phase: 'pending', durationMs: 0 };
    this.#tasks.set(name, task);
    this.record.tasks.push(task);
    return task;
  }

  #touch(task: TaskRecord): void {
    this.#changed.add(task);
    this.onChange(this);
  }
}

function isOpen({ durationMs }: Span): boolean {
  return durationMs === undefined;
}
