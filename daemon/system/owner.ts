import fs from 'node:fs';
import { codeOf } from '../../schema/errors';

/** Names a process as `<pid>-<start>`. The start time, where the system tells it, guards against a reused pid. */
export type Owner = string;

export const SELF: Owner = `${process.pid}-${statusOf(process.pid)?.startedAt ?? 0}`;

export function pidOf(owner: Owner): number {
  return Number.parseInt(owner, 10);
}

export function isAlive(owner: Owner): boolean {
  if (owner === SELF) return true;
  const pid = pidOf(owner);
  if (!(pid > 0)) return false;
  if (process.platform === 'linux') {
    const status = statusOf(pid);
    return status?.isRunning === true && owner === `${pid}-${status.startedAt}`;
  }
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

/** From Linux's /proc; undefined elsewhere, and for a process that is gone. */
export function statusOf(
  pid: number,
): { isRunning: boolean; parent: number; group: number; startedAt: string } | undefined {
  try {
    const stat = fs.readFileSync(`/proc/${pid}/stat`, 'latin1');
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return {
      isRunning: !'ZX'.includes(fields[0] ?? 'X'),
      parent: Number(fields[1]),
      group: Number(fields[2]),
      startedAt: fields[19] ?? '0',
    };
  } catch {
    return undefined;
  }
}
