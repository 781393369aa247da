// The language server's bundle: a thread of the daemon, or `swage lsp` on stdio.

import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { isMainThread, parentPort, workerData } from 'node:worker_threads';
import { createConnection } from 'vscode-languageserver/node';
import { addressOf } from '../client/address';
import { findProjects } from '../client/find-projects';
import { LanguageServer } from '../language/server';
import { LiveState } from './live-state';

/** Never resolves: the protocol library ends the process, or the thread, when the editor leaves. */
export function serveOnStdio(): Promise<never> {
  serve(process.stdin, process.stdout);
  return new Promise(() => {});
}

function serve(input: NodeJS.ReadableStream, output: NodeJS.WritableStream): void {
  // A bug in one feature must not end the server.
  process.on('uncaughtException', (error) => console.error(error));
  new LanguageServer(createConnection(input, output), {
    live: new LiveState(process.env, path.join(__dirname, 'daemon.js')),
    outside: { set: {}, env: process.env, home: os.homedir() },
    stateFolderOf: (workspace) => addressOf(workspace, process.env).stateFolder,
    findProjects: (folder) => findProjects(folder, { outermost: false }),
  }).listen();
}

if (!isMainThread) {
  const server = net.createServer((socket) => {
    server.close();
    serve(socket, socket);
  });
  server.listen(workerData, () => parentPort?.postMessage('listening'));
}
