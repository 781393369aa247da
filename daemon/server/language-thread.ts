import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { Worker } from 'node:worker_threads';
import { newPipeName } from '../client/pipe-note';
import type { Server } from './server';
import type { Session } from './session';

let count = 0;

/**
 * Starts a language server in a thread of its own, for as long as the session lasts. The thread has its own socket,
 * so that not even its bytes wait for a busy engine.
 */
export async function openLanguageServer(
  { address, bundleFolder }: Server,
  session: Session,
): Promise<{ socket: string }> {
  const name = `${process.pid}-${count++}.lsp`;
  const socket = process.platform === 'win32' ? newPipeName() : path.join(address.runtimeFolder, name);
  if (process.platform !== 'win32') fs.rmSync(socket, { force: true });
  const env = { ...process.env, SWAGE_HOME: address.home };
  const worker = new Worker(path.join(bundleFolder, 'language.js'), { workerData: socket, env });
  worker.on('error', (error) => console.error(error));
  session.own('language server', () => void worker.terminate());
  await once(worker, 'message');
  return { socket };
}
