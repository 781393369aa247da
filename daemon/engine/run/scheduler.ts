import { messageOf, UserError } from '../../../schema/errors';
import type { EndPhase, RunRecord } from '../../../schema/reports';
import { isFailure, isSuccess } from '../../../schema/reports';
import { dependentsIndex } from '../../analysis/graph';
import type { Definition } from '../../analysis/model';
import type { Service, Task, Work } from '../../analysis/resolved';
import type { SharedCaches } from '../../cache/shared';
import type { Store } from '../../cache/store';
import type { StateFiles, TaskState } from '../../cache/task-states';
import type { Run } from '../../runs/run';
import { abortable, ignore, onAbort } from '../../system/async';
import type { ReadyNeed } from '../places/opener';
import { isInteractive } from '../plan/connection';
import { type Goal, isShown, type Plan } from '../plan/plan';
import { passedValues } from '../plan/variables';
import type { CacheLookup } from '../results/cache-lookup';
import { deferredResultOf, isLazyIn, NOT_NEEDED } from '../results/deferral';
import type { Fingerprinter } from '../results/fingerprinter';
import type { PlanFiles } from '../results/plan-files';
import type { Fingerprint, TaskResults } from '../results/task-result';
import { resultOf } from '../results/task-result';
import type { Copies } from '../runtime/copies';
import { addressOfTarget } from '../runtime/target';
import { TaskEnd } from '../runtime/task-end';
import type { ServiceLeases } from '../services/service-leases';
import type { LiveSync } from '../sync/live-sync';
import { EmptySources } from './empty-sources';
import type { Execution, Member } from './execution';
import type { Executions, Ticket } from './executions';
import { LazyDeps } from './lazy-deps';
import type { Outcome } from './outcome';
import { outcomeOf } from './outcome';
import type { Occasion } from './task-runner';
import type { Turns } from './turns';

interface Uses {
  plan: Plan;
  run: Run;
  files: PlanFiles;
  fingerprinter: Fingerprinter;
  results: TaskResults;
  cache: CacheLookup;
  shared: SharedCaches;
  services: ServiceLeases;
  executions: Executions;
  turns: Turns;
  store: Store;
  states: StateFiles<TaskState>;
  runTask(task: Task, execution: Execution, occasion: Occasion): Promise<Outcome>;
  packageService(service: Service, goal: Goal & { kind: 'package' }, execution: Execution): Promise<Outcome>;
  /** Set for a round of a watch: the tasks that are not to run again, with their outcomes, which may still be to come. */
  carried?: Map<Work, Promise<Outcome>>;
  sync?: LiveSync;
}

/** Carries one plan out: each task as soon as all that it depends on has succeeded. */
export class Scheduler {
  readonly run: Run;
  readonly lazyDeps: LazyDeps;
  readonly outcomes = new Map<Work, Promise<Outcome>>();
  readonly #controllers = new Map<Work, AbortController>();
  readonly #tickets = new Map<Work, Ticket>();
  /** For the critical path. A service stands for the last task that it waited for. */
  readonly #ends = new Map<Work, { task: string; order: number }>();
  readonly #abandoned = new Map<Work, TaskEnd>();
  readonly #canceled = new AbortController();
  readonly #emptySources: EmptySources;
  /** Each ends the record of a deferred task, unless something has needed it. */
  readonly #deferrals: Promise<void>[] = [];
  /** The lazy deps of a task whose execution may be another run's. */
  readonly #provided = new Map<Task, Promise<void>>();
  #stopReason: TaskEnd | undefined;
  /** For all that depends on a failure, the first such failure. */
  readonly #blockers = new Map<Definition, string>();
  #dependentsOf: ReturnType<typeof dependentsIndex> | undefined;
  #hasFailed = false;
  #targetId: string | undefined;

  constructor(readonly uses: Uses) {
    this.run = uses.run;
    this.#emptySources = new EmptySources(uses.plan);
    this.lazyDeps = new LazyDeps({
      ...uses,
      join: (task, fingerprint) => this.#joinFor(task, fingerprint),
      onEnd: (task, outcome) => {
        this.#report(task.name, this.#learn(task, outcome));
        if (isFailure(outcome.phase)) this.#onFailure(task);
      },
    });
  }

  /** Never rejects. */
  async complete(): Promise<RunRecord> {
    const { plan, files, services, carried } = this.uses;
    if (!carried) files.scanAhead();
    for (const work of plan.order)
      this.outcomes.set(work, carried?.get(work)?.then((outcome) => this.#learn(work, outcome)) ?? this.#settle(work));
    const outcomes = await Promise.all(
      plan.order.flatMap((work) => (!carried?.has(work) && this.outcomes.get(work)) || []),
    );
    if (!carried) for (const text of this.#emptySources.warnings()) this.run.warn(text);
    const warn = (error: unknown) => this.run.warn(messageOf(error));
    await Promise.all(this.#deferrals);
    const finishes = [...this.#tickets.values(), ...this.lazyDeps.tickets].map((ticket) =>
      ticket.finish(this.#canceled.signal),
    );
    await Promise.all([...finishes, services.close()].map((step) => step.catch(warn)));

    this.run.end(this.#endPhase(outcomes.map(({ phase }) => phase)));
    return this.run.record;
  }

  cancel(): void {
    this.#stopAll('');
    this.#canceled.abort(this.#stopReason);
  }

  /** Stops one task and lets the rest go on. */
  abandon(work: Work, why: string): void {
    const reason = new TaskEnd('canceled', why);
    this.#abandoned.set(work, reason);
    this.#controllerOf(work).abort(reason);
    this.#tickets.get(work)?.leave(reason);
    // It would otherwise seem to wait until its deps have ended.
    if (work.kind === 'task' && !this.#tickets.has(work) && this.run.task(work.name))
      this.#report(work.name, outcomeOf(reason));
  }

  /** At a user's request. Resolves when the task's commands have ended. */
  async stopTask(name: string): Promise<void> {
    const task = this.uses.plan.tasks.find((each) => each.name === name);
    if (!task) throw new UserError(`${name} is part of a service's start. Stop that service instead.`);
    const stopping = this.lazyDeps.stop(task, new TaskEnd('canceled', 'it was stopped'));
    if (stopping) await stopping;
    this.abandon(task, 'it was stopped');
    await this.#tickets.get(task)?.outcome;
  }

  /** Ends a continuous task's commands and begins again, with the run none the wiser. Returns whether it was running. */
  restartTask(name: string): boolean {
    const task = this.uses.plan.tasks.find((each) => each.name === name && each.continuous);
    return (task && this.#tickets.get(task)?.restart()) ?? false;
  }

  /** Its signal is the service's, so it goes on if this run is canceled and another still waits for the service. */
  async runInit(task: Task, initOf: ReadyNeed, signal: AbortSignal): Promise<void> {
    // It may be one of the run's own tasks as well, and then it needs a line of its own in the record.
    const name = this.run.task(task.name) ? `${task.name} (init of ${initOf.service.name})` : task.name;
    const ticket = this.#join(`init ${this.run.id} ${name}`, name, (execution) =>
      this.uses.runTask(task, execution, { initOf }),
    );
    const outcome = await ticket.outcome.finally(onAbort(signal, () => ticket.leave(signal.reason)));
    this.uses.files.forgetRecent();
    this.#report(name, outcome);
    if (!isSuccess(outcome.phase)) throw new TaskEnd('failed', `its init task ${task.name} failed: ${outcome.error}`);
  }

  async #settle(work: Work): Promise<Outcome> {
    const { plan, services } = this.uses;
    let outcome: Outcome;
    try {
      // After the loop that starts all tasks, so that failing here can stop every one of them.
      await null;
      if (work.kind === 'task') plan.refuseBroken(work);
      const ranSomething = await this.#awaitPrerequisites(work);
      this.#noteReady(work);
      outcome = work.kind === 'task' ? await this.#runTask(work, ranSomething) : await this.#prepareService(work);
    } catch (error) {
      outcome = outcomeOf(error);
    }
    if (outcome.phase === 'canceled') outcome = { ...outcome, blockedBy: this.#blockers.get(work.definition) };
    if (work.kind === 'task') this.uses.turns.withdraw(work);
    if (outcome.result?.isDeferred) this.#deferrals.push(this.#endUnlessNeeded(work, outcome));
    else if (isShown(work) || (work.kind === 'task' && isFailure(outcome.phase))) this.#report(work.name, outcome);
    else if (work.kind === 'service' && plan.goal.kind === 'package' && plan.targets.includes(work))
      this.#report(`package ${work.name}`, outcome);
    else if (isFailure(outcome.phase)) this.run.failService(work.name, outcome.error);
    if (isShown(work) && !outcome.result?.isDeferred) this.#ends.set(work, { task: work.name, order: this.#ends.size });
    this.#learn(work, outcome);
    if (isFailure(outcome.phase)) this.#onFailure(work);
    services.onTaskEnd(work);
    return outcome;
  }

  /** Returns whether any of them did more than use the cache. */
  async #awaitPrerequisites(work: Work): Promise<boolean> {
    let ranSomething = false;
    for (const prerequisite of this.uses.plan.prerequisitesOf(work)) {
      const pending = this.outcomes.get(prerequisite);
      // A carried task belongs to another round, and may outlive this one.
      const outcome = await (pending && this.uses.carried
        ? abortable(pending, this.#controllerOf(work).signal)
        : pending);
      if (!outcome || !isSuccess(outcome.phase))
        throw this.#stopReason ?? new TaskEnd('canceled', `${prerequisite.name} did not succeed`);
      ranSomething ||= prerequisite.kind === 'task' && outcome.phase === 'succeeded';
    }
    const reason = this.#reasonToStop(work);
    if (reason) throw reason;
    return ranSomething;
  }

  #noteReady(work: Work): void {
    const ends = this.uses.plan.prerequisitesOf(work).flatMap((each) => this.#ends.get(each) ?? []);
    const [last] = ends.sort((a, b) => b.order - a.order);
    if (isShown(work)) {
      this.run.updateTask(work.name, { waitedFor: last?.task });
      this.run.beginSpan(work.name, { kind: 'checking' });
    } else if (last) this.#ends.set(work, last);
  }

  async #runTask(task: Task, ranSomething: boolean): Promise<Outcome> {
    const { plan, files, fingerprinter, store } = this.uses;
    const startedAt = performance.now();
    if (!task.isGroup) this.uses.turns.expect(task);
    const sources = await files.scannedAhead(task);
    const fingerprint = await fingerprinter.of(task, { sources, progress: this.#controllerOf(task) });
    this.#emptySources.note(task, fingerprint.sources);
    if (task.isGroup) {
      const phase = ranSomething || (!task.definition.deps.length && isShown(task)) ? 'succeeded' : 'cached';
      return { phase, result: resultOf(fingerprint, await files.outputs(task)) };
    }
    const mayWait = isLazyIn(plan, task) && !plan.isAskedFor(task);
    const deferred = mayWait && (await deferredResultOf(this.uses, task, fingerprint));
    if (deferred) {
      store.markUsed(deferred.key);
      return { phase: 'cached', reason: NOT_NEEDED, result: deferred };
    }
    const outcome = await this.#await(task, this.#joinFor(task, fingerprint));
    await this.#provided.get(task);
    if (outcome.phase === 'cached')
      this.run.updateTask(task.name, { durationMs: Math.round(performance.now() - startedAt) });
    else files.forgetRecent();
    return outcome;
  }

  #joinFor(task: Task, fingerprint: Fingerprint): Ticket {
    const id = this.#executionIdOf(task, fingerprint);
    const onTrouble = (text?: string) => text && this.run.addNote(task.name, `it fell out of sync: ${text}`);
    const onCopies = (copies: Copies) => this.uses.sync?.follow(task, copies, onTrouble);
    const onLazyDeps = () => {
      const missing = this.lazyDeps.missingFor(task);
      this.#provided.set(task, this.lazyDeps.provide(missing, this.#controllerOf(task)).catch(ignore));
    };
    const perform = (execution: Execution) => this.uses.runTask(task, execution, { fingerprint });
    return this.#join(id, task.name, perform, { onCopies, onLazyDeps });
  }

  /** A record ends only once, so that of a deferred task stays open until all that might need it have ended. */
  async #endUnlessNeeded({ name, definition }: Work, { phase, reason }: Outcome): Promise<void> {
    const { plan, carried } = this.uses;
    const endedAt = Date.now();
    this.run.beginSpan(name, { kind: 'waiting', detail: 'until it is needed' });
    this.#dependentsOf ??= dependentsIndex(plan.order.map((each) => each.definition));
    const dependents = [...this.#dependentsOf(definition)].map((each) => plan.work(each));
    await Promise.all(dependents.map((each) => !carried?.has(each) && this.outcomes.get(each)));
    const hasBegun = this.run.task(name)?.phase !== 'pending';
    this.run.updateTask(name, hasBegun ? { phase: 'aborted' } : { phase, reason, endedAt, spans: [] });
  }

  /** Equal for two runs exactly when one execution can serve both. */
  #executionIdOf(task: Task, fingerprint: Fingerprint): string {
    const { plan, cache } = this.uses;
    const { timeout, pull } = plan.request;
    if (plan.isDebugged(task)) return `debug ${this.run.id}`;
    const usesEngine = task.image || task.build || task.definition.needs.length;
    if (usesEngine) this.#targetId ??= JSON.stringify([plan.target.environment, addressOfTarget(plan.target), pull]);
    const mustRun = cache.mustRunReason(task, fingerprint) !== undefined;
    // Each run fetches its own secrets, which may be another account's, and has its own keyboard.
    const owner = (task.secrets.length || isInteractive(task, plan)) && this.run.id;
    const passed = passedValues(task, plan.request.caller);
    return [task.name, fingerprint.key, usesEngine && this.#targetId, timeout, mustRun, owner, passed].join('\0');
  }

  async #prepareService(service: Service): Promise<Outcome> {
    const { plan, fingerprinter, services, packageService } = this.uses;
    const { goal } = plan;
    await fingerprinter.scanService(service);
    if (!services.isWanted(service)) return { phase: 'succeeded' };
    await this.lazyDeps.provide(this.lazyDeps.missingFor(service), this.#controllerOf(service));
    if (goal.kind === 'package') {
      const name = `package ${service.name}`;
      return this.#await(
        service,
        this.#join(`${this.run.id} ${name}`, name, (execution) => packageService(service, goal, execution)),
      );
    }
    await services.start(service, this.#controllerOf(service).signal);
    return { phase: 'succeeded' };
  }

  #join(
    id: string,
    name: string,
    perform: (execution: Execution) => Promise<Outcome>,
    listeners?: Pick<Member, 'onCopies' | 'onLazyDeps'>,
  ): Ticket {
    const { plan, run, files, shared, executions } = this.uses;
    const { keepFailed } = plan.request;
    return executions.join(
      id,
      { run, name, shared, keepFailed, onStart: () => files.forgetAhead(), ...listeners },
      perform,
    );
  }

  #await(work: Work, ticket: Ticket): Promise<Outcome> {
    this.#tickets.set(work, ticket);
    const reason = this.#reasonToStop(work);
    if (reason) ticket.leave(reason);
    return ticket.outcome;
  }

  #reasonToStop(work: Work): TaskEnd | undefined {
    return this.#stopReason ?? this.#abandoned.get(work);
  }

  #learn(work: Work, outcome: Outcome): Outcome {
    if (work.kind === 'task' && outcome.result) this.uses.results.set(work, outcome.result);
    if (!isFailure(outcome.phase)) return outcome;
    this.#dependentsOf ??= dependentsIndex(this.uses.plan.order.map(({ definition }) => definition));
    for (const dependent of this.#dependentsOf(work.definition))
      if (!this.#blockers.has(dependent)) this.#blockers.set(dependent, work.name);
    return outcome;
  }

  #report(name: string, { result: _, ...record }: Outcome): void {
    this.run.updateTask(name, record);
  }

  #onFailure(work: Work): void {
    this.#hasFailed = true;
    if (!this.uses.plan.request.keepGoing && !this.uses.carried) this.#stopAll(`${work.name} failed`);
  }

  #stopAll(why: string): void {
    this.#stopReason ??= new TaskEnd('canceled', why);
    for (const controller of this.#controllers.values()) controller.abort(this.#stopReason);
    for (const ticket of this.#tickets.values()) ticket.leave(this.#stopReason);
  }

  #controllerOf(work: Work): AbortController {
    let controller = this.#controllers.get(work);
    if (!controller) {
      controller = new AbortController();
      if (this.#stopReason) controller.abort(this.#stopReason);
      this.#controllers.set(work, controller);
    }
    return controller;
  }

  #endPhase(phases: EndPhase[]): EndPhase {
    if (this.#hasFailed) return 'failed';
    if (phases.every(isSuccess)) return 'succeeded';
    return phases.includes('aborted') ? 'aborted' : 'canceled';
  }
}
