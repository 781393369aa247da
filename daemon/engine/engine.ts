import path from 'node:path';
import { EXIT_NOT_FOUND, UserError } from '../../schema/errors';
import type { Events, Request, RunRequest } from '../../schema/protocol';
import { hasEnded, type RunRecord } from '../../schema/reports';
import { sizeBytes } from '../../schema/units';
import type { Model } from '../analysis/model';
import { enforceLimit } from '../cache/eviction';
import { Store } from '../cache/store';
import { StateFiles } from '../cache/task-states';
import { Runs } from '../runs/runs';
import { pidOf } from '../system/owner';
import { Project } from '../workspace/project/project';
import { Scanner } from '../workspace/scan/scanner';
import { IdleMaintenance } from './operations/idle-maintenance';
import type { Parts } from './parts';
import { KeptPlaces } from './places/kept-places';
import { planFor } from './plan/plan';
import { Locks } from './results/locks';
import { Executions } from './run/executions';
import { Scheduler } from './run/scheduler';
import { Watch } from './run/watch';
import type { RuntimeContext, Runtimes } from './runtime/runtime';
import { ServicePool } from './services/service-pool';

const PREPARE_DELAY_MS = 30;

export interface EngineOptions extends Omit<RuntimeContext, 'workspaceId'> {
  home: string;
  runtimes: Runtimes;
  historyFolder: string;
  manifestWorker: string;
  isSecretFile(path: string): boolean;
}

/** Runs things for one workspace, in the daemon or in the CLI's own process. */
export class Engine {
  readonly parts: Parts;
  readonly #projects = new Map<string, Project>();
  readonly #rounds = new Set<Scheduler>();
  readonly #watches = new Map<string, Watch>();
  readonly #watchListeners = new Set<(update: Events['watch.updated']) => void>();
  readonly #chores: IdleMaintenance;

  constructor({ runtimeFolder, historyFolder, manifestWorker, isSecretFile, ...options }: EngineOptions) {
    const { workspace, home, stateFolder } = options;
    this.parts = {
      ...options,
      scanner: new Scanner({
        workspace,
        stampFile: path.join(stateFolder, 'stamps.json'),
        workerScript: manifestWorker,
        isOurs: (target) => target === home || isSecretFile(target),
      }),
      store: new Store(path.join(home, 'cache')),
      states: new StateFiles(path.join(stateFolder, 'tasks')),
      images: new StateFiles(path.join(home, 'images')),
      runs: new Runs(historyFolder),
      locks: new Locks([runtimeFolder, home].map((folder) => path.join(folder, 'locks'))),
      executions: new Executions(),
      services: new ServicePool(),
      keptPlaces: new KeptPlaces(),
    };
    this.#chores = new IdleMaintenance(this.parts);
  }

  /** Whether ending the process would cut something short. */
  get isBusy(): boolean {
    return this.#rounds.size + this.#watches.size + this.parts.keptPlaces.size > 0 || this.parts.services.isBusy;
  }

  get watches(): Events['watch.updated'][] {
    return [...this.#watches.values()].map(({ status }) => status);
  }

  project(rootFile: string): Project {
    if (path.dirname(rootFile) !== this.parts.workspace)
      throw new UserError(`${rootFile} is not in the workspace ${this.parts.workspace}`);
    const project = this.#projects.get(rootFile) ?? new Project(rootFile, this.parts.stateFolder);
    this.#projects.set(rootFile, project);
    return project;
  }

  onWatchUpdate(listener: (update: Events['watch.updated']) => void): () => void {
    this.#watchListeners.add(listener);
    return () => this.#watchListeners.delete(listener);
  }

  start(model: Model, request: RunRequest): { id: string; watch?: string } {
    if (!request.watch) {
      const round = new Scheduler(this.parts, planFor(model, request));
      void this.complete(round);
      return { id: round.run.id };
    }
    const emit = (update: Events['watch.updated']) => {
      for (const listener of this.#watchListeners) listener(update);
    };
    const project = this.project(request.caller.file);
    const watch = new Watch({ parts: this.parts, complete: (round) => this.complete(round), emit }, project, request);
    this.#watches.set(watch.id, watch);
    void watch.ended.then(() => this.#watches.delete(watch.id));
    return { id: watch.start().run.id, watch: watch.id };
  }

  async complete(round: Scheduler): Promise<RunRecord> {
    this.#rounds.add(round);
    this.#chores.beforeRun();
    const { store, settings } = this.parts;
    const record = await round.complete(async () => {
      if (store.addedBytes) await enforceLimit(store, sizeBytes(settings().cacheSize));
    });
    this.#rounds.delete(round);
    // After the client has had time to print and leave.
    if (this.parts.isDaemon) setTimeout(() => this.parts.scanner.prepare(), PREPARE_DELAY_MS).unref();
    this.#chores.afterRun();
    return record;
  }

  /** Returns the ids of the runs and watches that it ended. */
  async cancel({ id, task, force }: Request<'run.cancel'>): Promise<string[]> {
    const { runs, executions } = this.parts;
    const named = id === undefined ? undefined : runs.get(id);
    if (id !== undefined && !named && !this.#watches.has(id))
      throw new UserError(`no run "${id}"`, { exitCode: EXIT_NOT_FOUND });
    const isAtWork = ({ run }: Scheduler) =>
      run.record.targets.includes(task ?? '') || !hasEnded(run.task(task ?? '')?.phase ?? 'cached');
    const rounds = [...this.#rounds].filter((round) => (id ? round.run.id === id : !task || isAtWork(round)));
    const watchIds = new Set([id, named?.watch, ...rounds.map(({ watch }) => watch?.id)]);
    const watches = [...this.#watches.values()].filter(
      ({ status }) => watchIds.has(status.id) || (!id && (!task || status.targets.includes(task))),
    );

    const owner = id && !rounds.length && !watches.length && runs.history.ownerOf(id);
    if (owner)
      throw new UserError(`run ${id} belongs to another Swage process (pid ${pidOf(owner)}); interrupt that one`);
    const endings = [...watches.map((watch) => watch.stop()), ...rounds.map(({ run }) => run.ended)];
    for (const round of rounds) round.cancel();
    if (force) executions.forceStop();
    await Promise.all(endings);
    return [...rounds.filter(({ watch }) => !watch).map(({ run }) => run.id), ...watches.map((watch) => watch.id)];
  }

  async close(): Promise<void> {
    await this.cancel({});
    await this.parts.keptPlaces.releaseAll();
    await this.parts.services.close();
    await this.parts.runtimes.close();
    await this.#chores.doAll();
  }
}
