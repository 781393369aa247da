import { durationMs, formatDuration, LONGEST_TIMER_MS } from '../../../schema/units';
import type { Plan } from '../plan/plan';
import { TaskEnd } from '../runtime/task-end';

/** Calls `stop` after a task's own timeout, or else the request's. Returns a function that calls it off. */
export function startTimeout({ request }: Plan, ownMs: number | undefined, stop: (end: TaskEnd) => void): () => void {
  const ms = ownMs ?? (request.timeout ? durationMs(request.timeout) : undefined);
  if (!ms) return () => {};
  const timeUp = () => stop(new TaskEnd('timed-out', `it timed out after ${formatDuration(ms)}`));
  const timer = setTimeout(timeUp, Math.min(ms, LONGEST_TIMER_MS));
  return () => clearTimeout(timer);
}
