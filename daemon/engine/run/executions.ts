import type { Runs } from '../../runs/runs';
import { deferred, onAbort } from '../../system/async';
import type { TaskEnd } from '../runtime/task-end';
import type { Member } from './execution';
import { Execution } from './execution';
import type { Outcome } from './outcome';

/** One run's share in an execution. */
export interface Ticket {
  outcome: Promise<Outcome>;
  /** Stops waiting. If no other run waits, the execution stops. It does nothing once the outcome is known. */
  leave(reason: TaskEnd): void;
  /** Performs it again, if it is running. Returns whether it is, or is about to. */
  restart(): boolean;
  /** Waits for the result to be stored and uploaded. On abort it leaves, and the last to leave ends the upload. */
  finish(signal: AbortSignal): Promise<void>;
}

/** Runs that need the same thing share one execution, which stops when the last of them leaves. */
export class Executions {
  readonly #byId = new Map<string, { execution: Execution; outcome: Promise<Outcome> }>();
  readonly #stopping = new Set<Execution>();

  constructor(readonly runs: Runs) {}

  /** `perform` must not reject. */
  join(id: string, member: Member, perform: (execution: Execution) => Promise<Outcome>): Ticket {
    let shared = this.#byId.get(id);
    if (shared && !shared.execution.isStopped) shared.execution.add(member);
    else shared = this.#start(id, member, perform);

    const { execution } = shared;
    const left = deferred<Outcome>();
    let hasOutcome = false;
    const leave = (reason: TaskEnd) => {
      if (!execution.members.has(member)) return;
      if (execution.members.size > 1) {
        execution.members.delete(member);
        left.resolve(execution.interruption(reason));
      } else {
        if (!hasOutcome) this.#stopping.add(execution);
        execution.stop(reason);
      }
    };
    return {
      outcome: Promise.race([shared.outcome, left.promise]).finally(() => {
        hasOutcome = true;
      }),
      leave: (reason) => hasOutcome || leave(reason),
      restart() {
        if (hasOutcome || execution.isStopped) return false;
        if (execution.state.phase === 'running') execution.restart();
        return true;
      },
      async finish(signal) {
        if (!execution.store || !execution.members.has(member)) return;
        const stopListening = onAbort(signal, () => leave(signal.reason));
        await Promise.race([execution.finish(), left.promise]).finally(stopListening);
      },
    };
  }

  /** Kills what has been asked to stop. */
  forceStop(): void {
    for (const execution of this.#stopping) execution.forceStop?.();
  }

  #start(id: string, member: Member, perform: (execution: Execution) => Promise<Outcome>) {
    const execution = new Execution(this.runs);
    execution.add(member);
    const repeat = (): Promise<Outcome> => perform(execution).then((ended) => (execution.renew() ? repeat() : ended));
    const outcome = repeat().finally(() => {
      this.#stopping.delete(execution);
      if (this.#byId.get(id)?.execution === execution) this.#byId.delete(id);
    });
    this.#byId.set(id, { execution, outcome });
    return { execution, outcome };
  }
}
