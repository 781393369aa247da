import { durationMs, formatDuration } from '../../../schema/units';
import { portablePath } from '../../analysis/paths';
import type { ImageBuild, Task } from '../../analysis/resolved';
import { imageOf } from '../../cache/key';
import { abortable, ignore, sleep } from '../../system/async';
import { lstatIfPresent } from '../../system/files';
import type { FileEntry, ScannedEntry, Snapshot } from '../../workspace/scan/snapshot';
import { copyBack, visibleItems } from '../places/copy-back';
import { specFor } from '../places/spec';
import { enforcePolicy } from '../plan/policy';
import { startTimeout } from '../plan/timeout';
import { describeExit, platformObjection } from '../plan/variables';
import { exportedPaths, type Fingerprint, unexportedPaths } from '../results/fingerprinter';
import { imageTaskFor, withPinnedImage } from '../results/images';
import { Outputs, taskIdOf } from '../results/outputs';
import { type LoggedProgress, type Place, type ReachedService, TaskEnd } from '../runtime/runtime';
import type { Execution, Outcome } from './executions';
import { buildImage } from './image-task';
import type { Scheduler } from './scheduler';

/** A look this recent is not repeated before the task runs. The one after the run still notices any edit. */
const RECENT_MS = 250;
const CRASH_LAG_MS = 500;

export interface AttemptOptions {
  /** The look that found that the task has to run. */
  seen?: { sources: Snapshot; at: number };
  /** A service's init task runs uncached, outside the limit, and against the service that is starting. */
  initOf?: ReachedService;
}

/** One execution of a task, from its image and services to its cache entry. */
export class TaskRunner {
  readonly #outputs: Outputs;
  readonly #notes: string[] = [];
  /** Undone last first. What `--keep-failed` keeps is apart from what every end gives back. */
  readonly #turn: (() => void)[] = [];
  readonly #held: ((reusable: boolean) => Promise<void>)[] = [];
  #place: Place | undefined;

  constructor(
    readonly round: Scheduler,
    readonly task: Task,
    readonly execution: Execution,
    readonly options: AttemptOptions,
  ) {
    this.#outputs = new Outputs(round.parts, round.plan, task);
  }

  async run(): Promise<Outcome> {
    const { execution, task } = this;
    const { parts, plan } = this.round;
    let outcome: Outcome;
    try {
      outcome = await this.#perform();
    } catch (error) {
      outcome = execution.interruption(execution.signal.aborted ? execution.signal.reason : error);
    }
    const release = async (reusable: boolean) => {
      for (const undo of this.#held.reverse()) await undo(reusable).catch(ignore);
    };
    const hasCommandFailed = outcome.phase === 'failed' && outcome.exitCode !== undefined;
    if (hasCommandFailed && plan.request.keepFailed && parts.isDaemon && this.#place?.attach) {
      const keepMs = durationMs(parts.settings().keepFailed);
      parts.keptPlaces.keep(task.name, keepMs, () => release(false));
      outcome.keptUntil = Date.now() + keepMs;
      this.#notes.push(`its container is kept for ${formatDuration(keepMs)}: swage shell ${task.name}`);
    } else {
      await release(hasCommandFailed || outcome.phase === 'succeeded' || outcome.phase === 'cached');
    }
    for (const undo of this.#turn.reverse()) undo();
    const notes = [...(outcome.notes ?? []), ...this.#notes, ...this.#outputs.notes];
    return { ...outcome, notes };
  }

  async #perform(): Promise<Outcome> {
    const { round, task, execution } = this;
    const { parts, plan, inspector } = round;
    const objection = platformObjection(task);
    if (objection) throw new TaskEnd('scheduling-failed', objection);

    enforcePolicy(task, plan, parts.settings());

    if (await this.#identifyImages()) {
      const early = await this.#reuse(await inspector.look(task), false);
      if (typeof early !== 'string') return early;
    }
    const needs = await this.#reachServices();
    if (!task.continuous && !this.options.initOf) this.#turn.push(await round.slots.take(execution.signal));
    const { activity } = execution.state;
    const supervisor = task.image || task.build ? undefined : parts.runtimes.host().supervisor?.();
    this.#turn.push(await parts.locks.acquire({ ...this.#outputs.claim({ reading: true }), supervisor }, execution));
    const hasWaited = execution.state.activity !== activity;
    await parts.keptPlaces.release(task.name);

    const { sources, at } = this.options.seen ?? { at: 0 };
    let look = await inspector.look(task, {
      afresh: true,
      sources: Date.now() - at < RECENT_MS && !hasWaited ? sources : undefined,
    });
    let reason = await this.#reuse(look, true);
    if (typeof reason !== 'string') return reason;
    const runtime = task.image ? await parts.runtimes.containers(plan.target) : parts.runtimes.host();
    execution.update({ phase: 'starting', reason, runtime: task.build ? 'docker' : runtime.kind, activity: undefined });
    parts.runs.saveBeforeWork(round.run);
    if (task.build) return this.#build(task.build, look, reason);

    const spec = await specFor(round, task, needs, execution);
    const place = await runtime.open(
      { ...spec, task: withPinnedImage(inspector, task), id: taskIdOf(task), isSandbox: false },
      execution,
    );
    this.#place = place;
    this.#held.push((reusable) => place.release({ reusable }));
    execution.forceStop = () => place.forceStop?.();
    if (
      task.image &&
      place.image &&
      place.image !== look.ingredients.runsOn &&
      !imageTaskFor(inspector, task, task.image)
    ) {
      inspector.noteImage(task.image, place.image);
      look = await inspector.look(task, { afresh: true });
      reason = await this.#reuse(look, true);
      if (typeof reason !== 'string') return reason;
    }
    return this.#work(place, look, reason);
  }

  async #work(place: Place, look: Fingerprint, reason: string): Promise<Outcome> {
    const { round, task, execution } = this;
    const { inspector, recorder } = round;
    const startedAt = Date.now();
    recorder.starting(task, look);
    const leftovers = await this.#prepareOutputs();
    const isOurs = this.#outputs.ownership();
    const found = leftovers.filter((item) => !isOurs(item));
    const sent = place.files ? await visibleItems(inspector, task) : [];
    await place.files?.syncIn(sent, execution);

    try {
      await this.#logged(reason, (progress) => this.#runCommands(place, progress));
    } catch (error) {
      // A service's crash breaks its dependent before the runtime tells of it, and it is the better explanation.
      if (task.definition.needs.length) await sleep(CRASH_LAG_MS, execution.signal).catch(ignore);
      const roots = task.outputs.filter((output) => output.export === 'always').map(({ path }) => path);
      if (roots.length && !execution.signal.aborted) await this.#copyBack(place, sent, roots);
      throw error;
    }
    // What a command left in the background must not write to the outputs while they are being recorded.
    if (!place.files) await place.release();
    const notCacheableBecause = await this.#copyBack(place, sent, exportedPaths(task));
    for (const path of exportedPaths(task).filter((output) => !lstatIfPresent(output))) {
      this.#notes.push(`it did not write its output ${portablePath(task.directory, path)}`);
    }
    if (this.options.initOf) return { phase: 'succeeded' };

    const kept = unexportedPaths(task);
    const keptStamp = kept.length
      ? ((await (await round.parts.runtimes.containers(round.plan.target)).unexportedStamp(kept)) ?? '')
      : undefined;
    const facts = await recorder.success({
      task,
      look,
      found,
      notCacheableBecause,
      keptStamp,
      isShareable: !leftovers.length && ![task, ...round.plan.inheritedBy(task)].some(({ secrets }) => secrets.length),
      elapsedMs: Date.now() - startedAt,
    });
    return { phase: 'succeeded', facts };
  }

  async #build(build: ImageBuild, look: Fingerprint, reason: string): Promise<Outcome> {
    const { round, task } = this;
    const startedAt = Date.now();
    round.recorder.starting(task, look);
    const image = await this.#logged(reason, (progress) =>
      buildImage(round, { task, build, sources: look.sources }, progress),
    );
    const elapsedMs = Date.now() - startedAt;
    return {
      phase: 'succeeded',
      facts: await round.recorder.success({ task, look, image, elapsedMs, isShareable: false }),
    };
  }

  async #reuse(look: Fingerprint, isLocked: boolean): Promise<Outcome | string> {
    if (this.options.initOf) return `it starts ${this.options.initOf.hostName}`;
    return this.round.reuse.attempt(this.task, look, this.execution, { isLocked });
  }

  /** Brings the digests of the task's and its services' images up to date. Returns whether any was news. */
  async #identifyImages(): Promise<boolean> {
    const { round, task, execution } = this;
    const { parts, plan, inspector } = round;
    const names = new Set<string>();
    for (const work of [task, ...inspector.servicesOf(task)]) {
      const name = imageOf(work);
      if (name && !imageTaskFor(inspector, work, name)) names.add(name);
    }
    if (!names.size) return false;
    const containers = await parts.runtimes.containers(plan.target);
    let isNews = plan.request.pull ?? false;
    for (const name of names) {
      const digest = await round.identifyImage(containers, name, execution);
      if (digest && digest !== inspector.imageDigest(name)) {
        inspector.noteImage(name, digest);
        isNews = true;
      }
    }
    return isNews;
  }

  async #reachServices(): Promise<ReachedService[]> {
    const { round, task, execution } = this;
    const { initOf } = this.options;
    const reached = round.plan.needsOf(task).map(async ({ hostName, service }): Promise<ReachedService> => {
      if (initOf?.service === service) return { ...initOf, hostName };
      const lease = await round.services.lease(service);
      this.#held.push(() => lease.release());
      lease.onCrash((message) => execution.stop(new TaskEnd('failed', message)));
      execution.activity(`waiting for ${service.name}`);
      return { hostName, service, handle: await abortable(lease.ready, execution.signal) };
    });
    for (const each of reached)
      each.catch((error) => execution.stop(error instanceof TaskEnd ? error : new TaskEnd('failed', String(error))));
    await Promise.allSettled(reached);
    const needs = await Promise.all(reached);
    if (initOf && !needs.some(({ service }) => service === initOf.service)) needs.push(initOf);
    if (!task.image) for (const { handle } of needs) await handle.publish?.();
    return needs;
  }

  /** Applies `resetOnChange`. Returns what the task will find in its outputs that no build from nothing would. */
  async #prepareOutputs(): Promise<ScannedEntry[]> {
    const { inspector, plan } = this.round;
    const resets = this.task.outputs.filter(({ reset }) => reset).map(({ path }) => path);
    if (resets.length) await this.#outputs.remove(await inspector.outputs(this.task), resets);
    const isFromDep = (item: FileEntry) =>
      plan.sharersOf(this.task).some((other) => inspector.facts.get(other)?.outputs.get(item.path));
    const { items } = await inspector.outputs(this.task);
    return items.filter((item) => item.kind !== 'folder' && !this.#outputs.isUsersWork(item.path) && !isFromDep(item));
  }

  /** The `running` phase: with a log, and under the task's timeout. */
  async #logged<T>(reason: string, work: (progress: LoggedProgress) => Promise<T>): Promise<T> {
    const { round, task, execution } = this;
    const log = round.parts.runs.openLog(round.run.id);
    this.#turn.push(() => log.end());
    execution.update({ phase: 'running', reason, log: log.id, activity: undefined });
    const callOff = startTimeout(round.plan, task.timeoutMs, (end) => execution.stop(end));
    const output = (data: Uint8Array) => {
      log.write(data);
      if (!execution.state.hasOutput) execution.update({ hasOutput: true });
    };
    try {
      return await work({ output, signal: execution.signal, activity: execution.activity });
    } finally {
      callOff();
      if (log.trouble) this.#notes.push(log.trouble);
    }
  }

  async #runCommands(place: Place, { output, signal }: LoggedProgress): Promise<void> {
    const { task, round } = this;
    for (const command of task.commands) {
      signal.throwIfAborted();
      const exit = await place.exec(command, { output, signal });
      signal.throwIfAborted();
      if (exit.code !== 0) throw new TaskEnd('failed', describeExit(task, round.plan, command, exit), exit.code);
    }
  }

  /** Returns why the workspace does not hold what the task made, if it does not. */
  async #copyBack({ files }: Place, sent: FileEntry[], roots: string[]): Promise<string | undefined> {
    if (!files) return undefined;
    const conflicts = await copyBack(
      { inspector: this.round.inspector, outputs: this.#outputs, files, sent, roots },
      this.execution,
    );
    if (!conflicts.length) return undefined;
    this.#notes.push(`kept your ${conflicts.join(', ')}, which changed while the task ran, in place of the task's`);
    return `${conflicts[0]} changed while it ran`;
  }
}
