import { messageOf } from '../../schema/errors';
import type { Workload } from '../../schema/reports';
import { ignore, sleep } from '../system/async';

/** An engine goes on listing a container as running for a moment after it has cut its streams. */
const LOOKS = 10;
const LOOK_PAUSE_MS = 300;

export interface Ended {
  kind: 'shell' | 'log';
  exitCode: Promise<number>;
  /** As it was when the stream opened. A sandbox has none. */
  workload: Workload | undefined;
  list(): Promise<Workload[]>;
  signal: AbortSignal;
}

/** Why a terminal or a container's log has ended, as a sentence. An engine tells only that it has. */
export async function whyEnded({ kind, exitCode, workload, list, signal }: Ended): Promise<string> {
  const { code, error } = await exitCode.then(
    (code) => ({ code, error: undefined }),
    (error) => ({ code: undefined, error: messageOf(error) }),
  );
  const isByUser = kind === 'shell' && code !== undefined && code < 128;
  for (let look = 0; workload && !isByUser && look < LOOKS; look++) {
    const listed = await list().catch(ignore);
    if (!listed) break;
    const fate = fateOf(
      workload,
      listed.find(({ id }) => id === workload.id),
    );
    if (fate) return fate;
    await sleep(LOOK_PAUSE_MS, signal);
  }
  return error ?? (kind === 'shell' ? `The shell exited with code ${code}.` : 'The engine has ended the log.');
}

function fateOf(before: Workload, now: Workload | undefined): string | undefined {
  const isGone = !now || /^(terminating|removing)$/i.test(now.phase);
  if (before.kind === 'task' && (isGone || now.lifetime === 'warm'))
    return `The container of task ${before.name} has gone: the task has ended, or the container was deleted.`;
  const name = before.id === before.name ? before.id : `${before.name} (${before.id})`;
  if (isGone) return `${name} was stopped or deleted.`;
  if ((now.restarts ?? 0) > (before.restarts ?? 0)) return `A container of ${name} has exited and is restarted.`;
  return /^running$/i.test(now.phase) ? undefined : `${name} is not running: ${now.phase}.`;
}
