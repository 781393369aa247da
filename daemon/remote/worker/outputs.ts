// Keeps a run's outputs on the store, for whoever fetches them.

import path from 'node:path';
import { messageOf } from '../../../schema/errors';
import type { RunRecord } from '../../../schema/reports';
import { portablePath } from '../../analysis/paths';
import { isSource } from '../../analysis/patterns/sources';
import type { Task } from '../../analysis/resolved';
import { shownPath } from '../../analysis/shown';
import { summarise } from '../../cache/reasons';
import type { Engine } from '../../engine/engine';
import { isHosted } from '../../engine/plan/hosted';
import { entryOfOutputs } from '../../engine/results/carried-outputs';
import { ignore } from '../../system/async';

type Uses = ReturnType<Engine['plan']>;

/** Gives the key of each task's entry, and notes in the record what was left out. */
export async function keepOutputs(uses: Uses, record: RunRecord): Promise<Record<string, string>> {
  const { plan, store } = uses;
  const records = new Map(record.tasks.map((task) => [task.name, task]));
  const keys = new Map<string, string>();
  for (const task of plan.tasks.filter((each) => each.outputs.length && isWanted(uses, each))) {
    const shown = records.get(task.name);
    if (!shown) continue;
    try {
      await refuseSecrets(uses, task);
      const entry = await entryOfOutputs(uses, task, { signal: new AbortController().signal, activity: ignore });
      if (!entry) continue;
      // Written anew, it counts as just used.
      store.putEntry(entry);
      keys.set(task.name, entry.key);
    } catch (error) {
      shown.notes = [...(shown.notes ?? []), uses.masks.hide(`its outputs cannot be fetched: ${messageOf(error)}`)];
    }
  }
  return Object.fromEntries(keys);
}

/** A formatter or a package manager may have changed sources, and a fetch replaces none. */
export function warningOfEdits({ plan }: Uses, changed: string[]): string[] {
  const isOutput = (file: string) => plan.paths.writersOf(file).some((task) => !isSource(task.sources, file));
  const names = changed.filter((file) => !isOutput(file)).map((file) => portablePath(plan.workspace, file));
  return names.length
    ? [`the run changed ${summarise(names)} in its own copy. Changes to sources do not come back`]
    : [];
}

/** Packages that were installed for a pod would take the place of those that work on the starter's machine. */
function isWanted({ plan }: Uses, task: Task): boolean {
  const isInstall = isHosted(task) && task.outputs.some((output) => path.basename(output.path) === 'node_modules');
  return plan.isAskedFor(task) || !isInstall;
}

async function refuseSecrets({ outputsOf, secrets, plan }: Uses, task: Task): Promise<void> {
  if (!plan.request.handedSecrets?.length) return;
  for (const { kind, path: file } of (await outputsOf(task).scan()).items)
    if (kind === 'file' && (await secrets.isIn(file))) throw new Error(`${shownPath(task, file)} holds a secret`);
}
