import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type net from 'node:net';
import { onTestFinished } from 'vitest';
import WebSocket, { WebSocketServer } from 'ws';
import { type Namespace, testbedCluster } from './cluster';

export interface Faults {
  /** Returns true if it has answered in the server's place. */
  answer?(request: http.IncomingMessage, response: http.ServerResponse): boolean;
  /** What becomes of one message of an exec. Its first byte is the channel. */
  message?(command: string, message: Buffer): 'drop' | 'cut' | undefined;
  isV4Only?: boolean;
}

/** Stands between the namespace's user and the testbed's API server, and misbehaves as `faults` says. */
export async function apiProxy(ns: Namespace, faults: Faults = {}) {
  const { server: upstream, 'certificate-authority-data': authority } = testbedCluster();
  const ca = Buffer.from(authority, 'base64');
  const sockets = new Set<net.Socket>();
  const protocols = new Set<string>();

  const server = http.createServer((request, response) => {
    if (faults.answer?.(request, response)) return;
    const { host: _, ...headers } = request.headers;
    const onward = https.request(upstream + request.url, { method: request.method, headers, ca }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on('error', () => response.destroy()).pipe(response);
    });
    response.on('close', () => response.writableEnded || onward.destroy());
    request.pipe(onward.on('error', () => response.destroy()));
  });
  server.on('connection', (socket) =>
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket))),
  );
  server.on('upgrade', (request, socket, head) => {
    const url = new URL(upstream + request.url);
    let command = url.searchParams.getAll('command').join(' ');
    const offered = request.headers['sec-websocket-protocol']
      .split(/, ?/)
      .filter((name) => !(faults.isV4Only && name.startsWith('v5')));
    const far = new WebSocket(url, offered, { ca, headers: { authorization: request.headers.authorization } });
    far.on('error', () => socket.destroy());
    far.on('unexpected-response', (_, { statusCode }) => socket.end(`HTTP/1.1 ${statusCode} Refused\r\n\r\n`));
    socket.on('close', () => far.terminate());
    far.on('open', () => {
      protocols.add(far.protocol);
      const accepting = new WebSocketServer({ noServer: true, handleProtocols: () => far.protocol });
      accepting.handleUpgrade(request, socket, head, (near) => {
        const passTo = (target: WebSocket) => (message: Buffer) => {
          // A spare shell is told its command by the client's first message. The server sends an empty one before.
          const isScript = target === far && command.endsWith('eval "$script"');
          if (isScript) command = String(message);
          const fault = isScript ? undefined : faults.message?.(command, message);
          if (fault === 'cut') socket.destroy();
          else if (!fault) target.send(message, () => {});
        };
        near.on('message', passTo(far)).on('error', () => {});
        far.on('message', passTo(near)).on('close', () => near.close());
      });
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  function cutAll(): void {
    for (const socket of sockets) socket.destroy();
  }
  onTestFinished(() => {
    cutAll();
    server.close();
  });
  const { port } = server.address() as net.AddressInfo;
  const cluster = { server: `http://127.0.0.1:${port}`, 'insecure-skip-tls-verify': true };
  ns.writeKubeconfig({ cluster });
  return { cluster, faults, cutAll, protocols };
}
