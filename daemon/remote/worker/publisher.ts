// Copies the worker's own record and logs to the cluster. Both are masked before they come here.

import { randomUUID } from 'node:crypto';
import { messageOf } from '../../../schema/errors';
import { hasEnded, isFailure, type RunRecord, type TaskRecord } from '../../../schema/reports';
import type { Engine } from '../../engine/engine';
import type { RemoteRuntime, StoredRun } from '../../engine/runtime/remote';
import { backoffMs, sleep, tryOrUndefined } from '../../system/async';
import { LogSender, type ReadLog } from './log-sender';

export class Publisher {
  readonly #prefix = randomUUID().slice(0, 4);
  readonly #logs: LogSender;
  #saved = '';
  /** Of the engine's run, from which its spans count. */
  #startedAt: number | undefined;
  /** What an earlier worker of this run has done. This one finds it cached, but a task has only one end. */
  readonly #carried = new Map<string, TaskRecord>();
  #queue: Promise<unknown> = Promise.resolve();

  constructor(
    readonly runtime: RemoteRuntime,
    readonly engine: Pick<Engine, 'readLog' | 'tests'>,
    /** As its starter wrote it. */
    readonly first: StoredRun,
  ) {
    this.#logs = new LogSender(runtime, first.run.id, this.#prefix);
  }

  carry({ run, endedLogs }: StoredRun): void {
    for (const task of run.tasks) if (task.phase === 'succeeded') this.#carried.set(task.name, task);
    for (const log of endedLogs) if (!this.#logs.ended.includes(log)) this.#logs.ended.push(log);
  }

  /** Leaves the record as it began, but for the tasks that are done. */
  giveWay(done: TaskRecord[]): Promise<void> {
    const { run } = this.first;
    const tasks = run.tasks.map((task) => done.find(({ name }) => name === task.name) ?? task);
    return this.insist({ ...run, startedAt: this.#startedAt ?? run.startedAt, tasks }, { hasWorker: false });
  }

  /** A log that cannot be stored, as for a quota on ConfigMaps, does not hold the record up. */
  publish(local: RunRecord, more: Partial<StoredRun> = {}): Promise<void> {
    const run = this.#asRemote(structuredClone(local));
    const publish = async () => {
      await this.#logs.send().catch((error) => {
        if (error.status !== 403) throw error;
        run.warnings.push(`not all logs were stored: ${messageOf(error)}`);
      });
      const stored = { ...this.first, hasWorker: true, ...more, endedLogs: [...this.#logs.ended], run };
      if (more.outputs && run.remote) run.remote = { ...run.remote, outputs: Object.keys(more.outputs) };
      const text = JSON.stringify(stored);
      if (text !== this.#saved) await this.runtime.save(stored);
      this.#saved = text;
    };
    const published = this.#queue.then(publish);
    this.#queue = published.catch(() => {});
    return published;
  }

  /** For the last word, which outlasts any outage. The Job's deadline ends a worker that is never heard. */
  async insist(local: RunRecord, more?: Partial<StoredRun>): Promise<void> {
    for (let attempt = 0; ; attempt++) {
      try {
        return await this.publish(local, more);
      } catch (error) {
        if (isRecordGone(error)) return;
        console.error(messageOf(error));
        await sleep(backoffMs(attempt, 500, 10_000));
      }
    }
  }

  #asRemote(local: RunRecord): RunRecord {
    const { id, startedAt, remote } = this.first.run;
    this.#startedAt = local.startedAt;
    const shift = local.startedAt - startedAt;
    const taskOf = ({ spans, log, cachedLog, tests, failedAttempts, ...task }: TaskRecord): TaskRecord => ({
      ...task,
      spans: spans?.map((span) => ({ ...span, startMs: span.startMs + shift })),
      log: log && this.#logOf(log),
      cachedLog: cachedLog && { ...cachedLog, id: this.#logOf(cachedLog.id) },
      tests: tests && { ...tests, id: this.#testsOf(tests.id) },
      failedAttempts: failedAttempts?.map((attempt) => ({ ...attempt, log: this.#logOf(attempt.log) })),
    });
    return {
      ...local,
      id,
      startedAt,
      durationMs: hasEnded(local.phase) ? Date.now() - startedAt : 0,
      remote,
      services: local.services.map((service) => ({ ...service, log: service.log && this.#logOf(service.log) })),
      tasks: local.tasks.map(
        (task) => (isFailure(task.phase) ? undefined : this.#carried.get(task.name)) ?? taskOf(task),
      ),
    };
  }

  #logOf(log: string): string {
    return this.#add('log', log, (request) => this.engine.readLog({ ...request, log, wait: false }));
  }

  #testsOf(id: string): string {
    let text: Buffer | undefined;
    return this.#add('tests', id, async ({ offset, limit }) => {
      text ??= Buffer.from(tryOrUndefined(() => JSON.stringify(this.engine.tests(id))) ?? '');
      const data = text.subarray(offset, offset + limit);
      return { offset, size: text.length, data: data.toString('base64'), ended: !data.length };
    });
  }

  /** The end of an id stays, since it marks a terminal's log. */
  #add(kind: string, localId: string, read: ReadLog): string {
    const name = `${kind}-${this.#prefix}-${localId.split('/').at(-1)?.slice(-16)}`;
    this.#logs.add(name, read);
    return `${this.first.run.id}/${name}`;
  }
}

function isRecordGone(error: unknown): boolean {
  return (error as { status?: number }).status === 404;
}
