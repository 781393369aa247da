import type { Task, Work } from '../../analysis/resolved';
import type { StateFiles, TaskState } from '../../cache/task-states';
import type { Runs } from '../../runs/runs';
import type { Semaphore } from '../../system/semaphore';
import type { Plan } from '../plan/plan';

/** For a task that has never run here, so that the longer chain still comes first. */
const GUESSED_MS = 1000;

interface Uses {
  plan: Plan;
  semaphore: Semaphore;
  states: StateFiles<TaskState>;
  runs: Runs;
}

/** Gives a run's tasks their turns: first to those with the longest way to its end, by their last durations. */
export class Turns {
  #remaining: Map<Work, number> | undefined;

  constructor(readonly uses: Uses) {}

  /** Its deps are done, and it will ask for a turn unless the cache has its result. */
  expect(task: Task): void {
    this.uses.semaphore.expect(task, () => this.#remainingMs(task));
  }

  withdraw(task: Task): void {
    this.uses.semaphore.withdraw(task);
  }

  take(task: Task, signal: AbortSignal): Promise<() => void> {
    const turn = this.uses.semaphore.take(signal, () => this.#remainingMs(task));
    this.withdraw(task);
    return turn;
  }

  /** Worked out only when tasks compete. */
  #remainingMs(task: Task): number {
    if (!this.#remaining) {
      const { plan } = this.uses;
      const after = new Map<Work, number>();
      this.#remaining = new Map();
      for (const [fromEnd, work] of plan.order.toReversed().entries()) {
        const remaining = (after.get(work) ?? 0) + this.#lastDurationOf(work);
        // Of equals, the earlier in the plan comes first.
        this.#remaining.set(work, remaining + fromEnd / plan.order.length);
        for (const before of plan.prerequisitesOf(work)) after.set(before, Math.max(after.get(before) ?? 0, remaining));
      }
    }
    return this.#remaining.get(task) ?? 0;
  }

  #lastDurationOf(work: Work): number {
    if (work.kind === 'service' || work.isGroup || work.continuous) return 0;
    const attempt = this.uses.runs.attempts.of(work.name);
    const ran = attempt?.phase === 'succeeded' ? attempt.durationMs : undefined;
    return ran ?? this.uses.states.get(work.name)?.tookMs ?? GUESSED_MS;
  }
}
