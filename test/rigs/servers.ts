import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import type net from 'node:net';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { tempFolder } from './files';

/** A server on the loopback, until the test finishes. With a certificate it speaks TLS. */
export async function serve(listener: http.RequestListener, pem?: string) {
  const server = pem ? https.createServer({ key: pem, cert: pem }, listener) : http.createServer(listener);
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as net.AddressInfo;
  return { server, port, host: `127.0.0.1:${port}`, url: `${pem ? 'https' : 'http'}://127.0.0.1:${port}` };
}

/** A key with a certificate of its own making, for the loopback and for `name`. */
export function certificate(name = 'localhost') {
  const file = path.join(tempFolder(), 'server.pem');
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext';
  const files = ['-keyout', `${file}.key`, '-out', file];
  execFileSync('openssl', [...request.split(' '), `subjectAltName=IP:127.0.0.1,DNS:${name}`, ...files], {
    stdio: 'pipe',
  });
  return { file, pem: fs.readFileSync(`${file}.key`, 'utf8') + fs.readFileSync(file, 'utf8') };
}
