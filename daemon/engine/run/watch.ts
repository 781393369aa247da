import { messageOf } from '../../../schema/errors';
import type { Events, RunRequest } from '../../../schema/protocol';
import { isFailure, isSuccess } from '../../../schema/reports';
import { withDependents } from '../../analysis/graph';
import type { Definition } from '../../analysis/model';
import { isSource, textsOf } from '../../analysis/patterns/sources';
import type { Task, Work } from '../../analysis/resolved';
import { shownPath } from '../../analysis/shown';
import { digestsOf, imageOf } from '../../cache/key';
import { deferred } from '../../system/async';
import { Semaphore } from '../../system/semaphore';
import { fetchIncludes } from '../../workspace/project/git-includes';
import type { Project } from '../../workspace/project/project';
import type { Scanner } from '../../workspace/scan/scanner';
import type { Snapshot } from '../../workspace/scan/snapshot';
import { isEditorScratch } from '../../workspace/scan/transients';
import type { Watcher, watchFiles } from '../../workspace/watch/watcher';
import type { Plan } from '../plan/plan';
import { planFor, titleOf } from '../plan/requests';
import { wholeOutputPaths } from '../plan/task-paths';
import { PlanFiles } from '../results/plan-files';
import type { Holds, WatchedServices } from '../services/service-leases';
import { releaseAll } from '../services/service-leases';
import { isCoveredBySync, syncingUsersOf } from '../sync/images';
import { LiveSync } from '../sync/live-sync';
import type { Outcome } from './outcome';
import type { Scheduler } from './scheduler';

/** What the watch knows of one task or service. It goes by name, since an edited build file makes new objects. */
interface Watched {
  definition: string;
  /** The last scan that a round took, or is about to. */
  sources?: Snapshot;
  latest: { round: Scheduler; work: Work; outcome: Promise<Outcome> };
  ended?: Outcome;
}

/** What a round of a watch takes over from the rounds before it. */
export interface RoundOptions {
  watch: WatchedServices;
  holds: Holds;
  semaphore: Semaphore;
  sync: LiveSync;
  carried: Map<Work, Promise<Outcome>>;
  restart?: string;
  onScan(work: Work, sources: Snapshot): void;
}

interface Uses {
  id: string;
  home: string;
  scanner: Scanner;
  watchFiles: typeof watchFiles;
  startRound(plan: Plan, options: RoundOptions): Scheduler;
  emit(update: Events['watch.updated']): void;
}

/** Runs a request again, for the tasks that an edit affects, until it is stopped. */
export class Watch {
  readonly id: string;
  readonly #rounds = new Set<Scheduler>();
  readonly #watched = new Map<string, Watched>();
  readonly #holds: Holds = new Map();
  readonly #releases = new Map<string, () => Promise<void>>();
  readonly #stoppedServices = new Set<string>();
  readonly #semaphore: Semaphore;
  readonly #sync: LiveSync;
  readonly #ended = deferred();
  #plan: Plan;
  #watcher: { watcher: Watcher; interest: string } | undefined;
  #reviewing: Promise<void> | undefined;
  #isDirty = false;
  #isStopped = false;
  #complaint: string | undefined;
  /** The id of its newest round. */
  latestRound = '';

  constructor(
    readonly uses: Uses,
    readonly project: Project,
    readonly request: RunRequest,
  ) {
    this.id = uses.id;
    this.#plan = planFor(project.model(), request);
    this.#semaphore = new Semaphore(request.concurrency);
    const say = (message: string) => uses.emit({ ...this.status, message });
    this.#sync = new LiveSync({ ...uses, plan: () => this.#plan, say });
  }

  get ended(): Promise<void> {
    return this.#ended.promise;
  }

  get status(): Events['watch.updated'] {
    const state = this.#isStopped ? 'ended' : this.#rounds.size ? 'running' : 'idle';
    const { targets, target } = this.#plan;
    return {
      id: this.id,
      state,
      title: titleOf(this.#plan),
      environment: target.environment.name,
      targets: targets.map(({ name }) => name),
      outOfSync: this.#sync.troublesOfTasks,
    };
  }

  /** The names of its tasks, deps included. */
  get reached(): string[] {
    return this.#plan.tasks.map(({ name }) => name);
  }

  /** Returns the first round. */
  start(): Scheduler {
    const round = this.#startRound(new Set(this.#plan.order));
    this.#follow();
    return round;
  }

  /** Starts one of its services anew, or a continuous task that has ended. Returns the round, if it has such a thing. */
  restart({ kind, name }: Work): Scheduler | undefined {
    const { order, targets } = this.#plan;
    const work = order.find((each) => each.kind === kind && each.name === name);
    if (!work || this.#isStopped || (kind === 'service' && !this.#holds.has(name) && !targets.includes(work)))
      return undefined;
    this.#stoppedServices.delete(name);
    const reached = withDependents(
      [work.definition],
      order.map(({ definition }) => definition),
    );
    // A container knows another by its address, which the successor need not have.
    const losesIt = (each: Work) =>
      !!imageOf(each) && !!imageOf(work) && this.#plan.servicesOf(each).some((need) => need === work);
    const isAffected = (each: Work) =>
      reached.has(each.definition) &&
      !this.#isStoppedByUser(each) &&
      (losesIt(each) || !this.#followsItsOwnFiles(each));
    return this.#startOver(
      new Set([work, ...order.filter(isAffected)]),
      `${name} was restarted`,
      kind === 'service' ? name : undefined,
    );
  }

  async stop(): Promise<void> {
    if (!this.#isStopped) {
      this.#isStopped = true;
      this.#sync.close();
      await this.#reviewing;
      const rounds = [...this.#rounds];
      for (const round of rounds) round.cancel();
      await Promise.all([this.#watcher?.watcher.close(), ...rounds.map(({ run }) => run.ended)]);
      await releaseAll(this.#holds);
      for (const name of [...this.#releases.keys()].reverse()) await this.#removeRelease(name);
      this.uses.emit(this.status);
      this.#ended.resolve();
    }
    return this.ended;
  }

  /** Events only prompt this; what changed is found by looking. Prompts during a review lead to one more. */
  #review(): void {
    this.#isDirty = true;
    this.#reviewing ??= (async () => {
      await null;
      while (this.#isDirty && !this.#isStopped) {
        this.#isDirty = false;
        await this.#runAffected().catch((error) => this.#complain(messageOf(error)));
      }
      this.#reviewing = undefined;
    })();
  }

  async #runAffected(): Promise<void> {
    try {
      await fetchIncludes(this.project, this.request);
      const model = this.project.model();
      if (model !== this.#plan.model) this.#plan = planFor(model, this.request);
    } finally {
      this.#follow();
      this.#sync.arrange();
    }
    this.#complaint = undefined;
    const plan = this.#plan;
    const files = new PlanFiles({ plan, scanner: this.uses.scanner });
    const changed = new Map<Definition, string>();
    const note = async (work: Work) => {
      const change = await this.#changeOf(work, files);
      if (change) changed.set(work.definition, change);
    };
    for (const work of plan.order) await note(work);
    // An edit may have come between two scans. Once a task has rewritten that file, it no longer looks like an edit.
    const rewrites = (task: Task) => task.outputs.some(({ path }) => isSource(task.sources, path));
    if (plan.tasks.some((task) => changed.has(task.definition) && rewrites(task)))
      for (const work of plan.order) if (!changed.has(work.definition)) await note(work);
    if (this.#isStopped) return;
    await this.#dropRemoved();

    const reached = withDependents(
      changed.keys(),
      plan.order.map(({ definition }) => definition),
    );
    const isSpared = (work: Work) =>
      this.#followsItsOwnFiles(work) ||
      this.#isStoppedByUser(work) ||
      (!changed.has(work.definition) && this.#isSyncedInstead(work, (dep) => reached.has(dep.definition)));
    const affected = new Set(plan.order.filter((work) => reached.has(work.definition) && !isSpared(work)));
    if (![...affected].some((work) => work.kind === 'service' || !work.isGroup || !this.#watched.has(idOf(work))))
      return;
    const [cause = ''] = changed.values();
    this.#startOver(affected, cause);
  }

  #startOver(affected: Set<Work>, cause: string, restart?: string): Scheduler {
    for (const work of affected) {
      const latest = this.#watched.get(idOf(work))?.latest;
      latest?.round.abandon(latest.work, cause);
    }
    return this.#startRound(affected, restart);
  }

  async #changeOf(work: Work, files: PlanFiles): Promise<string | undefined> {
    const watched = this.#watched.get(idOf(work));
    if (this.#isStoppedByUser(work)) return undefined;
    if (watched?.definition !== this.#definitionOf(work)) return 'the build file changed';
    if (!watched.sources) return undefined;
    const now = await files.sources(work);
    if (this.#followsItsOwnFiles(work)) {
      // Should it crash on these files, any other state of them is an edit, even the one that it started with.
      if (work.kind === 'task' || watched.ended) watched.sources = now;
      return undefined;
    }
    const path = now
      .changedSince(watched.sources)
      .find(
        (target) =>
          !this.#isWrittenByTask(target, now, work) &&
          !files.isFolderForOutput(target, now) &&
          !isEditorScratch(target) &&
          !this.#isSynced(work, target),
      );
    return path && `${shownPath(work, path, this.#plan.workspace)} changed`;
  }

  /** A task's writes never count. A path that is its source too counts if it is no longer as the task left it. */
  #isWrittenByTask(target: string, now: Snapshot, reader: Work): boolean {
    return this.#plan.paths.writersOf(target).some((writer) => {
      const { ended, sources } = this.#watched.get(idOf(writer)) ?? {};
      if (!ended || writer === reader) return !ended;
      if (sources && isSource(writer.sources, target)) return now.agreesWith(sources, target);
      // An output folder may hold the user's files too.
      return !ended.result || now.agreesWith(ended.result.outputs, target);
    });
  }

  #followsItsOwnFiles(work: Work): boolean {
    const watched = this.#watched.get(idOf(work));
    if (!work.continuous || watched?.definition !== this.#definitionOf(work)) return false;
    if (work.kind === 'service') return this.#holds.get(work.name)?.hasEnded === false;
    return watched.latest.round.run.task(work.name)?.phase === 'running';
  }

  /** A service or a continuous task stays stopped, since the user may be running it by hand. */
  #isStoppedByUser(work: Work): boolean {
    if (work.kind === 'service') return this.#stoppedServices.has(work.name);
    return work.continuous && this.#watched.get(idOf(work))?.ended?.phase === 'aborted';
  }

  /** Whether an image need not be built again for this path, since it goes straight into all that run the image. */
  #isSynced(work: Work, target: string): boolean {
    return this.#isBuilt(work) && isCoveredBySync(this.#plan, work, target, this.#sync.releases);
  }

  /** The same for all that some of its deps write. */
  #isSyncedInstead(work: Work, isRunning: (dep: Task) => boolean): boolean {
    if (!this.#isBuilt(work)) return false;
    const arrives = ({ outputs }: Task) => outputs.length && outputs.every(({ path }) => this.#isSynced(work, path));
    return this.#plan.depsOf(work).filter(isRunning).every(arrives);
  }

  #isBuilt(work: Work): work is Task {
    const ended = work.kind === 'task' && work.build && this.#watched.get(idOf(work))?.ended;
    return !!ended && isSuccess(ended.phase);
  }

  #startRound(affected: Set<Work>, restart?: string): Scheduler {
    const plan = this.#plan;
    const carried = new Map<Work, Promise<Outcome>>();
    for (const task of plan.tasks) {
      const watched = this.#watched.get(idOf(task));
      // A cached result is cheap to check again, and that restores outputs that were deleted meanwhile.
      const isWorthChecking = watched?.ended && isSuccess(watched.ended.phase) && !watched.ended.result?.alwaysRuns;
      const isWorthTrying = wasStopped(watched?.ended) && !this.#isStoppedByUser(task);
      const isKept = !isWorthChecking || syncingUsersOf(plan, task, this.#sync.releases).length > 0;
      if (watched && !affected.has(task) && isKept && !isWorthTrying) carried.set(task, watched.latest.outcome);
    }
    const onScan = (work: Work, sources: Snapshot) => {
      const watched = this.#watched.get(idOf(work));
      if (watched?.latest.round !== round) return;
      watched.sources = sources;
      this.#sync.noteSources(work, sources);
    };
    const round: Scheduler = this.uses.startRound(plan, {
      watch: {
        id: this.id,
        releases: this.#releases,
        stopped: this.#stoppedServices,
        onCrash: (message) => this.#isStopped || this.uses.emit({ ...this.status, message }),
      },
      restart,
      holds: this.#holds,
      semaphore: this.#semaphore,
      sync: this.#sync,
      carried,
      onScan,
    });
    this.#rounds.add(round);
    this.latestRound = round.run.id;
    void round.run.ended.then(() => {
      this.#rounds.delete(round);
      if (this.#isStopped) return;
      this.uses.emit(this.status);
      this.#review();
    });
    for (const [work, outcome] of round.outcomes) if (!carried.has(work)) this.#track(round, work, outcome);
    this.uses.emit(this.status);
    return round;
  }

  #track(round: Scheduler, work: Work, outcome: Promise<Outcome>): void {
    const watched: Watched = { definition: this.#definitionOf(work), latest: { round, work, outcome } };
    this.#watched.set(idOf(work), watched);
    if (work.kind === 'task') this.#sync.noteTask(work, outcome);
    void outcome.then(async (ended) => {
      // A task that failed has not scanned its sources afterwards, and may have written to a source that is its output too.
      const hasOwnSources =
        work.kind === 'task' && work.outputs.length > 0 && watched.sources && !isSuccess(ended.phase);
      const now = hasOwnSources ? await round.uses.files.sources(work).catch(() => undefined) : undefined;
      const isOwn = (target: string) => round.uses.plan.paths.writersOf(target).includes(work as Task);
      if (now && watched.sources && now.changedSince(watched.sources).every(isOwn)) watched.sources = now;
      // It was stopped before it had looked at its sources, so an edit to them would go unseen.
      if (wasStopped(ended)) watched.sources ??= await round.uses.files.sources(work).catch(() => undefined);
      watched.ended = ended;
      // Its round may go on for ever, and an edit may have come while it started.
      if (work.continuous && isFailure(ended.phase) && !this.#isStopped) this.#review();
    });
  }

  /** Stops what an edit took out of the build file. */
  async #dropRemoved(): Promise<void> {
    const planned = new Set(this.#plan.order.map(idOf));
    for (const [id, { latest }] of this.#watched) {
      if (planned.has(id)) continue;
      this.#watched.delete(id);
      latest.round.abandon(latest.work, 'it left the build file');
      if (latest.work.kind === 'service') {
        await this.#holds.get(latest.work.name)?.release();
        this.#holds.delete(latest.work.name);
        this.#stoppedServices.delete(latest.work.name);
        await this.#removeRelease(latest.work.name);
      }
    }
  }

  async #removeRelease(name: string): Promise<void> {
    await this.#releases
      .get(name)?.()
      .catch((error) => this.#complain(messageOf(error)));
    this.#releases.delete(name);
  }

  #definitionOf(work: Work): string {
    const prerequisites = this.#plan.prerequisitesOf(work).map(idOf);
    const extra = work.kind === 'task' ? work.timeoutMs : work.form;
    return JSON.stringify([digestsOf(work, this.#plan.workspace), prerequisites, work.placement, extra]);
  }

  #follow(): void {
    const { order, tasks } = this.#plan;
    const sources = order.map((work) => work.sources);
    const skip = tasks.flatMap((task) => wholeOutputPaths(task).filter((path) => !this.#plan.paths.isSource(path)));
    const { files } = this.project;
    const interest = JSON.stringify([files, skip, order.map((work) => [work.directory, textsOf(work.sources)])]);
    if (interest === this.#watcher?.interest || this.#isStopped) return;
    void this.#watcher?.watcher.close();
    const handlers = {
      onChange: () => this.#review(),
      onTrouble: (message: string) => this.uses.emit({ ...this.status, message }),
    };

    const watcher = this.uses.watchFiles({ files, sources, skip: [...skip, this.uses.home] }, handlers);
    this.#watcher = { watcher, interest };
    // Edits made before the watcher was ready raised no event.
    void watcher.ready.then(handlers.onChange);
  }

  #complain(message: string): void {
    if (message !== this.#complaint) this.uses.emit({ ...this.status, message });
    this.#complaint = message;
  }
}

/** Such a task is tried again in the next round, or it would keep its dependents from running for good. */
function wasStopped(outcome: Outcome | undefined): boolean {
  return !!outcome && !isSuccess(outcome.phase) && !isFailure(outcome.phase) && !outcome.blockedBy;
}

function idOf({ kind, name }: Work): string {
  return `${kind} ${name}`;
}
