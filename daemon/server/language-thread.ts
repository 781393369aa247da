import path from 'node:path';
import { Worker } from 'node:worker_threads';
import type { Session } from './session';

/** Hands a connection to a language server in a thread of its own, where no build can hold its answers up. */
export function attachLanguageServer(session: Session): void {
  const { stream, host } = session;
  const worker = new Worker(path.join(host.bundleFolder, 'language.js'), {
    stdin: true,
    stdout: true,
    env: { ...process.env, SWAGE_HOME: host.address.home },
  });
  stream.unpipe();
  if (worker.stdin) stream.pipe(worker.stdin);
  worker.stdout.pipe(stream);
  worker.on('error', (error) => console.error(error)).on('exit', () => stream.end(() => stream.destroy()));
  session.own('language server', () => void worker.terminate());
}
