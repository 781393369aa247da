export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
}

export function deferred<T = void>(): Deferred<T> {
  let resolve!: (value: T) => void;
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** Calls `listener` on abort, at once if that has happened. Returns a function that stops listening. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  if (signal.aborted) listener();
  else signal.addEventListener('abort', listener, { once: true });
  return () => signal.removeEventListener('abort', listener);
}

/** Stops waiting on abort, with the signal's reason. The work itself goes on. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(stopListening);
  });
}

/** Rejects with the signal's own reason. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  let timer: NodeJS.Timeout;
  const elapsed = new Promise<void>((resolve) => {
    timer = setTimeout(resolve, ms);
  });
  return signal ? abortable(elapsed, signal).finally(() => clearTimeout(timer)) : elapsed;
}

/** The result of `work`, or undefined if it takes longer. */
export function orTimeout<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timeout = setTimeout(() => resolve(undefined), ms);
    work.then(resolve, reject).finally(() => clearTimeout(timeout));
  });
}

/**
 * Runs an action under a signal that aborts with any of `limits`, where a number is a time in milliseconds, and at the
 * action's end. Node 20's `AbortSignal.any` leaves a trace of every call on a long-lived signal, and lets the garbage
 * collector take an `AbortSignal.timeout` before it fires.
 */
export async function withSignals<T>(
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

/** The pause after `attempt` earlier failures. It doubles up to `longestMs`. */
export function backoffMs(attempt: number, firstMs: number, longestMs: number): number {
  return Math.min(firstMs * 2 ** attempt, longestMs);
}

/** Work that several callers wait for. It is aborted only when the last of them has stopped waiting. */
export class SharedWork<T> {
  readonly #controller = new AbortController();
  readonly #result: Promise<T>;
  #waiting = 0;

  constructor(start: (signal: AbortSignal) => Promise<T>) {
    this.#result = start(this.#controller.signal);
  }

  get isAborted(): boolean {
    return this.#controller.signal.aborted;
  }

  async wait(signal: AbortSignal): Promise<T> {
    this.#waiting++;
    try {
      return await abortable(this.#result, signal);
    } finally {
      if (!--this.#waiting && signal.aborted) this.#controller.abort(signal.reason);
    }
  }
}

/** For a step that things go on without, such as writing a note to a disk that may be full. */
export function tryOrUndefined<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch {
    return undefined;
  }
}

/** For a failure that is expected, or that somebody else reports. Clean-up uses `logFailure`. */
export function ignore(): undefined {
  return undefined;
}
