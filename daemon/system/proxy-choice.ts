// Go's rules, which kubectl and docker follow. Node's libraries read only this process's variables, and know no
// address ranges.

import net from 'node:net';
import type { Caller } from '../../schema/protocol';
import { variableIn } from '../../schema/variable-names';

const THIS_MACHINE = ['127.0.0.0/8', '::1'];

/** The proxy that the caller's variables name for a server, if any. */
export function proxyFor(server: string, env: Caller['env']): string | undefined {
  const variable = (name: string) => variableIn(env, name) || variableIn(env, name.toLowerCase());
  const url = new URL(server);
  const isSecure = url.protocol === 'https:';
  const proxy = variable(isSecure ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  const host = withoutBrackets(url.hostname);
  const port = url.port || (isSecure ? '443' : '80');
  const exempt = [...THIS_MACHINE, ...(variable('NO_PROXY') ?? '').toLowerCase().split(',')];
  if (!proxy || host === 'localhost' || exempt.some((entry) => covers(entry.trim(), host, port))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

function covers(entry: string, host: string, port: string): boolean {
  if (entry === '*') return true;
  const [, written = entry, onlyPort = port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (!written || onlyPort !== port) return false;
  const [address = '', bits] = withoutBrackets(written).split('/');
  const version = net.isIP(address);
  if (version !== net.isIP(host)) return false;
  if (version) {
    const [family, most] = version === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
    if (bits !== undefined && !(/^\d+$/.test(bits) && Number(bits) <= most)) return false;
    const range = new net.BlockList();
    range.addSubnet(address, Number(bits ?? most), family);
    return range.check(host, family);
  }
  const domain = written.replace(/^\*\./, '.');
  return domain.startsWith('.') ? host.endsWith(domain) : host === domain || host.endsWith(`.${domain}`);
}

function withoutBrackets(host: string): string {
  return host.replace(/^\[(.*)\]$/, '$1');
}
