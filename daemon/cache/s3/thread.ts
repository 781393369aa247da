// The entry of the bundle that holds AWS's libraries.

import { once } from 'node:events';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { codeOf } from '../../../schema/errors';
import { Bucket } from './bucket';
import type { Reply, Transfer } from './messages';

const bucket = new Bucket(workerData);

parentPort?.on('message', async ({ transfer, port }: { transfer: Transfer; port: MessagePort }) => {
  const ending = new AbortController();
  // A port hears of its closing only while it has a listener for messages.
  port.on('message', () => {}).once('close', () => ending.abort());
  const send = (reply: Reply) => port.postMessage(reply);
  try {
    if (transfer.file)
      await bucket.upload(transfer.name, transfer.file, ending, (length) => send({ piece: { length } }));
    else
      for await (const piece of bucket.download(transfer.name, ending.signal)) {
        send({ piece });
        await once(port, 'message', { signal: ending.signal });
      }
    send({ isDone: true });
  } catch (error) {
    const isSilence = (error as Error).name === 'TimeoutError';
    send({ message: bucket.explain(error), code: isSilence ? 'ECONNRESET' : codeOf(error) });
  }
});
