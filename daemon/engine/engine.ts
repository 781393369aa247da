import fs from 'node:fs';
import path from 'node:path';
import { UserError } from '../../schema/errors';
import type { Caller, Events, Request, Result, RunRequest } from '../../schema/protocol';
import type { Explanation, LogChunk, ReleaseDiff, Workload } from '../../schema/reports';
import type { ServicesReport } from '../../schema/service-status';
import type { StatusUpdate, TaskStatus } from '../../schema/status';
import { sizeBytes } from '../../schema/units';
import type { Model } from '../analysis/model';
import type { Selection } from '../analysis/select';
import { select } from '../analysis/select';
import type { Runs } from '../runs/runs';
import { tryOrUndefined } from '../system/async';
import { Project } from '../workspace/project/project';
import type { WatchedScans } from '../workspace/watch/watched-scans';
import { clean } from './operations/clean';
import { diffReleases } from './operations/diff';
import { down, stopService } from './operations/down';
import { IdleMaintenance } from './operations/idle-maintenance';
import { listCache, pruneCache } from './operations/prune';
import { restart } from './operations/restart';
import { findServiceLog, type ServiceLog } from './operations/service-log';
import { openShell } from './operations/shell';
import { restoreResults, storeResults } from './operations/store-restore';
import { listRunning } from './operations/workloads';
import type { Terminals } from './places/terminals';
import { findAffected } from './plan/affected';
import { Plan } from './plan/plan';
import { defaultRequest, emptyPlan, planFor, planOfSelection } from './plan/requests';
import { explain, Forecaster, forecast } from './results/forecast';
import { loadTests } from './results/tests/stored-tests';
import { cancel } from './run/cancel';
import type { RoundOptions } from './run/watch';
import { Watch } from './run/watch';
import type { Attachment, AttachRequest } from './runtime/places';
import type { Progress } from './runtime/progress';
import type { ContainerRuntime } from './runtime/runtime';
import { type SandboxCalls, sandboxCalls } from './sandboxes/calls';
import type { Apart } from './sandboxes/create';
import { Sandboxes } from './sandboxes/sandboxes';
import type { Holds } from './services/service-leases';
import { ServiceBoard } from './status/service-board';
import { TaskBoard } from './status/task-board';
import type { EngineOptions, EngineWiring } from './wiring';
import { wireEngine, wirePlan, wireRun } from './wiring';

const PREPARE_DELAY_MS = 30;

/** Runs things for one workspace, in the daemon or in the CLI's own process. */
export class Engine {
  readonly runs: Runs;
  readonly terminals: Terminals;
  readonly sandboxes: SandboxCalls;
  readonly #sandboxes: Sandboxes;
  readonly #wiring: EngineWiring;
  readonly #projects = new Map<string, Project>();
  readonly #boards = new Map<string, TaskBoard>();
  readonly #soundModels = new Map<string, Model>();
  readonly #maintenance: IdleMaintenance;

  constructor(readonly options: EngineOptions) {
    this.#wiring = wireEngine(options);
    this.runs = this.#wiring.runs;
    this.terminals = this.#wiring.terminals;
    this.#sandboxes = new Sandboxes({ ...this.#wiring, startRun: (...args) => this.#startRun(...args) });
    this.sandboxes = sandboxCalls(this.#sandboxes, (caller) => this.#modelOf(caller));
    this.#maintenance = new IdleMaintenance(this.#wiring);
  }

  /** Whether ending the process would cut something short. */
  get isBusy(): boolean {
    const { registry, pool, schedulers, watches } = this.#wiring;
    return schedulers.size + watches.all.length > 0 || registry.isBusy || pool.isBusy || this.#sandboxes.isBusy;
  }

  get watches(): Events['watch.updated'][] {
    return this.#wiring.watches.all.map(({ status }) => status);
  }

  project(rootFile: string): Project {
    const { workspace, stateFolder } = this.options;
    if (path.dirname(rootFile) !== workspace) throw new UserError(`${rootFile} is not in the workspace ${workspace}`);
    const project = this.#projects.get(rootFile) ?? new Project(rootFile, stateFolder);
    this.#projects.set(rootFile, project);
    return project;
  }

  onWatchUpdate(listener: (update: Events['watch.updated']) => void): () => void {
    return this.#wiring.watches.subscribe(listener);
  }

  taskStatuses(caller: Caller): Promise<TaskStatus[]> {
    return this.#boardOf(caller).board.list();
  }

  /** Returns the function that ends it. */
  followTasks(caller: Caller, listener: (update: StatusUpdate<TaskStatus>) => void): () => void {
    const { board, key } = this.#boardOf(caller);
    this.#boards.set(key, board);
    const stop = board.listen(listener);
    return () => {
      stop();
      if (!board.isFollowed) this.#boards.delete(key);
    };
  }

  start(model: Model, request: RunRequest): Result<'run.start'> {
    // A broken settings file stops the run here, not in the middle.
    this.options.settings();
    const project = this.project(request.caller.file);
    const plan = planFor(model, request);
    this.#soundModels.set(request.caller.file, model);
    if (!request.watch) return { id: this.#startRun(plan).run.id };
    const { watches } = this.#wiring;
    const equal = watches.equalTo(
      request,
      plan.targets.map(({ name }) => name),
    );
    if (equal) return { id: equal.latestRound, watch: equal.id };
    const startRound = (plan: Plan, options: RoundOptions) => this.#startRun(plan, options).scheduler;
    const watch = new Watch(
      { ...this.#wiring, id: this.runs.newId(), startRound, emit: watches.emit },
      project,
      request,
    );
    watches.add(watch);
    return { id: watch.start().run.id, watch: watch.id };
  }

  /** Returns the ids of the runs and watches that it ended. */
  cancel(request: Request<'run.cancel'>): Promise<string[]> {
    return cancel(this.#wiring, request);
  }

  /** Kills the tasks that have been asked to stop. */
  forceStop(): void {
    this.#wiring.executions.forceStop();
  }

  /** A run's log, or the one that the cache keeps with a result. */
  async readLog(request: Request<'log.read'>): Promise<LogChunk> {
    const hash = /^cache\/([0-9a-f]{64})t?$/.exec(request.log)?.[1];
    if (!hash) return this.runs.readLog(request);
    // It may have been evicted.
    const text = tryOrUndefined(() => fs.readFileSync(this.#wiring.store.blobFile(hash))) ?? Buffer.alloc(0);
    const offset = request.offset < 0 ? Math.max(0, text.length + request.offset) : request.offset;
    const data = text.subarray(offset, offset + request.limit);
    return { offset, size: text.length, data: data.toString('base64'), ended: !data.length };
  }

  tests(id: string): Result<'tests.get'> {
    return loadTests(this.#wiring, id);
  }

  releaseFailure(task: string): Promise<void> {
    return this.#wiring.registry.releaseFailure(task);
  }

  /** With `tolerant`, a broken build file is no error, and nothing but the disk is asked. */
  explain({ tolerant, ...request }: Request<'project.explain'>, warn?: (text: string) => void): Promise<Explanation[]> {
    const model = this.#modelOf(request.caller);
    const plan = tolerant ? new Plan(model, request, select(model, 'task', request)) : planFor(model, request);
    return explain(wirePlan(this.#wiring, plan, { isOffline: tolerant, warn }));
  }

  affected(request: Request<'project.affected'>, signal: AbortSignal): Promise<Result<'project.affected'>> {
    return findAffected(this.project(request.caller.file), request, signal);
  }

  clean(request: Request<'project.clean'>, progress: Progress): Promise<Result<'project.clean'>> {
    return clean(this.#forSelection(request), request, progress);
  }

  down(request: Request<'services.down'>): Promise<Result<'services.down'>> {
    return down(this.#forRunning(request.caller), request);
  }

  stopService({ caller, name }: Request<'services.stop'>): Promise<Result<'services.stop'>> {
    return stopService(this.#forRunning(caller), name);
  }

  restart(request: Request<'work.restart'>): Promise<Result<'work.restart'>> {
    const startRun = (plan: Plan, options: Partial<RoundOptions>) => this.#startRun(plan, options).scheduler;
    return restart({ ...this.#wiring, model: this.#modelOf(request.caller), startRun }, request);
  }

  serviceStatus(caller: Caller): Promise<ServicesReport> {
    return ServiceBoard.report(this.#forBoard(caller), caller);
  }

  watchServices(caller: Caller, onReport: (report: ServicesReport) => void): ServiceBoard {
    return new ServiceBoard(this.#forBoard(caller), caller, onReport);
  }

  diff({ caller, ...selection }: Request<'services.diff'>, signal: AbortSignal): Promise<ReleaseDiff[]> {
    const plan = planFor(this.#modelOf(caller), { ...defaultRequest(caller), ...selection, up: true });
    const uses = wirePlan(this.#wiring, plan, { isOffline: true });
    return diffReleases({ ...uses, forecast: () => forecast(uses) }, signal);
  }

  async workloads(caller: Caller): Promise<Workload[]> {
    const running = await listRunning(this.#forRunning(caller));
    return [
      ...running.map(({ workload }) => workload),
      ...this.#wiring.pool.forwards,
      ...this.options.runtimes.host.workloads.running,
    ];
  }

  /** What reads and decides for the plan of a run that this engine does not carry out itself. */
  plan(request: RunRequest) {
    return wirePlan(this.#wiring, planFor(this.#modelOf(request.caller), request));
  }

  /** The runtime of the caller's environment. */
  runtimeOf(caller: Caller): Promise<ContainerRuntime> {
    return this.options.runtimes.containers(emptyPlan(this.#modelOf(caller), caller).target);
  }

  findServiceLog(caller: Caller, name: string, signal: AbortSignal): Promise<ServiceLog> {
    return findServiceLog(this.#forRunning(caller), name, signal);
  }

  async openShell(
    request: Request<'stream.shell'>,
    output: AttachRequest['output'],
    progress: Progress,
  ): Promise<Attachment> {
    const startServices = (plan: Plan, holds: Holds) => this.#startRun(plan, { holds });
    const currentModel = this.#modelOf(request.caller);
    const uses = { ...this.#forRunning(request.caller), currentModel, startServices };
    const forecastOf = (plan: Plan) => forecast(wirePlan(this.#wiring, plan));
    return openShell({ ...uses, forecast: forecastOf }, request, output, progress);
  }

  async listCache(): Promise<Result<'cache.list'>> {
    await this.#maintenance.idle;
    return listCache(this.#wiring.store, this.options.settings());
  }

  /** Throws if the shared cache of this name cannot be read. */
  checkCache(caller: Caller, name: string): Promise<void> {
    return wirePlan(this.#wiring, emptyPlan(this.#modelOf(caller), caller)).shared.check(name);
  }

  async pruneCache({ caller, maxBytes, maxAgeMs }: Request<'cache.prune'>): Promise<Result<'cache.prune'>> {
    await this.#maintenance.idle;
    const limits = { maxBytes: maxBytes ?? sizeBytes(this.options.settings().cacheSize), maxAgeMs };
    const pruned = await pruneCache(this.#wiring.store, limits, caller && emptyPlan(this.#modelOf(caller), caller));
    for (const board of this.#boards.values()) board.recheck();
    return pruned;
  }

  storeResults(request: Request<'cache.store'>, progress: Progress): Promise<Result<'cache.store'>> {
    return storeResults(this.#forSelection(request), request.folder, progress);
  }

  restoreResults(request: Request<'cache.restore'>, progress: Progress): Promise<Result<'cache.restore'>> {
    return restoreResults(this.#forSelection(request), request.folder, progress);
  }

  /** Gives up the ports and host services that only `up` keeps here. */
  releaseUnused(): void {
    this.#wiring.pool.releaseUnused();
  }

  async close(): Promise<void> {
    await this.cancel({});
    await this.#sandboxes.close();
    await this.#wiring.registry.close();
    await this.#wiring.pool.close();
    await this.options.runtimes.close();
    await this.#maintenance.doAll();
  }

  #startRun(plan: Plan, options?: Partial<RoundOptions>, apart?: Apart) {
    const { scanner, schedulers, isDaemon } = this.#wiring;
    const wired = wireRun({ ...this.#wiring, ...apart }, plan, options);
    schedulers.add(wired.scheduler);
    this.#maintenance.beforeRun();
    void wired.run.ended.then(() => {
      schedulers.delete(wired.scheduler);
      // After the client has had time to print and leave.
      if (isDaemon) setTimeout(() => scanner.prepare(), PREPARE_DELAY_MS).unref();
      this.#maintenance.afterRun();
    });
    void wired.scheduler.complete();
    return wired;
  }

  /** Clients that ask with the same variables share a board, and so its scans and its watches on folders. */
  #boardOf(caller: Caller): { board: TaskBoard; key: string } {
    const key = JSON.stringify(caller);
    const forecasterFor = (plan: Plan, scans: WatchedScans) =>
      new Forecaster({ ...wirePlan(this.#wiring, plan, { isOffline: true, scans }), isEachAlone: true });
    const uses = { ...this.#wiring, forecasterFor };
    return { key, board: this.#boards.get(key) ?? new TaskBoard(uses, this.project(caller.file), caller) };
  }

  #modelOf(caller: Caller): Model {
    return this.project(caller.file).model();
  }

  /** While a build file is broken, its last sound state says where things run, so that they can be seen and stopped. */
  #soundModelOf(caller: Caller): Model {
    const model = this.#modelOf(caller);
    if (!model.problems.some(({ severity }) => severity === 'error')) this.#soundModels.set(caller.file, model);
    return this.#soundModels.get(caller.file) ?? model;
  }

  #forRunning(caller: Caller) {
    return wirePlan(this.#wiring, emptyPlan(this.#soundModelOf(caller), caller));
  }

  #forBoard(caller: Caller) {
    return {
      ...this.#wiring,
      model: () => this.#soundModelOf(caller),
      compare: async (name: string, signal: AbortSignal) => (await this.diff({ caller, names: [name] }, signal))[0],
    };
  }

  #forSelection(request: Selection & { caller: Caller }) {
    return wirePlan(this.#wiring, planOfSelection(this.#modelOf(request.caller), request));
  }
}
