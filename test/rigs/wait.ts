import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `probe` returns something truthy, and returns that. */
export async function until<T>(
  probe: () => T | Promise<T>,
  what: string | (() => string) = String(probe),
  timeout = 60_000,
): Promise<NonNullable<T>> {
  const start = Date.now();
  const end = start + timeout;
  for (;;) {
    const askedAt = Date.now();
    const value = await probe();
    if (value) return value;
    if (Date.now() > end) throw new Error(`Timed out waiting for ${typeof what === 'function' ? what() : what}`);
    // Most waits are short. A probe that starts a program must leave the processor to what it is waiting for.
    await sleep(Math.max(Math.min(5 + askedAt - start, 50), Math.min(2 * (Date.now() - askedAt), 500)));
  }
}
