// Enforces `network` limits. It runs as `node -e` in a stock Node image, and what it prints goes to the task's log.
import http from 'node:http';
import net from 'node:net';
import type { Duplex } from 'node:stream';
import { CANARY_PORT, PROXY_PORT, PROXY_READY, type ProxySettings } from './proxy-settings';

const { allow, needs, relays }: ProxySettings = JSON.parse(process.argv[1] ?? '');
const addresses = new Map(needs.map(([name, address]) => [name.toLowerCase(), address]));
const hostOf = ({ hostname }: URL) => addresses.get(hostname) ?? hostname;
const portOf = ({ port }: URL) => Number(port || 80);

function permits(url: URL): boolean {
  const [host, port] = [url.hostname.replace(/\.$/, ''), portOf(url)];
  const matches = (rule: string) => {
    const [name = '', only = port] = rule.split(':');
    return Number(only) === port && (name.startsWith('*.') ? host.endsWith(name.slice(1)) : host === name);
  };
  const isAllowed = addresses.has(url.hostname) || allow.some(matches);
  if (!isAllowed) console.log(`swage: refused ${host}:${port}, which "network" does not allow`);
  return isAllowed;
}

function parse(text = ''): URL | undefined {
  try {
    return new URL(text);
  } catch {
    return undefined;
  }
}

function join(a: Duplex, b: Duplex): void {
  a.on('error', () => b.destroy()).pipe(b);
  b.on('error', () => a.destroy()).pipe(a);
}

const proxy = http.createServer((request, response) => {
  const url = parse(request.url);
  if (url?.protocol !== 'http:' || !permits(url)) return void response.writeHead(403).end('Refused by Swage\n');
  // The client's own Host header could reach another site on an allowed server.
  const headers = { ...request.headers, host: url.host };
  const onward = http.request(url, { hostname: hostOf(url), method: request.method, headers }, (answer) => {
    answer.on('error', () => response.destroy()).pipe(response.writeHead(answer.statusCode ?? 502, answer.rawHeaders));
  });
  onward.on('error', ({ message }) =>
    response.headersSent ? response.destroy() : response.writeHead(502).end(`${message}\n`),
  );
  response.on('close', () => response.writableEnded || onward.destroy());
  request.pipe(onward);
});
proxy.on('connect', (request, client, head) => {
  client.on('error', () => {});
  const url = parse(`http://${request.url}`);
  if (!url || !permits(url)) return void client.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  const server = net.connect({ host: hostOf(url), port: portOf(url), allowHalfOpen: true }, () => {
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    server.write(head);
    join(client, server);
  });
  server.on('error', () => client.end(server.bytesRead ? undefined : 'HTTP/1.1 502 Bad Gateway\r\n\r\n'));
});
proxy.requestTimeout = 0;

for (const { listen, host, port } of relays) {
  const relay = (client: Duplex) => join(client, net.connect({ host, port, allowHalfOpen: true }));
  net.createServer({ allowHalfOpen: true }, relay).listen(listen);
}
net.createServer((client) => client.on('error', () => {}).end()).listen(CANARY_PORT);
proxy.listen(PROXY_PORT, () => console.log(PROXY_READY));
process.on('SIGTERM', () => process.exit());
