import { setImmediate as nextTurn } from 'node:timers/promises';

// Synchronous file calls are several times faster than their asynchronous twins, but they hold up the daemon's
// replies. So long loops use them in short slices: `if (isOverdue()) await yieldToEventLoop()`.
const SLICE_MS = 10;
let sliceEnd = 0;
let pause: Promise<void> | undefined;

export function isOverdue(): boolean {
  return Date.now() >= sliceEnd;
}

export async function yieldToEventLoop(): Promise<void> {
  // All loops wake in one turn, so each checks whether the others have used the new slice up.
  do {
    pause ??= nextTurn().then(() => {
      pause = undefined;
      sliceEnd = Date.now() + SLICE_MS;
    });
    await pause;
  } while (isOverdue());
}
