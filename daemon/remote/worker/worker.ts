// Carries out one remote run, with the same engine as a daemon's.

import { messageOf } from '../../../schema/errors';
import { hasEnded, isFailure, type RunRecord, type TaskRecord } from '../../../schema/reports';
import type { Engine } from '../../engine/engine';
import type { PlanRequest } from '../../engine/plan/plan';
import { EXIT_GAVE_WAY, type RemoteRuntime, type Verdict } from '../../engine/runtime/remote';
import { cutShortOf, endedAs } from '../../runs/ended-as';
import { deferred, ignore, onAbort, orTimeout, sleep } from '../../system/async';
import { FileThreads } from '../../system/file-threads';
import type { Order } from '../parcel';
import { removeOldRecords } from '../retention';

import { carriedTasks, isBlocked, standingAmong } from './crowding';
import { linkStore, WORKER_KUBECONFIG } from './home';
import { keepOutputs, warningOfEdits } from './outputs';
import { Publisher } from './publisher';
import { SourceLost, WorkerFiles } from './workspace';

const PUBLISH_MS = 300;
const CROWD_REVIEW_MS = 2500;
/** Longer than a Job waits between two tries at its pod. */
const DEADLOCK_MS = 90_000;
/** How long it stays for a starter who means to fetch. */
const LINGER_MS = 30_000;

export class Worker {
  readonly #publisher: Publisher;
  /** Aborts when somebody has asked for an end, or the time is up. */
  readonly #stop = new AbortController();
  readonly #fetched = deferred();
  readonly #chores: Promise<unknown>[] = [];
  #verdict: Verdict | undefined;
  #record: RunRecord;
  /** Set when it gives way: the tasks that it has done. */
  #carried: TaskRecord[] | undefined;

  constructor(
    readonly engine: Engine,
    readonly runtime: RemoteRuntime,
    readonly order: Order,
  ) {
    this.#publisher = new Publisher(runtime, engine, order.stored);
    this.#record = order.stored.run;
  }

  /** Gives the exit code. It is 0 whatever became of the tasks. */
  async work(sources: Buffer): Promise<number> {
    const { order, engine } = this;
    await this.#heedOthers();
    this.#chore(removeOldRecords(this.runtime));
    let outputs: Record<string, string> = {};
    try {
      const files = new WorkerFiles(new FileThreads(engine.options.fileWorker), order);
      const uses = await this.#prepare(files, sources);
      await this.#run(uses);
      if (!this.#carried) outputs = await keepOutputs(uses, this.#record);
      this.#record.warnings.push(...warningOfEdits(uses, files.changed));
    } catch (error) {
      const { phase = 'failed', error: why = messageOf(error) } = this.#verdict ?? {};
      this.#record = endedAs({ ...this.#record, remote: order.stored.run.remote }, phase, engine.runs.masks.hide(why));
    }
    if (this.#carried) {
      await engine.close();
      await this.runtime.remark(order.stored.run.id, {
        waiting: 'waiting: there is no room, and an older run goes first',
      });
      await this.#publisher.giveWay(this.#carried);
      return EXIT_GAVE_WAY;
    }
    await Promise.all(this.#chores);
    await this.#publisher.insist(this.#record, { outputs, expiresAt: Date.now() + order.retentionMs });
    const isAwaited = order.isAwaited && Object.keys(outputs).length > 0;
    await Promise.all([engine.close(), isAwaited && orTimeout(LINGER_MS, this.#fetched.promise)]);
    return 0;
  }

  /** When the pod is told to go. The end is left open, since nobody knows what its tasks have done. */
  async leave(): Promise<void> {
    if (!hasEnded(this.#record.phase)) await this.#publisher.publish(this.#record).catch(ignore);
  }

  async #prepare(files: WorkerFiles, sources: Buffer) {
    const { engine, runtime, order } = this;
    const { signal } = this.#stop;
    await linkStore(runtime, signal);
    const renewIndex = () => this.#chore(files.tidy().then((index) => runtime.noteSources(order.store.id, index)));
    const tree = await files.layOut(sources, engine.options.stateFolder, signal).catch((error) => {
      if (error instanceof SourceLost) renewIndex();
      throw error;
    });
    if (sources.length || order.hasLateSources) renewIndex();

    const cluster = { kubeconfig: WORKER_KUBECONFIG, namespace: runtime.namespace };
    const request: PlanRequest = { ...order.request, handedSecrets: order.secrets, worker: { cluster, tree } };
    const uses = engine.plan(request);

    for (const text of order.credentials) uses.masks.add(Buffer.from(text));

    signal.throwIfAborted();
    return uses;
  }

  async #run(uses: ReturnType<Engine['plan']>): Promise<void> {
    const { engine } = this;
    const { request } = uses.plan;
    const { id } = engine.start(engine.project(request.caller.file).model(), request);
    const run = engine.runs.active.find((each) => each.id === id);
    if (!run) throw new Error('the run ended before it began');
    let cutShort: RunRecord | undefined;
    const cancel = () => {
      cutShort ??= structuredClone(run.record);
      engine.cancel({ id }).catch(ignore);
    };
    onAbort(this.#stop.signal, cancel);

    void this.#giveWayIfNeeded(uses, run.record, cancel);
    while (!hasEnded(run.record.phase)) {
      const isPending = isBlocked(run.record) && !run.record.tasks.some(({ log }) => log);
      this.#record = isPending ? { ...run.record, phase: 'pending' } : run.record;
      // What is canceled for a deadline ends as timed out, and a task has only one end.
      if (!cutShort) await this.#publisher.publish(this.#record).catch(ignore);
      await orTimeout(PUBLISH_MS, run.ended);
    }
    this.#record = withEnd(structuredClone(run.record), cutShort, this.#verdict);
  }

  async #giveWayIfNeeded(uses: ReturnType<Engine['plan']>, record: RunRecord, cancel: () => void): Promise<void> {
    for (let [blocked, deadlocked] = [0, 0]; !hasEnded(record.phase) && !this.#verdict; await sleep(CROWD_REVIEW_MS)) {
      blocked = isBlocked(record) ? blocked + 1 : 0;
      const others = blocked > 1 ? await this.runtime.list().catch(ignore) : undefined;
      const { hasBlockedElder, isLastOfAllBlocked } = standingAmong(others ?? [], this.order.stored.run);
      deadlocked = isLastOfAllBlocked ? deadlocked + 1 : 0;
      if (!hasBlockedElder || !isBlocked(record) || this.#verdict) continue;
      this.#carried = carriedTasks(uses, structuredClone(record));
      if (this.#carried) return cancel();
      if (deadlocked * CROWD_REVIEW_MS > DEADLOCK_MS)
        this.#end({
          phase: 'scheduling-failed',
          error: 'the runs in the namespace all waited for room that they held themselves, and this was the youngest',
          at: Date.now(),
        });
    }
  }

  #end(verdict: Verdict): void {
    this.#verdict ??= verdict;
    this.#stop.abort();
  }

  async #heedOthers(): Promise<void> {
    const { run, deadlineAt } = this.order.stored;

    const timeUp = async () => {
      while (Date.now() < deadlineAt) await sleep(Math.min(deadlineAt - Date.now(), 3600_000));
      this.#end({
        phase: 'timed-out',
        error: `the run's time was up. "timeout" in the environment's "worker" sets it`,
        at: deadlineAt,
      });
    };
    void timeUp();
    const heed: Parameters<RemoteRuntime['follow']>[1] = (sighting) => {
      if (sighting && !sighting.hasWorker) this.#publisher.carry(sighting);
      if (sighting?.isFetched) this.#fetched.resolve();
      if (sighting?.verdict) this.#end(sighting.verdict);
      // Nobody could see or stop a run whose record has been deleted.
      if (!sighting) this.#end({ phase: 'canceled', error: 'its record was deleted', at: Date.now() });
    };
    const follow = () => this.runtime.follow(run.id, heed, new AbortController().signal).then(() => true, ignore);
    while (!(await follow())) await sleep(1000);
  }

  /** The next worker does what this one could not. */
  #chore(work: Promise<unknown>): void {
    this.#chores.push(work.catch((error) => console.error(messageOf(error))));
  }
}

const isStopped = ({ phase }: TaskRecord) => phase === 'canceled' || phase === 'aborted';

/** `cutShort` is the record as it was when the verdict came. */
function withEnd(run: RunRecord, cutShort: RunRecord | undefined, verdict: Verdict | undefined): RunRecord {
  if (verdict && cutShort && run.phase !== 'succeeded') {
    const wasAtWork = new Set(cutShortOf(cutShort).map(({ name }) => name));
    // A cancel ends things as it does in a local run.
    const end = { ...(verdict.phase !== 'canceled' && { phase: verdict.phase }) };
    const tasks = run.tasks.map((task) =>
      isStopped(task) && wasAtWork.has(task.name) ? { ...task, ...end, error: verdict.error } : task,
    );
    return { ...run, ...end, tasks };
  }
  const failures = run.tasks.filter(({ phase }) => isFailure(phase));
  return failures.length && failures.every(({ phase }) => phase === 'timed-out') ? { ...run, phase: 'timed-out' } : run;
}
