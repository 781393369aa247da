import { isFailure, isSuccess } from '../../../schema/reports';
import { closureOf } from '../../analysis/graph';
import type { Task, Work } from '../../analysis/resolved';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { abortable, ignore, onAbort } from '../../system/async';
import type { Plan } from '../plan/plan';
import type { Fingerprinter } from '../results/fingerprinter';
import type { Fingerprint, TaskResults } from '../results/task-result';
import type { Progress } from '../runtime/progress';
import { TaskEnd } from '../runtime/task-end';
import type { Ticket } from './executions';
import type { Outcome } from './outcome';

interface Uses {
  plan: Plan;
  results: TaskResults;
  fingerprinter: Fingerprinter;
  states: StateFiles<TaskState>;
  join(task: Task, fingerprint: Fingerprint): Ticket;
  onEnd(task: Task, outcome: Outcome): void;
}

interface Provision {
  controller: AbortController;
  ended: Promise<void>;
  waiting: number;
}

/** Carries out the tasks that a run has deferred, when something that runs needs their outputs. */
export class LazyDeps {
  readonly tickets: Ticket[] = [];
  readonly #provisions = new Map<Task, Provision>();
  /** They have failed, or the user has stopped them. */
  readonly #givenUp = new Set<Task>();

  constructor(readonly uses: Uses) {}

  /** The deferred deps, however far, of some work and of the services that it starts. */
  missingFor(work: Work): Task[] {
    const { plan, results } = this.uses;
    if (!plan.hasLazyOutputs) return [];
    const reached = closureOf(plan.prerequisitesOf(work), (each) => plan.prerequisitesOf(each));
    return [...reached].filter((each): each is Task => each.kind === 'task' && !!results.get(each)?.isDeferred);
  }

  /** A dep goes on for as long as any caller waits for it. */
  async provide(deps: Task[], { signal }: Pick<Progress, 'signal'>): Promise<void> {
    await Promise.all(deps.map((dep) => this.#await(dep, signal)));
  }

  /** At a user's request. Undefined unless it is being carried out. */
  stop(dep: Task, reason: TaskEnd): Promise<void> | undefined {
    this.#givenUp.add(dep);
    const provision = this.#provisions.get(dep);
    provision?.controller.abort(reason);
    return provision?.ended.catch(ignore);
  }

  async #await(dep: Task, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const provision = this.#provisions.get(dep) ?? this.#begin(dep);
    provision.waiting++;
    try {
      await abortable(provision.ended, signal);
    } finally {
      if (!--provision.waiting) {
        this.#provisions.delete(dep);
        provision.controller.abort(signal.reason);
        await provision.ended.catch(ignore);
      }
    }
  }

  #begin(dep: Task): Provision {
    const controller = new AbortController();
    const provision = { controller, waiting: 0, ended: this.#carryOut(dep, controller.signal) };
    this.#provisions.set(dep, provision);
    return provision;
  }

  async #carryOut(dep: Task, signal: AbortSignal): Promise<void> {
    const { results, fingerprinter, states, join, onEnd } = this.uses;
    const fingerprint = await fingerprinter.of(dep, { progress: { signal } });
    signal.throwIfAborted();
    const deferred = results.get(dep);
    if (!deferred?.isDeferred) return;
    if (this.#givenUp.has(dep)) throw new TaskEnd('canceled', `${dep.name} did not succeed`);
    const ticket = join(dep, fingerprint);
    this.tickets.push(ticket);
    const outcome = await ticket.outcome.finally(onAbort(signal, () => ticket.leave(signal.reason)));
    const { phase, result } = outcome;
    if (result && !dep.definition.imported?.install && result.outputs.digest !== deferred.outputs.digest) {
      result.wasMisjudged = true;
      // What others have added counts from now on.
      const state = states.get(dep.name);
      if (phase === 'cached' && state?.key === result.key)
        states.setOrRemember(dep.name, { ...state, outputsDigest: result.outputs.digest });
    }
    if (isFailure(phase)) this.#givenUp.add(dep);
    // One that nobody waits for any more may be needed again.
    if (isSuccess(phase) || this.#givenUp.has(dep)) onEnd(dep, outcome);
    if (!isSuccess(phase)) throw new TaskEnd('canceled', `${dep.name} did not succeed`);
  }
}
