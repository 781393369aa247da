import { codeOf, messageOf } from '../../../schema/errors';
import type { EndPhase } from '../../../schema/reports';
import { isTaskEnd, TaskEnd } from '../../engine/runtime/task-end';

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
        ? 'You may not open its socket; ask to be put in its group'
        : 'Is it running? Start it, or set DOCKER_HOST';
    return new TaskEnd(phase, `cannot reach Docker at ${url} (${codeOf(error)}). ${advice}`);
  }
  const message = engineMessageOf(error);
  const port = /:(\d+)(?: failed: port is already allocated|.*address already in use)/.exec(message)?.[1];
  if (port)
    return new TaskEnd(
      phase,
      `port ${port} is already in use on this machine. Free it, or publish another, as in "${Number(port) + 1}:${port}"`,
    );
  return new TaskEnd(phase, `Docker: ${message}`);
}

export function engineMessageOf(error: unknown): string {
  return messageOf(error)
    .replace(/^\(HTTP code \d+\) [^-]*- /, '')
    .trim();
}
