import { codeOf, messageOf } from '../../../../schema/errors';
import type { EndPhase, Workload } from '../../../../schema/reports';
import { isTaskEnd, TaskEnd } from '../../../engine/runtime/task-end';
import { portInUse } from '../../container/ports';

export function statusOf(error: unknown): number | undefined {
  return (error as { statusCode?: number } | undefined)?.statusCode;
}

/** For a `catch` where it is no failure that the thing is not there. */
export function ifMissing(error: unknown): undefined {
  if (statusOf(error) !== 404) throw error;
  return undefined;
}

/** Turns what the library throws into something that a user can act on. */
export function explained(error: unknown, url: string, phase: EndPhase = 'scheduling-failed'): Error {
  if (isTaskEnd(error)) return error;
  const { syscall } = error as { syscall?: string };
  if (syscall === 'connect' || syscall === 'getaddrinfo') {
    const advice =
      codeOf(error) === 'EACCES'
        ? 'You may not open its socket. Join the group that owns it, usually with "sudo usermod -aG docker $USER" and a new login and "swage daemon stop", or use a rootless engine'
        : 'Is it running? Start it, or set DOCKER_HOST';
    return new TaskEnd(phase, `cannot reach Docker at ${url} (${codeOf(error)}). ${advice}`);
  }
  return new TaskEnd(phase, `Docker: ${engineMessageOf(error)}`);
}

/** The engine names only the port of this machine, and the advice needs the container's too. */
export function busyPortOf(error: unknown, ports: Workload['ports']): TaskEnd | undefined {
  const busy = /:(\d+)(?: failed: port is already allocated|.*address already in use)/.exec(messageOf(error))?.[1];
  const port = ports.find(({ host }) => host === Number(busy));
  return port && portInUse(port.host, port.container);
}

export function engineMessageOf(error: unknown): string {
  return messageOf(error)
    .replace(/^\(HTTP code \d+\) [^-]*- /, '')
    .trim();
}
