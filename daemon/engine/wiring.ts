// Builds the engine's objects. Each class declares the few that it uses, and is handed them from here.

import path from 'node:path';
import type { Task, Work } from '../analysis/resolved';
import { SharedCaches } from '../cache/shared';
import { Store } from '../cache/store';
import type { TaskState } from '../cache/task-states';
import { StateFiles } from '../cache/task-states';
import { Runs } from '../runs/runs';
import { ignore } from '../system/async';
import { FileThreads } from '../system/file-threads';
import { Semaphore } from '../system/semaphore';
import { isStaged } from '../system/staging';
import { Scanner } from '../workspace/scan/scanner';
import type { watchFolders } from '../workspace/watch/folder-watcher';
import type { WatchedScans } from '../workspace/watch/watched-scans';
import type { watchFiles } from '../workspace/watch/watcher';
import { Debugging } from './places/debug/debugging';
import { PlaceOpener } from './places/opener';
import { PlaceRegistry } from './places/registry';
import { Terminals } from './places/terminals';
import type { Plan } from './plan/plan';
import { isShown } from './plan/plan';
import { titleOf } from './plan/requests';
import { CacheLookup } from './results/cache-lookup';
import type { UnsettledStates } from './results/cache-writer';
import { CacheWriter } from './results/cache-writer';
import { Fingerprinter } from './results/fingerprinter';
import { PlanImages } from './results/images';
import { Locks } from './results/locks';
import { Outputs } from './results/outputs';
import { PlanFiles } from './results/plan-files';
import type { Marks } from './results/provenance';
import { Provenance } from './results/provenance';
import type { TaskResults } from './results/task-result';
import { Executions } from './run/executions';
import { ImageBuilder } from './run/image-builder';
import { packageService } from './run/packaging';
import { withRetries } from './run/retries';
import { Scheduler } from './run/scheduler';
import { TaskRunner } from './run/task-runner';
import { Turns } from './run/turns';
import type { RoundOptions } from './run/watch';
import { Watches } from './run/watches';
import type { RuntimeContext, Runtimes } from './runtime/runtime';
import { SecretFetcher } from './secrets/fetcher';
import { ServiceLauncher } from './services/launcher';
import { ServiceLeases } from './services/service-leases';
import { ServicePool } from './services/service-pool';

export interface EngineOptions extends Omit<RuntimeContext, 'workspaceId' | 'checkoutId'> {
  home: string;
  historyFolder: string;
  runtimes: Runtimes;
  manifestWorker: string;
  fileWorker?: string;
  isSecretFile(path: string): boolean;
  watchFiles: typeof watchFiles;
  watchFolders: typeof watchFolders;
}

/** What lives as long as the engine. */
export function wireEngine(options: EngineOptions) {
  const { home, stateFolder } = options;
  const runs = new Runs(options.historyFolder);
  const threads = new FileThreads(options.fileWorker);
  return {
    ...options,
    threads,
    scanner: new Scanner({
      stampFile: path.join(stateFolder, 'stamps.json'),
      workerScript: options.manifestWorker,
      isOurs: (target) => target === home || isStaged(target) || options.isSecretFile(target),
    }),
    store: new Store(path.join(home, 'cache'), threads),
    states: new StateFiles<TaskState>(path.join(stateFolder, 'tasks'), 'outputs'),
    unsettled: new Map() as UnsettledStates,
    markFiles: new StateFiles<Marks>(path.join(stateFolder, 'outputs'), 'rows'),
    imageDigests: new StateFiles<string>(path.join(home, 'images')),
    runs,
    masks: runs.masks,
    locks: new Locks([options.runtimeFolder, home].map((folder) => path.join(folder, 'locks'))),
    executions: new Executions(runs),
    schedulers: new Set<Scheduler>(),
    watches: new Watches(),
    pool: new ServicePool(),
    terminals: new Terminals(),
    registry: new PlaceRegistry(options),
  };
}

export type EngineWiring = ReturnType<typeof wireEngine>;

interface PlanOptions extends Partial<Pick<RoundOptions, 'onScan'>> {
  /** Ask no engine and no shared cache. */
  isOffline?: boolean;
  scans?: WatchedScans;
  warn?(text: string): void;
}

/** What reads and decides for one plan. */
export function wirePlan(engine: EngineWiring, plan: Plan, { warn = ignore, ...options }: PlanOptions = {}) {
  const { caller, cacheReadOnly: readOnly } = plan.request;
  const base = { ...engine, ...options, plan, results: new Map() as TaskResults };
  const readers = {
    ...base,
    files: new PlanFiles(base),
    provenance: new Provenance(base),
    images: new PlanImages(base),
    secrets: new SecretFetcher(base),
  };
  const deciders = {
    ...readers,
    fingerprinter: new Fingerprinter(readers),
    outputsOf: (task: Task) => new Outputs(readers, task),
    shared: new SharedCaches(engine.store, plan.model, caller, { readOnly, warn }),
  };
  return { ...deciders, cache: new CacheLookup(deciders) };
}

/** Begins a run's record, and builds what carries the run out. */
export function wireRun(engine: EngineWiring, plan: Plan, options: Partial<RoundOptions> = {}) {
  const run = engine.runs.begin({
    title: titleOf(plan),
    targets: plan.targets.map(({ name }) => name),
    environment: plan.target.environment.name,
    watch: options.watch?.id,
    debug: plan.request.debug ? [] : undefined,
    warnings: plan.describe(plan.problems.filter(({ severity }) => severity === 'warning')),
    tasks: plan.tasks.filter((task) => isShown(task) && !options.carried?.has(task)).map(({ name }) => name),
  });
  const ofPlan = wirePlan(engine, plan, { onScan: options.onScan, warn: (text) => run.warn(text) });
  const [debugged] = plan.request.debug ? plan.targets : [];
  const debugging = debugged && new Debugging({ ...ofPlan, run }, debugged);
  const debuggingOf = (work: Work) => (work === debugged ? debugging : undefined);
  const base = { ...ofPlan, ...options, run, debuggingOf, places: new PlaceOpener(ofPlan) };
  const launcher = new ServiceLauncher({ ...base, runInit: (...args) => scheduler.runInit(...args) });
  const { semaphore = new Semaphore(plan.request.concurrency) } = options;
  const workers = {
    ...base,
    services: new ServiceLeases({ ...base, launcher }),
    writer: new CacheWriter(base),
    builder: new ImageBuilder(base),
    keyboard: new Semaphore(1),
    semaphore,
    turns: new Turns({ ...base, semaphore }),
    lazyDeps: () => scheduler.lazyDeps,
  };
  const scheduler: Scheduler = new Scheduler({
    ...workers,
    runTask: (task, execution, occasion) =>
      withRetries(plan, task, execution, () => new TaskRunner(workers, task, execution, occasion).run()),
    packageService: (...args) => packageService(workers, ...args),
  });
  return { ...workers, scheduler };
}
