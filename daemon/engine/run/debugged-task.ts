import { messageOf } from '../../../schema/errors';
import { onAbort } from '../../system/async';
import type { Debugging } from '../places/debug/debugging';
import type { Place } from '../runtime/places';
import { TaskEnd } from '../runtime/task-end';
import type { Execution } from './execution';

/** Lets a debugger in for as long as a task's commands run. */
export async function runDebugged(
  run: () => Promise<void>,
  debugging: Debugging,
  place: Place,
  execution: Execution,
): Promise<void> {
  const fail = (error: unknown) => execution.stop(new TaskEnd('failed', `it cannot be debugged: ${messageOf(error)}`));
  debugging.follow(place.attach?.bind(place), fail);
  try {
    await run().finally(onAbort(execution.signal, () => debugging.kill()));
  } finally {
    const { remark } = debugging;
    if (remark && !execution.signal.aborted) execution.note(remark);
    await debugging.close();
  }
}
