import { messageOf } from '../../../schema/errors';
import type { EndPhase, TaskRecord } from '../../../schema/reports';
import { deferred, onAbort } from '../../system/async';
import type { TaskResult } from '../results/fingerprinter';
import { type Progress, TaskEnd } from '../runtime/runtime';

export interface Outcome extends Pick<TaskRecord, 'error' | 'exitCode' | 'reason' | 'notes' | 'keptUntil'> {
  phase: EndPhase;
  /** For its dependents; set on success. */
  facts?: TaskResult;
}

export interface Member {
  update(patch: Partial<TaskRecord>): void;
  signal: AbortSignal;
}

/** One go at a task, which several runs may be waiting for. */
export class Execution implements Progress {
  readonly members = new Set<Member>();
  readonly state: Partial<TaskRecord> = {};
  readonly #controller = new AbortController();
  readonly signal = this.#controller.signal;
  /** Set while there is something that a forced stop can cut short. */
  forceStop: (() => void) | undefined;

  update(patch: Partial<TaskRecord>): void {
    Object.assign(this.state, patch);
    for (const member of this.members) member.update(patch);
  }

  readonly activity = (activity: string): void => {
    if (activity !== this.state.activity) this.update({ activity });
  };

  stop(reason: TaskEnd): void {
    this.#controller.abort(reason);
  }

  /** How it ends if it is stopped now. */
  interruption(reason: unknown): Outcome {
    const outcome = outcomeOf(reason);
    return outcome.phase === 'canceled' && this.state.phase === 'running' ? { ...outcome, phase: 'aborted' } : outcome;
  }
}

export function outcomeOf(error: unknown): Outcome {
  if (!(error instanceof TaskEnd)) return { phase: 'failed', error: messageOf(error) };
  return { phase: error.phase, error: error.message || undefined, exitCode: error.exitCode };
}

/** Runs that need the same thing share one execution, which stops when the last of them leaves. */
export class Executions {
  readonly #byId = new Map<string, { execution: Execution; outcome: Promise<Outcome> }>();
  readonly #stopping = new Set<Execution>();

  async join(id: string, member: Member, perform: (execution: Execution) => Promise<Outcome>): Promise<Outcome> {
    let shared = this.#byId.get(id);
    if (shared && !shared.execution.signal.aborted) {
      shared.execution.members.add(member);
      member.update(shared.execution.state);
    } else {
      const execution = new Execution();
      execution.members.add(member);
      const outcome = perform(execution)
        .catch((error) => execution.interruption(execution.signal.aborted ? execution.signal.reason : error))
        .finally(() => {
          this.#stopping.delete(execution);
          if (this.#byId.get(id)?.execution === execution) this.#byId.delete(id);
        });
      shared = { execution, outcome };
      this.#byId.set(id, shared);
    }

    const { execution, outcome } = shared;
    const left = deferred<Outcome>();
    const stopListening = onAbort(member.signal, () => {
      if (execution.members.size > 1) {
        execution.members.delete(member);
        left.resolve(execution.interruption(member.signal.reason));
      } else {
        this.#stopping.add(execution);
        execution.stop(member.signal.reason);
      }
    });
    return Promise.race([outcome, left.promise]).finally(stopListening);
  }

  /** Kills what has been asked to stop. */
  forceStop(): void {
    for (const execution of this.#stopping) execution.forceStop?.();
  }
}
