import { type ReachedService, TaskEnd } from '../../engine/runtime/runtime';

export const PROXY_PORT = 3128;
/** Open on the proxy and closed by a NetworkPolicy, so reaching it shows that the policy is not in force. */
export const CANARY_PORT = 3129;
const PROXY_READY = 'proxy ready';

export interface ProxySettings {
  allow: string[];
  /** Addresses by host name, for programs that ignore NO_PROXY, such as BusyBox's wget. */
  needs: [name: string, address: string][];
  /** Plain TCP, for ports that would otherwise have to cross the limit. */
  relays: { listen: number; host: string; port: number }[];
}

/** Runs in a stock Node image, with its settings as its argument. Whatever it prints goes to the task's log. */
const SCRIPT = `
const http = require('http'), net = require('net');
const { allow, needs, relays } = JSON.parse(process.argv[1]);
const addresses = new Map(needs.map(([name, address]) => [name.toLowerCase(), address]));
const hostOf = ({ hostname }) => addresses.get(hostname) ?? hostname;

function permits({ hostname }, port) {
  const host = hostname.replace(/\\.$/, '');
  const isAllowed = addresses.has(hostname) || allow.some((rule) => {
    const [name, only = port] = rule.split(':');
    return Number(only) === port && (name.startsWith('*.') ? host.endsWith(name.slice(1)) : host === name);
  });
  if (!isAllowed) console.log('swage: refused ' + host + ':' + port + ', which "network" does not allow');
  return isAllowed;
}
function parse(text) {
  try { return new URL(text); } catch { return undefined; }
}
function join(a, b) {
  for (const [from, to] of [[a, b], [b, a]]) from.on('error', () => to.destroy()).pipe(to);
}

const proxy = http.createServer((request, response) => {
  const url = parse(request.url);
  if (url?.protocol !== 'http:' || !permits(url, Number(url.port || 80))) return response.writeHead(403).end('Refused by Swage\\n');
  // Its own Host header could reach another site on an allowed server.
  const headers = { ...request.headers, host: url.host };
  const onward = http.request(url, { hostname: hostOf(url), method: request.method, headers }, (answer) => {
    answer.on('error', () => response.destroy()).pipe(response.writeHead(answer.statusCode, answer.rawHeaders));
  });
  onward.on('error', (error) => (response.headersSent ? response.destroy() : response.writeHead(502).end(error.message + '\\n')));
  response.on('close', () => response.writableEnded || onward.destroy());
  request.pipe(onward);
});
proxy.on('connect', (request, client, head) => {
  client.on('error', () => {});
  const url = parse('http://' + request.url), port = Number(url?.port || 80);
  if (!url || !permits(url, port)) return client.end('HTTP/1.1 403 Forbidden\\r\\n\\r\\n');
  const server = net.connect({ host: hostOf(url), port, allowHalfOpen: true }, () => {
    client.write('HTTP/1.1 200 OK\\r\\n\\r\\n');
    server.write(head);
    join(client, server);
  });
  server.on('error', () => client.end(server.bytesRead ? undefined : 'HTTP/1.1 502 Bad Gateway\\r\\n\\r\\n'));
});
proxy.requestTimeout = 0;

for (const { listen, host, port } of relays) {
  net.createServer({ allowHalfOpen: true }, (client) => join(client, net.connect({ host, port, allowHalfOpen: true }))).listen(listen);
}
net.createServer((client) => client.on('error', () => {}).end()).listen(${CANARY_PORT});
proxy.listen(${PROXY_PORT}, () => console.log('${PROXY_READY}'));
process.on('SIGTERM', () => process.exit());
`;

export function proxyCommand(settings: ProxySettings): string[] {
  return ['node', '-e', SCRIPT, JSON.stringify(settings)];
}

export function noProxy(): TaskEnd {
  return new TaskEnd(
    'scheduling-failed',
    'the proxy for its network limit did not start. The setting "proxyImage" must name an image with Node',
  );
}

/** Programs differ on the case of these names. */
export function proxyVariables(address: string, needs: ReachedService[]): Record<string, string> {
  const url = `http://${address}:${PROXY_PORT}`;
  const direct = ['localhost', '127.0.0.1', ...needs.map(({ hostName }) => hostName)].join();
  return {
    HTTP_PROXY: url,
    http_proxy: url,
    HTTPS_PROXY: url,
    https_proxy: url,
    NO_PROXY: direct,
    no_proxy: direct,
    NODE_USE_ENV_PROXY: '1',
  };
}

/** Passes on the proxy's output from its first line on, which says that it listens. */
export function afterReady(onReady: () => void, output: (data: Uint8Array) => void): (data: Uint8Array) => void {
  return (data) => (Buffer.from(data).toString().startsWith(PROXY_READY) ? onReady() : output(data));
}
