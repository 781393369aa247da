// A task without outputs may have effects elsewhere, which are as its last run left them. A checkout knows that run by
// its own state. Workers each begin without one, so they note it beside the cache that they share.

import { randomUUID } from 'node:crypto';
import path from 'node:path';
import type { Task } from '../../analysis/resolved';
import { digestsOf } from '../../cache/key';
import type { Store } from '../../cache/store';
import { readNote, writeAtomically } from '../../system/files';
import type { Plan } from '../plan/plan';
import { mayHaveEffects } from '../plan/task-paths';

interface Uses {
  plan: Plan;
  store: Store;
}

/** Whether some worker has run the task since it last succeeded with this key. */
export function isOvertaken(uses: Uses, task: Task, key: string): boolean {
  const file = fileOf(uses, task);
  return !!file && (readNote(file) ?? key) !== key;
}

/** Before a task runs. The result is for its success, which counts unless another run has begun meanwhile. */
export function beginEffects(uses: Uses, task: Task): (key: string) => void {
  const [file, mark] = [fileOf(uses, task), randomUUID()];
  if (file) writeAtomically(file, mark);
  return (key) => {
    if (file) writeAtomically(file, readNote(file) === mark ? key : randomUUID());
  };
}

function fileOf({ plan, store }: Uses, task: Task): string | undefined {
  if (!plan.request.worker || !mayHaveEffects(task)) return undefined;
  return path.join(store.folder, 'effects', digestsOf(task, plan.workspace).identity);
}
