import fs from 'node:fs';
import os from 'node:os';
import { codeOf } from '../../schema/errors';

/**
 * Names a process as `<pid>-<start>`. On Linux the start guards against a reused pid. Elsewhere it is the time of day,
 * which guards only against a pid from before the machine restarted.
 */
export type Owner = string;

/** How far the clock may have been corrected since a process started. */
const CLOCK_SLACK_S = 60;

export const SELF: Owner = ownerOf(process.pid);

/** For a process that has just started. */
export function ownerOf(pid: number): Owner {
  return `${pid}-${statusOf(pid)?.startedAt ?? Math.floor(Date.now() / 1000)}`;
}

export function pidOf(owner: Owner): number {
  return Number.parseInt(owner, 10);
}

export function isAlive(owner: Owner): boolean {
  if (owner === SELF) return true;
  const pid = pidOf(owner);
  if (!(pid > 0)) return false;
  const [, start] = owner.split('-');
  if (process.platform === 'linux') {
    const status = statusOf(pid);
    return status?.isRunning === true && status.startedAt === start;
  }
  const isFromEarlierBoot = Number(start) > 0 && Number(start) < Date.now() / 1000 - os.uptime() - CLOCK_SLACK_S;
  return !isFromEarlierBoot && isRunning(pid);
}

export function isRunning(pid: number): boolean {
  if (process.platform === 'linux') return statusOf(pid)?.isRunning === true;
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

/** From Linux's /proc; undefined elsewhere, and for a process that is gone. */
export function statusOf(
  pid: number,
): { isRunning: boolean; parent: number; group: number; foregroundGroup: number; startedAt: string } | undefined {
  try {
    const stat = fs.readFileSync(`/proc/${pid}/stat`, 'latin1');
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    return {
      isRunning: !'ZX'.includes(fields[0] ?? 'X'),
      parent: Number(fields[1]),
      group: Number(fields[2]),
      foregroundGroup: Number(fields[5]),
      startedAt: fields[19] ?? '0',
    };
  } catch {
    return undefined;
  }
}
