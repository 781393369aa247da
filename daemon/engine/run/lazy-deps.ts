import { isFailure, isSuccess } from '../../../schema/reports';
import type { Task, Work } from '../../analysis/resolved';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { onAbort } from '../../system/async';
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

/** Carries out the tasks that a run has deferred, when something that runs needs their outputs. */
export class LazyDeps {
  readonly tickets: Ticket[] = [];
  readonly #failed = new Set<Task>();

  constructor(readonly uses: Uses) {}

  /** The deferred deps, however far, of some work and of the services that it starts. */
  missingFor(work: Work): Task[] {
    const { plan, results } = this.uses;
    if (!plan.hasLazyOutputs) return [];
    const reached = new Set(plan.prerequisitesOf(work));
    for (const each of reached) for (const next of plan.prerequisitesOf(each)) reached.add(next);
    return [...reached].filter((each): each is Task => each.kind === 'task' && !!results.get(each)?.isDeferred);
  }

  /** Each caller has a share of its own in an execution, which therefore lasts for as long as any of them waits. */
  async provide(deps: Task[], progress: Pick<Progress, 'signal'>): Promise<void> {
    await Promise.all(deps.map((dep) => this.#provide(dep, progress)));
  }

  async #provide(dep: Task, { signal }: Pick<Progress, 'signal'>): Promise<void> {
    const { results, fingerprinter, states, join, onEnd } = this.uses;
    const fingerprint = await fingerprinter.of(dep, { progress: { signal } });
    signal.throwIfAborted();
    const deferred = results.get(dep);
    if (this.#failed.has(dep)) throw new TaskEnd('canceled', `${dep.name} did not succeed`);
    if (!deferred?.isDeferred) return;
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
    if (isFailure(phase)) this.#failed.add(dep);
    if (isSuccess(phase) || isFailure(phase)) onEnd(dep, outcome);
    signal.throwIfAborted();
    if (!isSuccess(phase)) throw new TaskEnd('canceled', `${dep.name} did not succeed`);
  }
}
