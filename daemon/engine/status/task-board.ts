import fs from 'node:fs';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { groupBy } from '../../../schema/groups';
import type { Caller } from '../../../schema/protocol';
import { hasEnded, isSuccess, type RunRecord } from '../../../schema/reports';
import type { Attempt, StatusUpdate, TaskStatus } from '../../../schema/status';
import { isWithin } from '../../analysis/paths';
import type { StateFiles, TaskState } from '../../cache/task-states';
import type { Runs } from '../../runs/runs';
import { tryOrUndefined } from '../../system/async';
import { logFailure } from '../../system/cleanup';
import type { Project } from '../../workspace/project/project';
import type { Scanner } from '../../workspace/scan/scanner';
import type { FolderWatcher, watchFolders } from '../../workspace/watch/folder-watcher';
import { withParents } from '../../workspace/watch/folder-watcher';
import { WatchedScans } from '../../workspace/watch/watched-scans';
import { Plan } from '../plan/plan';
import { defaultRequest } from '../plan/requests';
import type { Forecaster } from '../results/forecast';
import type { Watches } from '../run/watches';
import { Outlooks } from './outlooks';
import { type Facts, taskStatusOf } from './task-status';

/** Gathers the events of one save. */
const GATHER_MS = 15;
/** After so long without an event, everything is looked at once more, since the system drops events in a burst. */
const RECHECK_MS = 1000;
/** Nothing tells of a process that has died, so the runs of other processes are polled while there are any. */
const FOREIGN_POLL_MS = 300;

interface Uses {
  workspace: string;
  runs: Runs;
  watches: Watches;
  states: StateFiles<TaskState>;
  watchFolders: typeof watchFolders;
  scanner: Scanner;
  forecasterFor(plan: Plan, scans: WatchedScans): Forecaster;
}

type Listener = (update: StatusUpdate<TaskStatus>) => void;
type Current = NonNullable<TaskStatus['current']>;

/** The status of every task of a project, for one caller. While anyone listens, it follows the runs and the disk. */
export class TaskBoard {
  readonly #listeners = new Set<Listener>();
  readonly #published = new Map<string, { status: TaskStatus; facts: Facts }>();
  /** The last attempt that each task's forecast has seen the effects of. */
  readonly #forecastAfter = new Map<string, Attempt | undefined>();
  readonly #timers = new Map<'update' | 'recheck' | 'poll', NodeJS.Timeout>();
  readonly #scans: WatchedScans;
  /** Those that are published. While a new model's are being made, `#newest` gets the events. */
  #outlooks: Outlooks | undefined;
  #newest: Outlooks | undefined;
  #tasksByStateFile = new Map<string, string>();
  #foreign: RunRecord[] = [];
  #current = new Map<string, Current>();
  #watcher: FolderWatcher | undefined;
  #undo: (() => void)[] = [];
  #updating: Promise<void> = Promise.resolve();
  #isUpdateQueued = false;
  #isRecheckDue = false;
  #trouble: string | undefined;

  constructor(
    readonly uses: Uses,
    readonly project: Project,
    readonly caller: Caller,
  ) {
    this.#scans = new WatchedScans(uses.scanner, uses.workspace);
  }

  get isFollowed(): boolean {
    return this.#listeners.size > 0;
  }

  /** Looks at everything afresh. */
  async list(): Promise<TaskStatus[]> {
    await this.#queue({ isThorough: true });
    return [...this.#published.values()].map(({ status }) => status);
  }

  /** The listener is first told of every task. Returns the function that ends it. */
  listen(listener: Listener): () => void {
    if (!this.#listeners.size) this.#start();
    this.#listeners.add(listener);
    const changed = [...this.#published.values()].map(({ status }) => status);
    if (changed.length) listener({ file: this.caller.file, changed, removed: [] });
    return () => this.#listeners.delete(listener) && !this.#listeners.size && this.#stop();
  }

  /** For a change that no watched file tells of, such as a pruned cache. */
  recheck(): void {
    this.#recheckSoon();
  }

  #start(): void {
    const { workspace, runs, watches, states, watchFolders } = this.uses;
    for (const folder of [states.folder, runs.folder]) tryOrUndefined(() => fs.mkdirSync(folder, { recursive: true }));
    this.#watcher = watchFolders(workspace, {
      onChange: (target) => this.#matters(target) && this.#prompt(),
      onTrouble: (message) => {
        this.#trouble = message;
      },
    });
    const onRun = () => {
      this.#publish();
      this.#prompt();
    };
    this.#undo = [runs.subscribe(onRun), watches.subscribe(() => this.#publish())];
    void this.#queue();
  }

  #stop(): void {
    this.#watcher?.close();
    this.#watcher = undefined;
    for (const undo of this.#undo) undo();
    for (const timer of this.#timers.values()) clearTimeout(timer);
    this.#timers.clear();
  }

  #matters(target: string): boolean {
    const task = this.#tasksByStateFile.get(target);
    if (task !== undefined) this.#newest?.invalidate(task);
    const { runs, states } = this.uses;
    if (path.dirname(target) === states.folder) return task !== undefined;
    const isRead = this.#newest?.touch(target) ?? false;
    const isAtOrAbove = (file: string) => isWithin(target, file) || file === path.join(target, '..', '*');
    return isRead || isWithin(runs.folder, target) || [states.folder, ...this.project.files].some(isAtOrAbove);
  }

  #prompt(): void {
    if (!this.#timers.has('update')) this.#after('update', GATHER_MS, () => this.#queue());
    this.#recheckSoon();
  }

  #recheckSoon(): void {
    this.#after('recheck', RECHECK_MS, () => {
      this.#isRecheckDue = true;
      void this.#queue();
    });
  }

  #after(name: 'update' | 'recheck' | 'poll', ms: number, action: () => unknown): void {
    clearTimeout(this.#timers.get(name));
    if (!this.#watcher) return;
    const fire = () => {
      this.#timers.delete(name);
      action();
    };
    this.#timers.set(name, setTimeout(fire, ms).unref());
  }

  #queue({ isThorough = false } = {}): Promise<void> {
    if (this.#isUpdateQueued && !isThorough) return this.#updating;
    this.#isUpdateQueued = true;
    const update = this.#updating.then(() => this.#update(isThorough));
    this.#updating = update.catch(logFailure('the status of the tasks'));
    return isThorough ? update : this.#updating;
  }

  async #update(isThorough: boolean): Promise<void> {
    const { runs } = this.uses;
    this.#isUpdateQueued = false;
    const outlooks = this.#outlooksNow();
    this.#newest = outlooks;
    if (isThorough || this.#isRecheckDue) outlooks.recheckAll();
    this.#isRecheckDue = false;
    this.#foreign = runs.catchUp().filter(({ phase }) => !hasEnded(phase));
    if (this.#foreign.length) this.#after('poll', FOREIGN_POLL_MS, () => this.#queue());
    this.#current = currentOf([...this.#foreign, ...runs.active.map(({ record }) => record)]);
    const attempts = new Map(outlooks.uses.plan.tasks.map(({ name }) => [name, runs.attempts.of(name)]));
    for (const [name, attempt] of attempts) if (this.#forecastAfter.get(name) !== attempt) outlooks.invalidate(name);
    await outlooks.update({
      isHurried: () => !isThorough && this.#timers.has('recheck'),
      onRenewed: (name) => this.#forecastAfter.set(name, attempts.get(name)),
    });
    this.#outlooks = outlooks;
    this.#publish();
    // What changed between a folder's scan and the start of its watch has raised no event.
    if (this.#watcher?.follow(this.#folders())) this.#recheckSoon();
  }

  #outlooksNow(): Outlooks {
    const model = this.project.model();
    if (this.#outlooks?.uses.plan.model === model) return this.#outlooks;
    // An environment that has left the build file is the caller's to notice, and must not blank every status.
    const environment = model.environments.has(this.caller.environment ?? '') ? this.caller.environment : undefined;
    const plan = new Plan(model, defaultRequest({ ...this.caller, environment }), [...model.tasks.values()]);
    this.#tasksByStateFile = new Map(plan.tasks.map(({ name }) => [this.uses.states.fileOf(name), name]));
    return new Outlooks({
      plan,
      scans: this.#scans,
      newForecaster: () => this.uses.forecasterFor(plan, this.#scans),
      isRunning: (name) => this.#current.get(name)?.phase === 'running',
    });
  }

  #folders(): string[] {
    const { workspace, runs, states } = this.uses;
    const own = new Set([states.folder, runs.folder, ...this.project.files.map((file) => path.dirname(file))]);
    return [...[...own].flatMap((folder) => withParents(folder, workspace)), ...this.#scans.folders];
  }

  #publish(): void {
    const { runs, watches } = this.uses;
    const outlooks = this.#outlooks;
    if (!outlooks) return;
    const { model } = outlooks.uses.plan;
    this.#current = currentOf([...this.#foreign, ...runs.active.map(({ record }) => record)]);
    const watchesOf = groupBy(
      watches.all.map(({ reached, status }) => ({ reached, status })),
      ({ reached }) => reached,
    );
    const changed: TaskStatus[] = [];
    for (const name of model.tasks.keys()) {
      const last = runs.attempts.of(name);
      const facts: Facts = {
        name,
        trouble: this.#trouble,
        last,
        current: this.#current.get(name),
        forecast: this.#forecastAfter.get(name) === last ? outlooks.of(name) : undefined,
        isStillBlocked: !!last?.blockedBy && this.#isStillFailing(last.blockedBy, outlooks),
        watches: watchesOf.get(name)?.map((watch) => watch.status) ?? [],
      };
      const before = this.#published.get(name);
      if (before && areSame(before.facts, facts)) continue;
      const status = taskStatusOf(facts);
      this.#published.set(name, { status, facts });
      if (JSON.stringify(before?.status) !== JSON.stringify(status)) changed.push(status);
    }
    const removed = [...this.#published.keys()].filter((name) => !model.tasks.has(name));
    for (const name of removed) this.#published.delete(name);
    if (changed.length || removed.length)
      for (const listener of this.#listeners) listener({ file: this.caller.file, changed, removed });
  }

  /** A service has no attempts, so it counts as failing until its dependent is tried again. */
  #isStillFailing(blocker: string, outlooks: Outlooks): boolean {
    const forecast = outlooks.of(blocker);
    if (!forecast) return outlooks.uses.plan.model.services.has(blocker);
    return forecast.action === 'run' && !isSuccess(this.uses.runs.attempts.of(blocker)?.phase ?? 'failed');
  }
}

/** A quick test, since a run sends many updates and each concerns few tasks. */
function areSame(a: Facts, b: Facts): boolean {
  if (
    a.forecast !== b.forecast ||
    a.last !== b.last ||
    a.isStillBlocked !== b.isStillBlocked ||
    a.trouble !== b.trouble
  )
    return false;
  return (
    isDeepStrictEqual(a.current, b.current) &&
    (a.watches.length + b.watches.length === 0 || isDeepStrictEqual(a.watches, b.watches))
  );
}

/** A task that works in one run may wait in another. */
function currentOf(runs: RunRecord[]): Map<string, Current> {
  const current = new Map<string, Current>();
  for (const { id, tasks } of runs) {
    for (const { name, phase, activity } of tasks)
      if (!hasEnded(phase) && (phase !== 'pending' || !current.has(name)))
        current.set(name, { run: id, phase, activity });
  }
  return current;
}
