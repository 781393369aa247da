// A thread of `FileThreads`. It answers batches in the order in which they come.
import { parentPort } from 'node:worker_threads';
import { codeOf, messageOf } from '../../schema/errors';
import { type Batch, runBatch } from './file-jobs';

/** An error would lose its code in a message. */
export type Answer = { results: unknown[] } | { message: string; code: string | undefined };

const answer = (message: Answer) => parentPort?.postMessage(message);
let last = Promise.resolve();

parentPort?.on('message', (batch: Batch) => {
  last = last
    .then(() => runBatch(batch))
    .then(
      (results) => answer({ results }),
      (error) => answer({ message: messageOf(error), code: codeOf(error) }),
    );
});
