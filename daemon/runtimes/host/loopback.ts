// Reaching a program on this machine. One that listens on `localhost` has either address, but seldom both.
import http from 'node:http';
import net from 'node:net';
import { messageOf } from '../../../schema/errors';
import type { PortCheck } from '../../analysis/resolved';
import { ignore } from '../../system/async';

const ADDRESSES = ['127.0.0.1', '::1'];
const CONNECT_MS = 2000;

/** Undefined if nothing listens. */
export async function connectTo(port: number): Promise<net.Socket | undefined> {
  for (const host of ADDRESSES) {
    const socket = net.connect({ host, port, allowHalfOpen: true, noDelay: true, timeout: CONNECT_MS });
    const isOpen = await new Promise((resolve) => {
      const giveUp = () => resolve(false);
      socket
        .on('connect', () => resolve(true))
        .on('error', giveUp)
        .on('timeout', giveUp);
    });
    if (isOpen) return socket.setTimeout(0);
    socket.destroy();
  }
  return undefined;
}

export async function isListening(port: number): Promise<boolean> {
  return (await connectTo(port))?.destroy() !== undefined;
}

/** Undefined if the check passes, and otherwise what went wrong. */
export async function probe({ port, path }: PortCheck, signal: AbortSignal): Promise<string | undefined> {
  const socket = await connectTo(port);
  if (!socket) return path ? 'nothing listens on its port' : '';
  try {
    if (!path) return undefined;
    const status = await new Promise<number>((resolve, reject) => {
      const options = {
        host: 'localhost',
        port,
        path,
        signal,
        headers: { accept: '*/*' },
        createConnection: () => socket,
      };
      http.get(options, (answer) => resolve(answer.on('error', ignore).statusCode ?? 0)).on('error', reject);
    });
    return status >= 200 && status < 400 ? undefined : `HTTP ${status}`;
  } catch (error) {
    return messageOf(error);
  } finally {
    socket.destroy();
  }
}
