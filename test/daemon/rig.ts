import fs from 'node:fs';
import net from 'node:net';
import readline from 'node:readline';
import { onTestFinished } from 'vitest';
import type { DaemonStatus } from '../../schema/reports';
import type { project } from '../rigs/project';

export const IS_LINUX = process.platform === 'linux';

export const statusOf = (p: ReturnType<typeof project>): Promise<DaemonStatus> => p.json(['daemon', 'status']);

export const request = (method: string, params: object = {}) =>
  `${JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })}\n`;

/** A client without manners. It reads nothing until the first call of `next`, which gives undefined after the last. */
export function rawClient(socket: string) {
  const stream = net.connect(socket).on('error', () => {});
  onTestFinished(() => void stream.destroy());
  let lines: AsyncIterator<string> | undefined;
  async function next() {
    lines ??= readline.createInterface(stream)[Symbol.asyncIterator]();
    const { value } = await lines.next();
    return value && JSON.parse(value);
  }
  return { stream, next };
}

/** Linux only, as is the next. */
export const spawnerOf = (daemon: number) => Number(fs.readFileSync(`/proc/${daemon}/task/${daemon}/children`, 'utf8'));

export function peakMegabytes(pid: number): number {
  return Number(/VmHWM:\s+(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}
