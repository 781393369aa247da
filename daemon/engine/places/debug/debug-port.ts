// The port of another language's debug server. It is never tried out, since many such servers take only one connection.
import { execFile } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import { promisify } from 'node:util';
import { abortable, ignore, sleep, tryOrUndefined } from '../../../system/async';
import { type Attach, portOf } from './inspectors';

const TABLES = ['/proc/net/tcp', '/proc/net/tcp6'];
const POLL_MS = 200;
const PRINT_TABLES = `for f in ${TABLES.join(' ')}; do [ ! -r $f ] || while read -r line; do echo "$line"; done <$f; done`;

export async function freePort(): Promise<number> {
  const server = net.createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const port = portOf(server);
  await once(server.close(), 'close');
  return port;
}

/** Undefined if nothing listens. Without `attach`, it looks at this machine. */
export async function listenerOn(port: number, attach: Attach | undefined, signal: AbortSignal) {
  if (!attach && process.platform !== 'linux') {
    const { stdout } = await promisify(execFile)('netstat', ['-an'], { signal, maxBuffer: 2 ** 26 });
    // The word for the state depends on the system's language, but only a listener has no peer.
    const row = new RegExp(String.raw`^\s*tcp.*[.:]${port}\s+(\*\.\*|\S+:0)\s`, 'im');
    return row.test(stdout) ? { isLoopback: false } : undefined;
  }
  const tables = attach
    ? await outputOf(attach, PRINT_TABLES, signal).catch(ignore)
    : TABLES.map((file) => tryOrUndefined(() => fs.readFileSync(file, 'utf8'))).join('');
  const hex = port.toString(16).toUpperCase().padStart(4, '0');
  const addresses = [...(tables ?? '').matchAll(new RegExp(String.raw`: (\w+):${hex} 0+:0000 0A `, 'g'))];
  if (!addresses.length) return undefined;
  return { isLoopback: addresses.every(([, address = '']) => /7F$|^0+1000000$/.test(address)) };
}

export async function untilListening(port: number, attach: Attach | undefined, signal: AbortSignal) {
  for (;;) {
    const listener = await listenerOn(port, attach, signal);
    if (listener) return listener;
    await sleep(POLL_MS, signal);
  }
}

async function outputOf(attach: Attach, script: string, signal: AbortSignal): Promise<string> {
  const chunks: Uint8Array[] = [];
  const attachment = await attach({ command: ['/bin/sh', '-c', script], output: (data) => void chunks.push(data) });
  await abortable(attachment.exitCode, signal).finally(() => attachment.close());
  return Buffer.concat(chunks).toString();
}
