// The engine's bundle: the daemon, a remote run's worker, or with `--no-daemon` a part of the CLI's process.

import { setMaxListeners } from 'node:events';
import { Duplex } from 'node:stream';
import type { Address } from '../client/address';
import { Daemon } from './daemon';
import { restrainLargeHeap } from './heap';
import { serve } from './rpc';
import { Server } from './server';

export { runWorker } from './remote-worker';

// One run's signal has a listener for each of its tasks.
setMaxListeners(0);

/** The same engine and the same protocol, over streams in place of a socket. */
export function serveInProcess(address: Address): { open(): Duplex; close(): Promise<void> } {
  const server = new Server(address, __dirname, undefined);
  const end = (other: () => Duplex) =>
    new Duplex({
      read() {},
      write(chunk, _, done) {
        // As on a socket, an answer never arrives inside the call that asked.
        setImmediate(() => other().push(chunk));
        done();
      },
      destroy(error, done) {
        other().destroy();
        done(error);
      },
    });
  const open = () => {
    const client: Duplex = end(() => ours);
    const ours: Duplex = end(() => client);
    serve(server, ours);
    return client;
  };
  return { open, close: () => server.close() };
}

export async function runDaemon(address: Address): Promise<void> {
  const daemon = new Daemon(address, __dirname);
  await daemon.listen();
  restrainLargeHeap();
  // A bug in one request must not end the runs of all others.
  process.on('uncaughtException', (error) => console.error(error));
  for (const signal of ['SIGTERM', 'SIGINT'] as const) process.on(signal, () => void daemon.stop());
  process.stdout.on('error', () => {}).write('listening\n');
}
