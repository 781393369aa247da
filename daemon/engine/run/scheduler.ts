import { type EndPhase, hasEnded, isFailure, isSuccess, type RunRecord } from '../../../schema/reports';
import type { Service, Task, Work } from '../../analysis/resolved';
import { SharedCaches } from '../../cache/shared';
import type { Run } from '../../runs/run';
import { abortable } from '../../system/async';
import type { Snapshot } from '../../workspace/scan/snapshot';
import type { Parts } from '../parts';
import type { Plan } from '../plan/plan';
import { CacheLookup, factsOf } from '../results/cache-lookup';
import { CacheWriter } from '../results/cache-writer';
import { Fingerprinter } from '../results/fingerprinter';
import { type ContainerRuntime, type Progress, type ReachedService, TaskEnd } from '../runtime/runtime';
import { SecretFetcher } from '../secrets/fetcher';
import { type Holds, ServiceLeases } from '../services/service-leases';
import { type Outcome, outcomeOf } from './executions';
import { packageService, packageTaskName } from './packaging';
import { Semaphore } from './semaphore';
import { type AttemptOptions, TaskRunner } from './task-runner';

/** What a round of a watch takes over from the rounds before it. */
export interface WatchContext {
  id: string;
  slots: Semaphore;
  /** Tasks that are not to run again, with their outcomes, which may still be to come. */
  carried: Map<Work, Promise<Outcome>>;
  /** How to remove each release that it has deployed, by service name. */
  releases: Map<string, () => Promise<void>>;
  onLook(work: Work, sources: Snapshot): void;
}

/** Carries one plan out: each task as soon as all that it depends on has succeeded. */
export class Scheduler {
  readonly run: Run;
  readonly watch: WatchContext | undefined;
  readonly inspector: Fingerprinter;
  readonly secrets: SecretFetcher;
  readonly reuse: CacheLookup;
  readonly recorder: CacheWriter;
  readonly services: ServiceLeases;
  readonly slots: Semaphore;
  readonly outcomes = new Map<Work, Promise<Outcome>>();
  readonly #shared: SharedCaches;
  readonly #controllers = new Map<Work, AbortController>();
  readonly #pulled = new Set<string>();
  readonly #fetching = new AbortController();
  #stopReason: TaskEnd | undefined;
  #hasFailed = false;
  #hasExecuted = false;

  constructor(
    readonly parts: Parts,
    readonly plan: Plan,
    /** With `holds`, the services that it starts stay until the owner of that map lets them go. */
    { watch, holds }: { watch?: WatchContext; holds?: Holds } = {},
  ) {
    this.watch = watch;
    const { request } = plan;
    this.run = parts.runs.begin({
      title: titleOf(plan),
      targets: plan.targets.map(({ name }) => name),
      environment: plan.target.environment.name,
      watch: watch?.id,
      warnings: plan.describe(plan.problems.filter(({ severity }) => severity === 'warning')),
      tasks: plan.tasks.filter((task) => !watch?.carried.has(task)).map(({ name }) => name),
    });
    this.secrets = new SecretFetcher(parts, plan, this.#fetching.signal);
    this.inspector = new Fingerprinter(parts, plan, watch?.onLook, this.secrets);
    this.#shared = new SharedCaches(parts.store, plan.model, request.caller, {
      readOnly: request.cacheReadOnly,
      warn: (text) => this.run.warn(text),
    });
    this.reuse = new CacheLookup(this.inspector, this.#shared);
    this.recorder = new CacheWriter(this.inspector, this.#shared, (task, note) => this.run.addNote(task.name, note));
    this.services = new ServiceLeases(this, holds);
    this.slots = watch?.slots ?? new Semaphore(request.concurrency);
  }

  /** Never rejects. `beforeEnd` runs when all is done and before clients are told so. */
  async complete(beforeEnd: () => Promise<void>): Promise<RunRecord> {
    if (!this.watch) this.inspector.lookAhead(this.plan.tasks);
    for (const work of this.plan.order) {
      const carried = this.watch?.carried.get(work);
      this.outcomes.set(work, carried ? carried.then((outcome) => this.#learn(work, outcome)) : this.#settle(work));
    }
    const own = this.plan.order.filter((work) => !this.watch?.carried.has(work));
    const outcomes = await Promise.all(own.map((work) => this.outcomes.get(work)));
    for (const step of [
      () => this.recorder.close(),
      () => this.services.close(),
      () => this.#shared.close(),
      beforeEnd,
    ]) {
      await step().catch((error) => this.run.warn(outcomeOf(error).error ?? ''));
    }
    this.run.end(this.#endPhase(outcomes.map((outcome) => outcome?.phase)));
    return this.run.record;
  }

  cancel(why = ''): void {
    this.#stopReason ??= new TaskEnd('canceled', why);
    for (const controller of this.#controllers.values()) controller.abort(this.#stopReason);
    this.#shared.abandon();
    this.#fetching.abort(this.#stopReason);
  }

  /** Stops one task and lets the rest go on. */
  abandon(work: Work, why: string): void {
    this.#controllerOf(work).abort(new TaskEnd('canceled', why));
  }

  /** With `--pull`, each image is pulled once a round. */
  identifyImage(runtime: ContainerRuntime, name: string, progress: Progress): Promise<string | undefined> {
    const pull = !!this.plan.request.pull && !this.#pulled.has(name);
    this.#pulled.add(name);
    return runtime.identifyImage(name, { pull }, progress);
  }

  async runInit(task: Task, initOf: ReachedService, signal: AbortSignal): Promise<Outcome> {
    // It may be one of the run's own tasks as well, and then it needs a line of its own in the record.
    const name = this.run.task(task.name) ? `${task.name} (init of ${initOf.service.name})` : task.name;
    const outcome = await this.#execute(task, `init ${this.run.id} ${name}`, { name, signal }, { initOf });
    this.#report(name, outcome);
    return outcome;
  }

  async #settle(work: Work): Promise<Outcome> {
    let outcome: Outcome;
    try {
      const errors = work.kind === 'task' ? work.problems.filter(({ severity }) => severity === 'error') : [];
      // After the loop that starts all tasks, so that failing here can stop every one of them.
      await null;
      if (errors.length) throw new TaskEnd('failed', this.plan.describe(errors).join('\n'));
      const ranSomething = await this.#awaitPrerequisites(work);
      outcome = work.kind === 'task' ? await this.#runTask(work, ranSomething) : await this.#prepareService(work);
    } catch (error) {
      outcome = outcomeOf(error);
    }
    if (work.kind === 'task') this.#report(work.name, outcome);
    else if (this.plan.request.package && this.plan.targets.includes(work))
      this.#report(packageTaskName(work), outcome);
    else if (isFailure(outcome.phase))
      this.run.updateService({ name: work.name, phase: 'failed', error: outcome.error });
    if (isFailure(outcome.phase)) this.#onFailure(work);
    this.services.onTaskEnd(work);
    return this.#learn(work, outcome);
  }

  /** Returns whether any of them did more than use the cache. */
  async #awaitPrerequisites(work: Work): Promise<boolean> {
    let ranSomething = false;
    for (const prerequisite of this.plan.prerequisitesOf(work)) {
      const pending = this.outcomes.get(prerequisite);
      // A carried task belongs to another round, and may outlive this one.
      const outcome = await (pending && this.watch ? abortable(pending, this.#controllerOf(work).signal) : pending);
      if (!outcome || !isSuccess(outcome.phase))
        throw this.#stopReason ?? new TaskEnd('canceled', `${prerequisite.name} did not succeed`);
      ranSomething ||= prerequisite.kind === 'task' && outcome.phase === 'succeeded';
    }
    if (this.#stopReason) throw this.#stopReason;
    return ranSomething;
  }

  async #runTask(task: Task, ranSomething: boolean): Promise<Outcome> {
    const startedAt = performance.now();
    const sources = this.#hasExecuted ? undefined : await this.inspector.sourcesSeenAhead(task);
    const look = await this.inspector.look(task, { sources });
    const seen = { sources: look.sources, at: Date.now() };
    if (task.isGroup) {
      const phase = ranSomething || !task.definition.deps.length ? 'succeeded' : 'cached';
      return { phase, facts: factsOf(look, await this.inspector.outputs(task)) };
    }

    const isPulled = this.plan.request.pull && (task.image || task.definition.needs.length);
    const activity = (text: string) => this.run.updateTask(task.name, { activity: text });
    // Signals are slow to make, and a task that is up to date needs none.
    const signalOf = () => this.#controllerOf(task).signal;
    const progress = {
      activity,
      get signal() {
        return signalOf();
      },
    };
    const reused = isPulled ? '' : await this.reuse.attempt(task, look, progress, { isLocked: false });
    if (typeof reused !== 'string') {
      this.run.updateTask(task.name, { durationMs: Math.round(performance.now() - startedAt) });
      return reused;
    }
    const { signal } = progress;
    signal.throwIfAborted();
    const { environment, caller } = this.plan.target;
    const place =
      task.image || task.build || task.definition.needs.length
        ? JSON.stringify([environment, caller.env.DOCKER_HOST])
        : 'host';
    const { timeout, force } = this.plan.request;
    return this.#execute(
      task,
      [task.name, look.key, place, timeout, force, task.secrets.length && this.run.id].join('\0'),
      { name: task.name, signal },
      { seen },
    );
  }

  #execute(
    task: Task,
    id: string,
    { name, signal }: { name: string; signal: AbortSignal },
    options: AttemptOptions,
  ): Promise<Outcome> {
    this.#hasExecuted = true;
    const member = { signal, update: this.run.updateTask.bind(this.run, name) };
    return this.parts.executions.join(id, member, (execution) => new TaskRunner(this, task, execution, options).run());
  }

  /** Only a service that was asked for starts here; others start when a task that has to run needs them. */
  async #prepareService(service: Service): Promise<Outcome> {
    await this.inspector.lookAtService(service);
    if (!this.plan.targets.includes(service)) return { phase: 'succeeded' };
    const { signal } = this.#controllerOf(service);
    const options = this.plan.request.package;
    if (options) return packageService(this, service, options, signal);
    const lease = await this.services.lease(service);
    await abortable(lease.ready, signal).finally(() => lease.release());
    await this.services.renew(service, signal);
    return { phase: 'succeeded' };
  }

  #learn(work: Work, outcome: Outcome): Outcome {
    if (work.kind === 'task' && outcome.facts) this.inspector.facts.set(work, outcome.facts);
    return outcome;
  }

  #report(name: string, { facts: _, notes = [], ...result }: Outcome): void {
    for (const note of notes) this.run.addNote(name, note);
    this.run.updateTask(name, result);
  }

  #onFailure(work: Work): void {
    this.#hasFailed = true;
    if (this.plan.request.keepGoing || this.watch) return;
    this.#stopReason ??= new TaskEnd('canceled', `${work.name} failed`);
    for (const controller of this.#controllers.values()) controller.abort(this.#stopReason);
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

  #endPhase(phases: (EndPhase | undefined)[]): EndPhase {
    if (this.#hasFailed) return 'failed';
    if (phases.every((phase) => phase && hasEnded(phase) && isSuccess(phase))) return 'succeeded';
    return phases.includes('aborted') ? 'aborted' : 'canceled';
  }
}

function titleOf({ request }: Plan): string {
  const filters = [
    ...(request.filter ?? []).map((label) => `-f ${label}`),
    ...(request.exclude ?? []).map((label) => `-e ${label}`),
  ];
  const selection = (request.names?.length ? request.names : filters).join(' ');
  if (request.package) return `package ${selection}`.trim();
  return request.up ? `up ${selection}`.trim() : selection || '--all';
}
