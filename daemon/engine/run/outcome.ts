import { messageOf } from '../../../schema/errors';
import type { EndPhase, TaskRecord } from '../../../schema/reports';
import type { TaskResult } from '../results/task-result';
import { isTaskEnd } from '../runtime/task-end';

export interface Outcome
  extends Pick<
    TaskRecord,
    'error' | 'blockedBy' | 'exitCode' | 'reason' | 'keptUntil' | 'cachedLog' | 'savedMs' | 'tests' | 'flaky'
  > {
  phase: EndPhase;
  /** For its dependents; set on success. */
  result?: TaskResult;
}

export function outcomeOf(error: unknown): Outcome {
  if (!isTaskEnd(error)) return { phase: 'failed', error: messageOf(error) };
  return { phase: error.phase, error: error.message || undefined, exitCode: error.exitCode };
}
