import type * as vscode from 'vscode';

/** Runs an action soon after it is asked for. Requests that come while it runs lead to one more run. */
export class Refresher implements vscode.Disposable {
  #timer: NodeJS.Timeout | undefined;
  #isRunning = false;
  #isRequested = false;

  constructor(
    readonly delayMs: number,
    /** Must not reject. */
    readonly action: () => Promise<unknown> | unknown,
  ) {}

  request(): void {
    this.#isRequested = true;
    if (!this.#isRunning) this.#timer ??= setTimeout(() => void this.#run(), this.delayMs);
  }

  dispose(): void {
    clearTimeout(this.#timer);
    this.#isRequested = false;
  }

  async #run(): Promise<void> {
    this.#timer = undefined;
    this.#isRunning = true;
    this.#isRequested = false;
    await this.action();
    this.#isRunning = false;
    if (this.#isRequested) this.request();
  }
}
