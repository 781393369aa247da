import { ignore } from '../../system/async';

/** Containers of failed tasks, kept for a look until their time is up or their task runs again. */
export class KeptPlaces {
  readonly #byTask = new Map<string, { release(): Promise<void>; timer: NodeJS.Timeout }>();

  get size(): number {
    return this.#byTask.size;
  }

  keep(task: string, forMs: number, release: () => Promise<void>): void {
    this.#byTask.set(task, { release, timer: setTimeout(() => void this.release(task), forMs) });
  }

  async release(task: string): Promise<void> {
    const kept = this.#byTask.get(task);
    this.#byTask.delete(task);
    clearTimeout(kept?.timer);
    await kept?.release().catch(ignore);
  }

  async releaseAll(): Promise<void> {
    await Promise.all([...this.#byTask.keys()].map((task) => this.release(task)));
  }
}
