import type Docker from 'dockerode';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { onAbort } from '../../../system/async';

/** Creating a container may fill a volume, and removing one may empty it. */
const DEADLINE_MS = { reading: 60_000, changing: 600_000 };

type Modem = Docker['modem'];

/** Gives every request a time in which its answer must begin. The library's own timeout would cut quiet streams too. */
export function withDeadlines(docker: Docker, url: string): Docker {
  const dial: Modem['dial'] = docker.modem.dial.bind(docker.modem);
  docker.modem.dial = (request, callback) => {
    // These last as long as a container or an upload does, and their callers can abort them.
    if (request.file || /\/wait\b/.test(request.path)) return dial(request, callback);
    const graceMs = 1000 * (Number((request.options as { t?: number } | undefined)?.t) || 0);
    const ms = DEADLINE_MS[request.method === 'GET' ? 'reading' : 'changing'] + graceMs;
    const controller = new AbortController();
    let isLate = false;
    const timer = setTimeout(() => {
      isLate = true;
      controller.abort();
    }, ms).unref();
    const given = request.abortSignal;
    if (given) onAbort(given, () => controller.abort(given.reason));
    return dial({ ...request, abortSignal: controller.signal }, (error, result) => {
      clearTimeout(timer);
      const late = isLate && new TaskEnd('unknown', `Docker at ${url} did not answer within ${ms / 1000}s`);
      callback?.(late || error, result);
    });
  };
  return docker;
}
