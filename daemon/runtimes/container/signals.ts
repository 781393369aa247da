import { onAbort } from '../../system/async';

/**
 * Runs an action under a signal that aborts with any of `limits`, where a number is a time in milliseconds, and at the
 * action's end. Node 20's `AbortSignal.any` leaves a trace of every call on a long-lived signal, and lets the garbage
 * collector take an `AbortSignal.timeout` before it fires.
 */
export async function under<T>(
  limits: (AbortSignal | number)[],
  action: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const undo = limits.map((limit) => {
    if (typeof limit !== 'number') return onAbort(limit, () => controller.abort(limit.reason));
    const timer = setTimeout(() => controller.abort(new Error(`no answer within ${limit / 1000}s`)), limit);
    return () => clearTimeout(timer);
  });
  try {
    return await action(controller.signal);
  } finally {
    for (const step of undo) step();
    controller.abort();
  }
}
