import fs from 'node:fs';
import path from 'node:path';
import { EXIT_NOT_FOUND, UserError } from '../../schema/errors';
import type { Caller, Events, Request, Result, RunRequest } from '../../schema/protocol';
import type { Explanation, LogChunk, ReleaseDiff, Workload } from '../../schema/reports';
import { hasEnded } from '../../schema/reports';
import { sizeBytes } from '../../schema/units';
import type { Model } from '../analysis/model';
import type { Selection } from '../analysis/select';
import { select } from '../analysis/select';
import type { Run } from '../runs/run';
import type { Runs } from '../runs/runs';
import { tryOrUndefined } from '../system/async';
import { pidOf } from '../system/owner';
import { Project } from '../workspace/project/project';
import { clean } from './operations/clean';
import { diffReleases } from './operations/diff';
import { down } from './operations/down';
import { IdleMaintenance } from './operations/idle-maintenance';
import { listCache, pruneCache } from './operations/prune';
import { openShell } from './operations/shell';
import { restoreResults, storeResults } from './operations/store-restore';
import type { Running } from './operations/workloads';
import { findRunning, listRunning } from './operations/workloads';
import { Plan } from './plan/plan';
import { defaultRequest, emptyPlan, planFor, planOfSelection } from './plan/requests';
import { explain, forecast } from './results/forecast';
import type { Scheduler } from './run/scheduler';
import type { RoundOptions } from './run/watch';
import { Watch } from './run/watch';
import type { Attachment, AttachRequest } from './runtime/places';
import type { Progress } from './runtime/progress';
import type { ContainerRuntime } from './runtime/runtime';
import type { Holds } from './services/service-leases';
import type { EngineOptions, EngineWiring } from './wiring';
import { wireEngine, wirePlan, wireRun } from './wiring';

const PREPARE_DELAY_MS = 30;

/** Runs things for one workspace, in the daemon or in the CLI's own process. */
export class Engine {
  readonly runs: Runs;
  readonly #wiring: EngineWiring;
  readonly #projects = new Map<string, Project>();
  readonly #schedulers = new Set<Scheduler>();
  readonly #watches = new Map<string, Watch>();
  readonly #watchListeners = new Set<(update: Events['watch.updated']) => void>();
  readonly #maintenance: IdleMaintenance;

  constructor(readonly options: EngineOptions) {
    this.#wiring = wireEngine(options);
    this.runs = this.#wiring.runs;
    this.#maintenance = new IdleMaintenance(this.#wiring);
  }

  /** Whether ending the process would cut something short. */
  get isBusy(): boolean {
    const { registry, pool } = this.#wiring;
    return this.#schedulers.size + this.#watches.size > 0 || registry.isBusy || pool.isBusy;
  }

  get watches(): Events['watch.updated'][] {
    return [...this.#watches.values()].map(({ status }) => status);
  }

  project(rootFile: string): Project {
    const { workspace, stateFolder } = this.options;
    if (path.dirname(rootFile) !== workspace) throw new UserError(`${rootFile} is not in the workspace ${workspace}`);
    const project = this.#projects.get(rootFile) ?? new Project(rootFile, stateFolder);
    this.#projects.set(rootFile, project);
    return project;
  }

  onWatchUpdate(listener: (update: Events['watch.updated']) => void): () => void {
    this.#watchListeners.add(listener);
    return () => this.#watchListeners.delete(listener);
  }

  start(model: Model, request: RunRequest): Result<'run.start'> {
    // A broken settings file stops the run here, not in the middle.
    this.options.settings();
    const project = this.project(request.caller.file);
    if (!request.watch) return { id: this.#startRun(planFor(model, request)).run.id };
    const emit = (update: Events['watch.updated']) => {
      for (const listener of this.#watchListeners) listener(update);
    };
    const startRound = (plan: Plan, options: RoundOptions) => this.#startRun(plan, options).scheduler;
    const watch = new Watch({ ...this.#wiring, id: this.runs.newId(), startRound, emit }, project, request);
    this.#watches.set(watch.id, watch);
    void watch.ended.then(() => this.#watches.delete(watch.id));
    return { id: watch.start().run.id, watch: watch.id };
  }

  /** Returns the ids of the runs and watches that it ended. */
  async cancel({ id, task, force }: Request<'run.cancel'>): Promise<string[]> {
    const named = id === undefined ? undefined : this.runs.get(id);
    if (id !== undefined && !named && !this.#watches.has(id))
      throw new UserError(`no run "${id}"`, { exitCode: EXIT_NOT_FOUND });
    const isAtWork = (run: Run) =>
      run.record.targets.includes(task ?? '') || !hasEnded(run.task(task ?? '')?.phase ?? 'cached');
    const schedulers = [...this.#schedulers].filter(({ run }) => (id ? run.id === id : !task || isAtWork(run)));
    const records = schedulers.map(({ run }) => run.record);
    const watchIds = new Set([id, named?.watch, ...records.map(({ watch }) => watch)]);
    const watches = [...this.#watches.values()].filter(
      ({ status }) => watchIds.has(status.id) || (!id && (!task || status.targets.includes(task))),
    );

    const owner = id && !schedulers.length && !watches.length && this.runs.history.ownerOf(id);
    if (owner)
      throw new UserError(`run ${id} belongs to another Swage process (pid ${pidOf(owner)}); interrupt that one`);
    const endings = [...watches.map((watch) => watch.stop()), ...schedulers.map(({ run }) => run.ended)];
    for (const scheduler of schedulers) scheduler.cancel();
    if (force) this.forceStop();
    await Promise.all(endings);
    return [...records.filter(({ watch }) => !watch), ...watches].map((each) => each.id);
  }

  /** Kills the tasks that have been asked to stop. */
  forceStop(): void {
    this.#wiring.executions.forceStop();
  }

  /** A run's log, or the one that the cache keeps with a result. */
  async readLog(request: Request<'log.read'>): Promise<LogChunk> {
    const hash = /^cache\/([0-9a-f]{64})$/.exec(request.log)?.[1];
    if (!hash) return this.runs.readLog(request);
    // It may have been evicted.
    const text = tryOrUndefined(() => fs.readFileSync(this.#wiring.store.blobFile(hash))) ?? Buffer.alloc(0);
    const offset = request.offset < 0 ? Math.max(0, text.length + request.offset) : request.offset;
    const data = text.subarray(offset, offset + request.limit);
    return { offset, size: text.length, data: data.toString('base64'), ended: !data.length };
  }

  releaseFailure(task: string): Promise<void> {
    return this.#wiring.registry.releaseFailure(task);
  }

  /** With `tolerant`, a broken build file is no error, and nothing but the disk is asked. */
  explain({ tolerant, ...request }: Request<'project.explain'>): Promise<Explanation[]> {
    const model = this.#modelOf(request.caller);
    const plan = tolerant ? new Plan(model, request, select(model, 'task', request)) : planFor(model, request);
    return explain(wirePlan(this.#wiring, plan, { isOffline: tolerant }));
  }

  clean(request: Request<'project.clean'>, progress: Progress): Promise<Result<'project.clean'>> {
    return clean(this.#forSelection(request), request, progress);
  }

  down(request: Request<'services.down'>): Promise<Result<'services.down'>> {
    return down(this.#forCaller(request.caller), request);
  }

  diff({ caller, ...selection }: Request<'services.diff'>, signal: AbortSignal): Promise<ReleaseDiff[]> {
    const plan = planFor(this.#modelOf(caller), { ...defaultRequest(caller), ...selection, up: true });
    const uses = wirePlan(this.#wiring, plan, { isOffline: true });
    return diffReleases({ ...uses, forecast: () => forecast(uses) }, signal);
  }

  async workloads(caller: Caller): Promise<Workload[]> {
    const running = await listRunning(this.#forCaller(caller));
    return [...running.map(({ workload }) => workload), ...this.#wiring.pool.forwards];
  }

  /** The runtime of the caller's environment. */
  runtimeOf(caller: Caller): Promise<ContainerRuntime> {
    return this.options.runtimes.containers(emptyPlan(this.#modelOf(caller), caller).target);
  }

  async findService(caller: Caller, name: string, signal: AbortSignal): Promise<Running> {
    const running = await findRunning(this.#forCaller(caller), name, 'service', signal);
    if (!running) throw new UserError(`nothing named "${name}" is running`, { exitCode: EXIT_NOT_FOUND });
    return running;
  }

  async openShell(
    request: Request<'stream.shell'>,
    output: AttachRequest['output'],
    progress: Progress,
  ): Promise<Attachment> {
    const startServices = (plan: Plan, holds: Holds) => this.#startRun(plan, { holds });
    return openShell({ ...this.#forCaller(request.caller), startServices }, request, output, progress);
  }

  async listCache(): Promise<Result<'cache.list'>> {
    await this.#maintenance.idle;
    return listCache(this.#wiring.store, this.options.settings());
  }

  async pruneCache({ caller, maxBytes, maxAgeMs }: Request<'cache.prune'>): Promise<Result<'cache.prune'>> {
    await this.#maintenance.idle;
    const limits = { maxBytes: maxBytes ?? sizeBytes(this.options.settings().cacheSize), maxAgeMs };
    return pruneCache(this.#wiring.store, limits, caller && emptyPlan(this.#modelOf(caller), caller));
  }

  storeResults(request: Request<'cache.store'>, progress: Progress): Promise<Result<'cache.store'>> {
    return storeResults(this.#forSelection(request), request.folder, progress);
  }

  restoreResults(request: Request<'cache.restore'>, progress: Progress): Promise<Result<'cache.restore'>> {
    return restoreResults(this.#forSelection(request), request.folder, progress);
  }

  async close(): Promise<void> {
    await this.cancel({});
    await this.#wiring.registry.close();
    await this.#wiring.pool.close();
    await this.options.runtimes.close();
    await this.#maintenance.doAll();
  }

  #startRun(plan: Plan, options?: Partial<RoundOptions>) {
    const { scanner, isDaemon } = this.#wiring;
    const wired = wireRun(this.#wiring, plan, options);
    this.#schedulers.add(wired.scheduler);
    this.#maintenance.beforeRun();
    void wired.run.ended.then(() => {
      this.#schedulers.delete(wired.scheduler);
      // After the client has had time to print and leave.
      if (isDaemon) setTimeout(() => scanner.prepare(), PREPARE_DELAY_MS).unref();
      this.#maintenance.afterRun();
    });
    void wired.scheduler.complete();
    return wired;
  }

  #modelOf(caller: Caller): Model {
    return this.project(caller.file).model();
  }

  #forCaller(caller: Caller) {
    return wirePlan(this.#wiring, emptyPlan(this.#modelOf(caller), caller));
  }

  #forSelection(request: Selection & { caller: Caller }) {
    return wirePlan(this.#wiring, planOfSelection(this.#modelOf(request.caller), request));
  }
}
