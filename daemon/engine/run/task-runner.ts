import { setImmediate as nextTurn } from 'node:timers/promises';
import type { BuiltImage } from '../../../schema/built-image';
import { messageOf } from '../../../schema/errors';
import { isSuccess } from '../../../schema/reports';
import { isTerminalLog, TERMINAL_MARK } from '../../../schema/terminal';
import type { TestResults } from '../../../schema/tests';
import { formatDuration } from '../../../schema/units';
import type { Output, Task } from '../../analysis/resolved';
import { shownImageOf } from '../../analysis/shown';
import type { LogWriter } from '../../runs/log';
import { ignore, sleep } from '../../system/async';
import { CleanupStack } from '../../system/cleanup';
import type { Semaphore } from '../../system/semaphore';
import type { FileEntry } from '../../workspace/scan/snapshot';
import type { CopiedBack } from '../places/copy-back';
import { copyBack } from '../places/copy-back';
import type { Debugging, DebuggingOf } from '../places/debug/debugging';
import type { OpenPlace } from '../places/open-place';
import type { PlaceOpener, ReadyNeed } from '../places/opener';
import type { PlaceRegistry } from '../places/registry';
import type { Terminal, Terminals } from '../places/terminals';
import { connectionOf } from '../plan/connection';
import type { Plan } from '../plan/plan';
import type { CacheAnswer, CacheLookup } from '../results/cache-lookup';
import type { CacheWriter } from '../results/cache-writer';
import type { Fingerprinter } from '../results/fingerprinter';
import type { PlanImages } from '../results/images';
import type { Outputs, OutputsOf, RunOutputs } from '../results/outputs';
import { type PlanFiles, RECENT_MS } from '../results/plan-files';
import type { Fingerprint } from '../results/task-result';
import { readReports } from '../results/tests/read-reports';
import { keepWithRun, recordOfCached } from '../results/tests/stored-tests';
import type { LoggedProgress } from '../runtime/progress';
import type { Dependent, ServiceLeases } from '../services/service-leases';
import { offerCopies } from '../sync/task-copies';
import { runCommands } from './commands';
import { runDebugged } from './debugged-task';
import type { Execution } from './execution';
import type { ImageBuilder } from './image-builder';
import type { LazyDeps } from './lazy-deps';
import type { Outcome } from './outcome';
import { startTimeout } from './timeout';
import type { Turns } from './turns';

/** A service's crash breaks its dependent before the runtime tells of it, and the crash is the better explanation. */
const CRASH_LAG_MS = 500;

export interface RunnerUses {
  plan: Plan;
  files: PlanFiles;
  images: PlanImages;
  fingerprinter: Fingerprinter;
  cache: CacheLookup;
  writer: CacheWriter;
  outputsOf: OutputsOf;
  services: ServiceLeases;
  turns: Turns;
  lazyDeps(): LazyDeps;
  /** A run's interactive tasks take turns. */
  keyboard: Semaphore;
  terminals: Terminals;
  places: PlaceOpener;
  registry: PlaceRegistry;
  builder: ImageBuilder;
  debuggingOf: DebuggingOf;
  stateFolder: string;
}

/** A service's init task runs uncached, outside the limit on concurrency, and against the service that is starting. */
export type Occasion = { fingerprint: Fingerprint; initOf?: never } | { initOf: ReadyNeed; fingerprint?: never };

/** Takes one task from its first fingerprint to its cache entry. */
export class TaskRunner {
  readonly #outputs: Outputs;
  /** Its turn, its locks and its log, which every end gives back. */
  readonly #turn: CleanupStack;
  /** Its services and its place, which `--keep-failed` keeps. */
  readonly #held: CleanupStack;
  readonly #debugging: Debugging | undefined;
  #isLocked = false;
  #place: OpenPlace | undefined;
  #reason = '';
  #copied: CopiedBack | undefined;
  #log: LogWriter | undefined;

  constructor(
    readonly uses: RunnerUses,
    readonly task: Task,
    readonly execution: Execution,
    readonly occasion: Occasion,
  ) {
    this.#outputs = uses.outputsOf(task);
    this.#debugging = occasion.initOf ? undefined : uses.debuggingOf(task);
    this.#turn = new CleanupStack(task.name);
    this.#held = new CleanupStack(task.name);
  }

  /** Never rejects. */
  async run(): Promise<Outcome> {
    const { execution, task } = this;
    const outcome = await this.#perform().catch((error) =>
      execution.interruption(execution.signal.aborted ? execution.signal.reason : error),
    );
    const hasCommandFailed = outcome.phase === 'failed' && outcome.exitCode !== undefined;
    const isWanted = hasCommandFailed && execution.keepsFailed && this.#place && task.image;
    const keptMs = isWanted && this.uses.registry.keepFailure(task.name, this.#held);
    if (keptMs) {
      outcome.keptUntil = Date.now() + keptMs;
      execution.note(`its container is kept for ${formatDuration(keptMs)}: swage shell ${task.name}`);
    } else {
      if (this.#place) this.#place.isReusable = !this.#debugging && (hasCommandFailed || isSuccess(outcome.phase));
      if (this.#place?.place.files) execution.beginSpan('stopping');
      await this.#held.run();
    }
    await this.#turn.run();
    for (const note of this.#outputs.notes) execution.note(note);
    return outcome;
  }

  async #perform(): Promise<Outcome> {
    const { task, execution } = this;
    const { initOf } = this.occasion;
    let latest!: Fingerprint;
    for await (latest of this.#prepare()) {
      execution.beginSpan('checking');
      const answer: CacheAnswer = initOf
        ? { reason: `it starts ${initOf.hostName}`, notes: [] }
        : await this.uses.cache.use(task, latest, execution, {
            isLocked: this.#isLocked,
            onRestore: () => execution.beginSpan('restoring'),
          });
      this.#reason = answer.reason;
      for (const note of answer.notes) execution.note(note);
      const { reason, result } = answer;
      if (result)
        return {
          phase: 'cached',
          reason,
          result,
          savedMs: result.tookMs,
          cachedLog: result.log && {
            id: `cache/${result.log.content}${result.log.isTerminal ? TERMINAL_MARK : ''}`,
            size: result.log.size,
          },
          tests: result.tests && recordOfCached(result.tests),
        };
    }
    return this.#work(latest);
  }

  /** Gets ready to run, cheapest step first, and gives a fingerprint after each step that may turn a miss into a hit. */
  async *#prepare(): AsyncGenerator<Fingerprint> {
    const { task, execution } = this;
    const { plan, images, fingerprinter, services, turns, places, registry } = this.uses;
    const { fingerprint: first, initOf } = this.occasion;
    const scannedAt = Date.now();
    const awaitsPull = plan.request.pull && (task.image || task.definition.needs.length);
    if (first && !awaitsPull) yield first;

    execution.signal.throwIfAborted();
    places.enforcePolicy(task);
    let isNews = !!awaitsPull;
    const users = new Map([task, ...plan.servicesOf(task)].map((work) => [images.pulledImageOf(work), work]));
    for (const [name, work] of users) {
      if (!name) continue;
      execution.beginSpan('waiting', `for the image ${shownImageOf(work.definition)}`);
      isNews = (await images.identify(work, execution)) || isNews;
    }
    if (isNews) yield fingerprinter.of(task, { progress: execution });

    const lazyDeps = this.uses.lazyDeps();
    const missing = lazyDeps.missingFor(task);
    if (missing.length) {
      execution.beginSpan('waiting', `for ${missing.map(({ name }) => name).join(', ')}`);
      turns.withdraw(task);
      await execution.awaitLazyDeps(lazyDeps.provide(missing, execution));
      // All that waited go on at once, and compete from the next turn of the event loop.
      turns.expect(task);
      await nextTurn();
    }

    const needed = plan.needsOf(task).map(({ service }) => service.name);
    if (needed.length) execution.beginSpan('waiting', `for ${needed.join(', ')}`);
    if (needed.length || task.continuous) turns.withdraw(task);
    const needs = await services.reach(task, this.#asDependent(), initOf);
    if (connectionOf(task, plan).input === 'keyboard') this.#turn.add(await this.uses.keyboard.take(execution.signal));
    execution.beginSpan('waiting', 'for a turn');
    if (!task.continuous && !initOf) this.#turn.add(await turns.take(task, execution.signal));
    const { activity } = execution.state;
    execution.beginSpan('waiting', 'for its outputs');
    this.#turn.add(await this.#outputs.lockToRun(places.supervisorOf(task), execution));
    this.#isLocked = true;
    execution.beginSpan('checking');
    await registry.releaseFailure(task.name);
    const isRecent = Date.now() - scannedAt < RECENT_MS && execution.state.activity === activity;
    const locked = await fingerprinter.of(task, {
      afresh: true,
      isRecent: isRecent && !!task.image,
      sources: isRecent ? first?.sources : undefined,
      progress: execution,
    });
    yield locked;

    const runtime = task.build ? 'docker' : task.image ? plan.target.environment.kind : 'host';
    execution.update({ phase: 'starting', reason: this.#reason, runtime, activity: undefined });
    execution.beginSpan('starting');
    if (task.build) return;
    const opened = await places.open(task, { needs, held: this.#held, debugging: this.#debugging }, execution);
    this.#place = opened;
    execution.forceStop = () => opened.forceStop();
    // On a cluster, only the pod tells which image a name stands for.
    const [name, digest] = [images.pulledImageOf(task), opened.place.image];
    if (!name || !digest || digest === locked.ingredients.runsOn) return;
    images.noteDigest(name, digest);
    yield fingerprinter.of(task, { afresh: true, progress: execution });
  }

  #asDependent(): Dependent {
    const { execution } = this;
    return {
      signal: execution.signal,
      activity: execution.activity,
      held: this.#held,
      onChange: (record) => execution.updateService(record),
      onLoss: (reason) => execution.stop(reason),
    };
  }

  async #work(fingerprint: Fingerprint): Promise<Outcome> {
    const { task, execution } = this;
    const { writer, builder } = this.uses;
    const isInPlace = !this.#place?.place.files;
    const afterRun = await this.#outputs.beforeRun({ isInPlace }, execution);
    const attempt = writer.begin(task, fingerprint, execution);
    this.#turn.add(() => attempt.stopFollowing());
    let [image, failure]: [BuiltImage?, { error: unknown }?] = [];
    try {
      if (this.#place) await this.#runIn(this.#place);
      else image = await this.#logged((progress) => builder.build(task, fingerprint.sources, progress));
    } catch (error) {
      failure = { error };
    }
    execution.beginSpan(failure ? 'stopping' : 'storing');
    // What a command left in the background must not write to the outputs while they are being marked.
    if (isInPlace && !(failure && task.image)) await this.#place?.release();
    // After a failure too, or the next run would take this one's files for the user's.
    const outputs = await afterRun(isInPlace ? undefined : (this.#copied?.written ?? new Set())).catch((error) => {
      throw failure?.error ?? error;
    });
    const tests = await this.#readTests(fingerprint, outputs);
    if (failure) throw failure.error;
    if (this.occasion.initOf) return { phase: 'succeeded' };

    execution.store = () => writer.settle();
    const [conflict] = this.#copied?.conflicts ?? [];
    const notCacheableBecause = conflict && `${conflict} changed while it ran`;
    const log = this.#log && { tail: this.#log.tail(), isTerminal: isTerminalLog(this.#log.id) };
    return {
      phase: 'succeeded',
      result: await writer.succeed(attempt, {
        outputs,
        image,
        tests,
        notCacheableBecause,
        log,
        shared: this.#place?.shared,
      }),
    };
  }

  /** A task that was stopped may have written half a report. */
  async #readTests({ sources }: Fingerprint, { written }: RunOutputs): Promise<TestResults | undefined> {
    const { task, execution } = this;
    const { runs } = execution;
    if (!this.#log || execution.signal.aborted || !task.outputs.some(({ isReport }) => isReport)) return undefined;
    const { workspace } = this.uses.plan;
    const results = await readReports({ task, workspace, masks: runs.masks, sources: sources.items, written });
    for (const warning of results.warnings) execution.warn(warning);
    try {
      execution.update({ tests: keepWithRun(runs, this.#log.id, results) });
    } catch (error) {
      execution.warn(`its tests could not be recorded: ${messageOf(error)}`);
    }
    return results;
  }

  async #runIn(opened: OpenPlace): Promise<void> {
    const { task, execution } = this;
    const { plan, places } = this.uses;
    if (opened.place.files) execution.beginSpan('syncing', 'its files in');
    const sent = await places.sendFiles(task, opened, execution);
    const endOffer = task.continuous && opened.place.files && offerCopies(opened.place.files, sent, execution);
    try {
      const run = () =>
        this.#logged((progress, terminal) =>
          runCommands(task, plan, opened, { ...progress, terminal, note: (text) => execution.note(text) }),
        ).finally(endOffer || ignore);
      await (this.#debugging ? runDebugged(run, this.#debugging, opened.place, execution) : run());
    } catch (error) {
      if (task.definition.needs.length) await sleep(CRASH_LAG_MS, execution.signal).catch(ignore);
      const always = task.outputs.filter((output) => output.export === 'always');
      if (always.length && !execution.signal.aborted) await this.#copyBack(opened, sent, always);
      throw error;
    }
    await this.#copyBack(
      opened,
      sent,
      task.outputs.filter((output) => output.export),
    );
  }

  /** The `running` phase: with a log, and under the task's timeout. */
  async #logged<T>(work: (progress: LoggedProgress, terminal: Terminal) => Promise<T>): Promise<T> {
    const { task, execution } = this;
    const connected = connectionOf(task, this.uses.plan);
    const log = execution.openLog({ isTerminal: !!connected.terminal });
    const terminal = this.uses.terminals.open(task.name, log.id, connected);
    this.#log = log;
    this.#turn.add(() => log.end());
    execution.update({ phase: 'running', reason: this.#reason, log: log.id, activity: undefined, ...connected });
    execution.beginSpan('running');
    const callOff = startTimeout(this.uses.plan, task.timeoutMs, (end) => execution.timeOut(end));
    const output = (data: Uint8Array) => {
      log.write(data);
      if (!execution.state.hasOutput) execution.update({ hasOutput: true });
    };
    try {
      return await work({ output, signal: execution.signal, activity: execution.activity }, terminal);
    } finally {
      callOff();
      terminal.close();
      if (log.trouble) execution.note(log.trouble);
    }
  }

  async #copyBack({ place }: OpenPlace, sent: FileEntry[], wanted: Output[]): Promise<void> {
    if (!place.files) return;
    const { files, stateFolder } = this.uses;
    this.execution.beginSpan('syncing', 'its outputs back');
    this.#copied = await copyBack(
      { files, stateFolder, outputs: this.#outputs, place: place.files, sent, wanted },
      this.execution,
    );
    const { conflicts } = this.#copied;
    if (conflicts.length)
      this.execution.note(
        `kept your ${conflicts.join(', ')}, which changed while the task ran, in place of the task's`,
      );
  }
}
