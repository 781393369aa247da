// Carries out one remote run, with the same engine as a daemon's.

import { messageOf } from '../../../schema/errors';
import { hasEnded, isFailure, type RunRecord, type TaskRecord } from '../../../schema/reports';
import type { Engine } from '../../engine/engine';
import type { PlanRequest } from '../../engine/plan/plan';
import { EXIT_GAVE_WAY, NO_ROOM, type RemoteRuntime, type Verdict } from '../../engine/runtime/remote';
import { endedAs } from '../../runs/ended-as';
import { deferred, ignore, onAbort, orTimeout, sleep } from '../../system/async';
import { FileThreads } from '../../system/file-threads';
import type { Order } from '../parcel';
import { worksOf } from '../start/admission';
import { linkStore, WORKER_KUBECONFIG } from './home';
import { keepOutputs, warningOfEdits } from './outputs';
import { Publisher } from './publisher';
import { SourceLost, WorkerFiles } from './workspace';

const PUBLISH_MS = 300;
/** How long it waits for room before it asks whether an older run needs its own. */
const GIVE_WAY_MS = 5000;
/** How long it stays for a starter who means to fetch. */
const LINGER_MS = 30_000;
const MOST_RECORDS = 200;

export class Worker {
  readonly #publisher: Publisher;
  /** Aborts when somebody has asked for an end, or the time is up. */
  readonly #stop = new AbortController();
  readonly #fetched = deferred();
  readonly #chores: Promise<unknown>[] = [];
  #verdict: Verdict | undefined;
  #record: RunRecord;
  #isGivingWay = false;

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
    void this.#heedOthers();
    this.#chore(this.#removeOldRecords());
    let outputs: Record<string, string> = {};
    try {
      const files = new WorkerFiles(new FileThreads(engine.options.fileWorker), order);
      const uses = await this.#prepare(files, sources);
      await this.#run(uses.plan.request);
      if (!this.#isGivingWay) outputs = await keepOutputs(uses, this.#record);
      this.#record.warnings.push(...warningOfEdits(uses, files.changed));
    } catch (error) {
      const { phase = 'failed', error: why = messageOf(error) } = this.#verdict ?? {};
      this.#record = endedAs({ ...this.#record, remote: order.stored.run.remote }, phase, engine.runs.masks.hide(why));
    }
    if (this.#isGivingWay) {
      await engine.close();
      await this.runtime.remark(order.stored.run.id, {
        waiting: 'waiting: there is no room, and an older run goes first',
      });
      await this.#publisher.insist(order.stored.run, { hasWorker: false });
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
    const sent = await files.layOut(sources, engine.options.stateFolder, signal).catch((error) => {
      if (error instanceof SourceLost) renewIndex();
      throw error;
    });
    if (sources.length || order.hasLateSources) renewIndex();

    const cluster = { kubeconfig: WORKER_KUBECONFIG, namespace: runtime.namespace };
    const request: PlanRequest = { ...order.request, handedSecrets: order.secrets, worker: { cluster, sent } };
    const uses = engine.plan(request);
    // From here on every log and record is masked, also of a task that has no secret of its own.
    for (const text of order.credentials) uses.masks.add(Buffer.from(text));
    for (const work of worksOf(uses.plan)) await uses.secrets.handOver(work, signal);
    signal.throwIfAborted();
    return uses;
  }

  async #run(request: PlanRequest): Promise<void> {
    const { engine } = this;
    const { id } = engine.start(engine.project(request.caller.file).model(), request);
    const run = engine.runs.active.find((each) => each.id === id);
    if (!run) throw new Error('the run ended before it began');
    let cutShort: RunRecord | undefined;
    const cancel = () => {
      cutShort ??= structuredClone(run.record);
      engine.cancel({ id }).catch(ignore);
    };
    onAbort(this.#stop.signal, cancel);

    let stalledSince: number | undefined;
    while (!hasEnded(run.record.phase)) {
      stalledSince = isStalled(run.record) ? (stalledSince ?? Date.now()) : undefined;
      this.#record = stalledSince ? { ...run.record, phase: 'pending' } : run.record;
      // What is canceled for a deadline ends as timed out, and a task has only one end.
      if (!cutShort) await this.#publisher.publish(this.#record).catch(ignore);
      if (stalledSince && !cutShort && Date.now() - stalledSince > GIVE_WAY_MS) {
        stalledSince = Date.now();
        this.#isGivingWay = (await this.#hasElder()) && isStalled(run.record);
        if (this.#isGivingWay) cancel();
      }
      await orTimeout(PUBLISH_MS, run.ended);
    }
    this.#record = withEnd(structuredClone(run.record), cutShort, this.#verdict);
  }

  async #heedOthers(): Promise<void> {
    const { run, deadlineAt } = this.order.stored;
    const end = (verdict: Verdict) => {
      this.#verdict ??= verdict;
      this.#stop.abort();
    };
    const timeUp = async () => {
      while (Date.now() < deadlineAt) await sleep(Math.min(deadlineAt - Date.now(), 3600_000));
      end({
        phase: 'timed-out',
        error: `the run's time was up. "timeout" in the environment's "worker" sets it`,
        at: deadlineAt,
      });
    };
    void timeUp();
    const heed: Parameters<RemoteRuntime['follow']>[1] = (sighting) => {
      if (sighting?.isFetched) this.#fetched.resolve();
      if (sighting?.verdict) end(sighting.verdict);
      // Nobody could see or stop a run whose record has been deleted.
      if (!sighting) end({ phase: 'canceled', error: 'its record was deleted', at: Date.now() });
    };
    const follow = () => this.runtime.follow(run.id, heed, new AbortController().signal).then(() => true, ignore);
    while (!(await follow())) await sleep(1000);
  }

  /** Workers that fill a quota would all wait for ever for room for their tasks. So only the oldest waits. */
  async #hasElder(): Promise<boolean> {
    const { id, startedAt } = this.order.stored.run;
    const others = (await this.runtime.list().catch(ignore)) ?? [];
    const isElder = ({ run }: { run: RunRecord }) =>
      run.startedAt < startedAt || (run.startedAt === startedAt && run.id < id);
    return others.some(
      (other) => other.hasWorker && !other.isAbandoned && !hasEnded(other.run.phase) && isElder(other),
    );
  }

  async #removeOldRecords(): Promise<void> {
    const over = (await this.runtime.list()).filter(({ run, isAbandoned }) => isAbandoned || hasEnded(run.phase));
    for (const [index, { run, expiresAt }] of over.sort((a, b) => b.run.startedAt - a.run.startedAt).entries())
      if (index >= MOST_RECORDS || expiresAt <= Date.now()) await this.runtime.remove(run.id);
  }

  /** The next worker does what this one could not. */
  #chore(work: Promise<unknown>): void {
    this.#chores.push(work.catch((error) => console.error(messageOf(error))));
  }
}

/** No command has run yet, so the run could begin again without harm. */
function isStalled({ tasks, services }: RunRecord): boolean {
  return !tasks.some(({ log }) => log) && [...tasks, ...services].some(({ activity = '' }) => NO_ROOM.test(activity));
}

const isStopped = ({ phase }: TaskRecord) => phase === 'canceled' || phase === 'aborted';

/** `cutShort` is the record as it was when the verdict came. */
function withEnd(run: RunRecord, cutShort: RunRecord | undefined, verdict: Verdict | undefined): RunRecord {
  if (verdict && cutShort && run.phase !== 'succeeded') {
    const wasAtWork = new Set(
      cutShort.tasks.flatMap(({ name, phase }) => (phase === 'starting' || phase === 'running' ? name : [])),
    );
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
