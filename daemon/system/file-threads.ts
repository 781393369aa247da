import os from 'node:os';
import { Worker } from 'node:worker_threads';
import { type Batch, type InputOf, type Job, type ResultOf, runBatch } from './file-jobs';
import type { Answer } from './file-worker';
import type { Meter } from './meter';

/** Starting a thread takes about as long as doing this many files. */
const FEWEST_FOR_THREADS = 1000;
const MOST_THREADS = 4;
const BATCH = { files: 200, bytes: 4 * 2 ** 20 };

type Runner = <J extends Job>(batch: Batch<J>) => Promise<ResultOf<J>[]>;

export interface Each<J extends Job, T> {
  job: J;
  items: Iterable<T> | AsyncIterable<T>;
  meter: Meter;
  inputOf(item: T): InputOf<J>;
  /** It may throw, to stop the work. */
  onResult(item: T, result: ResultOf<J>): void;
}

/** Does one job on many files: on threads, which last as long as such work does, or in place if the files are few. */
export class FileThreads {
  #threads: Promise<Thread[]> | undefined;
  #users = 0;

  /** Without a script, all is done in place. */
  constructor(readonly script?: string) {}

  /** After a failure too, it ends only when nothing touches the files any more. */
  each<J extends Job, T>(work: Each<J, T>): Promise<void> {
    return this.during(work.meter.files, async () => {
      const threads = (work.meter.files >= FEWEST_FOR_THREADS && (await this.#threads)) || [];
      // Two batches each, so that none waits for this thread.
      await runOn(threads.length ? [...threads, ...threads].map(({ run }) => run) : [runBatch], work);
    });
  }

  /** If the files are many, threads start now, beside the action's first steps, and stay for all its jobs. */
  async during(files: number, action: () => Promise<void>): Promise<void> {
    if (!this.script || files < FEWEST_FOR_THREADS) return action();
    this.#users++;
    const starting = this.#threads ?? startThreads(this.script);
    this.#threads = starting;
    try {
      await action();
    } finally {
      if (!--this.#users) {
        this.#threads = undefined;
        for (const thread of await starting) thread.end();
      }
    }
  }
}

async function runOn<J extends Job, T>(runners: Runner[], work: Each<J, T>): Promise<void> {
  const { job, meter, onResult } = work;
  const batches = batchesOf(work);
  // A loop that fails ends the generator, and with it the other loops.
  const drain = async (run: Runner) => {
    for await (const { items, inputs } of batches) {
      meter.signal?.throwIfAborted();
      const results = await run({ job, inputs, count: meter.count });
      for (const [index, item] of items.entries()) onResult(item, results[index] as ResultOf<J>);
    }
  };
  for (const end of await Promise.allSettled(runners.map(drain))) if (end.status === 'rejected') throw end.reason;
}

async function* batchesOf<J extends Job, T>({ items, inputOf }: Each<J, T>) {
  let batch = { items: [] as T[], inputs: [] as InputOf<J>[], bytes: 0 };
  for await (const item of items) {
    const input = inputOf(item);
    batch.items.push(item);
    batch.inputs.push(input);
    batch.bytes += input.size;
    if (batch.items.length < BATCH.files && batch.bytes < BATCH.bytes) continue;
    yield batch;
    batch = { items: [], inputs: [], bytes: 0 };
  }
  if (batch.items.length) yield batch;
}

/** Those that answer. An update may have removed their script, and a system may refuse more threads. */
async function startThreads(script: string): Promise<Thread[]> {
  const starts = Array.from({ length: Math.min(MOST_THREADS, os.availableParallelism()) }, async () => {
    const thread = new Thread(script);
    await thread.run({ job: 'removeUnchanged', inputs: [], count: new Int32Array(1) });
    return thread;
  });
  return (await Promise.allSettled(starts)).flatMap((start) => (start.status === 'fulfilled' ? start.value : []));
}

class Thread {
  readonly #worker: Worker;
  readonly #waiting: ((answer: Answer) => void)[] = [];
  #failure: Answer | undefined;

  constructor(script: string) {
    this.#worker = new Worker(script, { resourceLimits: { maxYoungGenerationSizeMb: 4 } });
    this.#worker.on('message', (answer: Answer) => this.#waiting.shift()?.(answer));
    let message = 'it ended';
    this.#worker.on('error', (error: Error) => {
      message = error.message;
    });
    this.#worker.on('exit', () => {
      this.#failure = { message: `a thread that copies files failed: ${message}`, code: undefined };
      for (const tell of this.#waiting.splice(0)) tell(this.#failure);
    });
  }

  readonly run: Runner = async (batch) => {
    const answer =
      this.#failure ??
      (await new Promise<Answer>((resolve) => {
        this.#waiting.push(resolve);
        this.#worker.postMessage(batch);
      }));
    if ('results' in answer) return answer.results as never;
    throw Object.assign(new Error(answer.message), { code: answer.code });
  };

  end(): void {
    void this.#worker.terminate();
  }
}
