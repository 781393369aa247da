import { hasEnded } from '../../schema/reports';
import type { RemoteRuntime } from '../engine/runtime/remote';

const MOST_RECORDS = 200;

/** Each record says itself when it expires, so no project's retention shortens another's. */
export async function removeOldRecords(runtime: RemoteRuntime): Promise<void> {
  const over = (await runtime.list()).filter(({ run, isAbandoned }) => isAbandoned || hasEnded(run.phase));
  for (const [index, { run, expiresAt }] of over.sort((a, b) => b.run.startedAt - a.run.startedAt).entries())
    if (index >= MOST_RECORDS || expiresAt <= Date.now()) await runtime.remove(run.id);
}
