import type { Settings } from '../../../schema/settings';
import { durationMs } from '../../../schema/units';
import type { CleanupStack } from '../../system/cleanup';

/** The places that stay open with no task at work in them, each with the services that it holds. */
export class PlaceRegistry {
  readonly #sandboxes = new Set<CleanupStack>();
  readonly #failures = new Map<string, { held: CleanupStack; timer: NodeJS.Timeout }>();
  readonly #listeners = new Set<() => void>();

  constructor(readonly uses: { isDaemon: boolean; settings(): Settings }) {}

  get isBusy(): boolean {
    return this.#sandboxes.size + this.#failures.size > 0;
  }

  keepsFailure(task: string): boolean {
    return this.#failures.has(task);
  }

  /** Told when a failure is kept. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  addSandbox(held: CleanupStack): void {
    this.#sandboxes.add(held);
    held.add(() => this.#sandboxes.delete(held));
  }

  /** Keeps a failed task's container until its time is up or the task runs again. Returns that time, if it can. */
  keepFailure(task: string, held: CleanupStack): number | undefined {
    if (!this.uses.isDaemon) return undefined;
    const keepMs = durationMs(this.uses.settings().keepFailed);
    this.#failures.set(task, { held, timer: setTimeout(() => void this.releaseFailure(task), keepMs) });
    for (const listener of this.#listeners) listener();
    return keepMs;
  }

  async releaseFailure(task: string): Promise<void> {
    const kept = this.#failures.get(task);
    this.#failures.delete(task);
    clearTimeout(kept?.timer);
    await kept?.held.run();
  }

  async releaseFailures(): Promise<void> {
    await Promise.all([...this.#failures.keys()].map((task) => this.releaseFailure(task)));
  }

  async close(): Promise<void> {
    await Promise.all([this.releaseFailures(), ...[...this.#sandboxes].map((held) => held.run())]);
  }
}
