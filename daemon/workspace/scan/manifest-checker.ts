import os from 'node:os';
import { Worker } from 'node:worker_threads';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import type { ManifestRequest } from './manifest-worker';
import { isUnchanged, type StatManifest } from './stat-manifest';

/** Below this many paths, a message to another thread costs more than it saves. */
const FEWEST_FOR_A_THREAD = 20;
/** Above this many, checking a manifest on the main thread would hold the daemon's replies up. */
const MOST_IN_PLACE = 3000;
/** Paths in all manifests. A smaller workspace is not worth the threads' memory. */
const FEWEST_FOR_THREADS = 2000;

const MOST_THREADS = 4;

interface Thread {
  worker: Worker;
  /** Answers come in the order of the questions. */
  waiting: ((answer: boolean) => void)[];
  paths: number;
}

/**
 * Checks manifests against the disk: on the main thread at first, and on worker threads after `spread`. On two cores,
 * an unchanged run over 50,000 files takes at best 307 ms; 386 ms without threads, and 487 ms without manifests too.
 */
export class ManifestChecker {
  #threads: Thread[] = [];
  readonly #placed = new Map<string, { thread: Thread; manifest: StatManifest }>();

  constructor(readonly workerScript: string) {}

  /** False also where it cannot tell cheaply; the caller then walks. */
  async isUnchanged(id: string, manifest: StatManifest): Promise<boolean> {
    if (this.#threads.length && manifest.paths.length >= FEWEST_FOR_A_THREAD) {
      return new Promise((resolve) => this.#send(id, manifest, resolve));
    }
    if (isOverdue()) await yieldToEventLoop();
    return manifest.paths.length <= MOST_IN_PLACE && isUnchanged(manifest);
  }

  holds(id: string): boolean {
    return this.#placed.has(id);
  }

  /** Hands the manifests to threads, ahead of the next scan. */
  spread(manifests: [id: string, manifest: StatManifest][]): void {
    const large = manifests.filter(([, { paths }]) => paths.length >= FEWEST_FOR_A_THREAD);
    if (large.reduce((sum, [, { paths }]) => sum + paths.length, 0) < FEWEST_FOR_THREADS) return;
    while (this.#threads.length < Math.min(MOST_THREADS, os.availableParallelism()))
      this.#threads.push(this.#startThread());
    for (const [id, manifest] of large)
      if (this.#placed.get(id)?.manifest !== manifest) this.#send(id, manifest, undefined);
  }

  #send(id: string, manifest: StatManifest, onAnswer: ((answer: boolean) => void) | undefined): void {
    const placed = this.#placed.get(id);
    const thread =
      placed?.thread ?? this.#threads.reduce((least, other) => (other.paths < least.paths ? other : least));
    thread.paths += manifest.paths.length - (placed?.manifest.paths.length ?? 0);
    this.#placed.set(id, { thread, manifest });
    if (onAnswer) thread.waiting.push(onAnswer);
    const news = placed?.manifest === manifest ? undefined : manifest;
    const request: ManifestRequest = { id, manifest: news, reply: onAnswer !== undefined };
    thread.worker.postMessage(request);
  }

  #startThread(): Thread {
    const worker = new Worker(this.workerScript, { resourceLimits: { maxYoungGenerationSizeMb: 4 } });
    const thread: Thread = { worker, waiting: [], paths: 0 };
    worker.on('message', (answer: boolean) => thread.waiting.shift()?.(answer));
    worker.on('error', (error) => console.error(error));
    worker.on('exit', () => {
      this.#threads = this.#threads.filter((other) => other !== thread);
      for (const [id, placed] of this.#placed) if (placed.thread === thread) this.#placed.delete(id);
      for (const answer of thread.waiting) answer(false);
    });
    return thread;
  }
}
