import type { FailedAttempt } from '../../../schema/reports';
import type { Task } from '../../analysis/resolved';
import { isInteractive } from '../plan/connection';
import type { Plan } from '../plan/plan';
import type { Execution } from './execution';
import type { Outcome } from './outcome';

/** Runs a task again after its commands have failed or timed out, as often as its `retries` allow. */
export async function withRetries(
  plan: Plan,
  task: Task,
  execution: Execution,
  attempt: () => Promise<Outcome>,
): Promise<Outcome> {
  // Somebody is watching those, and their input cannot be given twice.
  const isAttended = isInteractive(task, plan) || plan.isDebugged(task);
  const failed: FailedAttempt[] = [];
  for (let left = isAttended ? 0 : (task.definition.fields.retries?.value ?? 0); ; left--) {
    execution.mayRetry = left > 0;
    const startedAt = Date.now();
    const outcome = await attempt();
    const { phase, error, exitCode } = outcome;
    const hasFailed = (phase === 'failed' || phase === 'timed-out') && execution.state.phase === 'running';
    if (!hasFailed || !left || execution.isStopped)
      return failed.length && phase === 'succeeded' ? { ...outcome, flaky: true } : outcome;
    const { log = '' } = execution.state;
    const durationMs = Date.now() - startedAt;
    failed.push({ phase, error: execution.runs.masks.hide(error ?? phase), exitCode, log, durationMs });
    execution.beginAgain({ failedAttempts: [...failed] });
  }
}
