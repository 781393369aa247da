import { messageOf } from '../../../../schema/errors';
import type { Progress } from '../../../engine/runtime/progress';
import { sleep } from '../../../system/async';
import { hasStatus } from './api';

const RETRY_MS = 2000;

/** Repeats a write that a quota on the number of objects refuses. One on pods shows later, in their Job's events. */
export async function whenThereIsRoom<T>(
  { signal, activity }: Progress,
  write: () => Promise<T>,
  makeRoom?: () => void,
): Promise<T> {
  for (;;) {
    try {
      return await write();
    } catch (error) {
      const quota = hasStatus(error, 403) && /exceeded quota.*/.exec(messageOf(error));
      if (!quota) throw error;
      activity(`waiting: ${quota[0]}`);
      makeRoom?.();
      await sleep(RETRY_MS, signal);
    }
  }
}
