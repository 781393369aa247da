// Results of format 1 held all that was in the outputs, and were stored with fewer checks. These are made up for here.

import { outputHolding } from '../../analysis/keys/outputs';
import { portablePath } from '../../analysis/paths';
import { isSource } from '../../analysis/patterns/sources';
import type { Task } from '../../analysis/resolved';
import type { Entry } from '../../cache/entry';
import type { Store } from '../../cache/store';
import { fileHolds } from '../../system/search';
import type { FileEntry, Snapshot } from '../../workspace/scan/snapshot';
import type { Plan } from '../plan/plan';
import { isNamedOutput, missingOutputOf } from '../plan/task-paths';
import { filesOf } from './entries';

/** Whether a task's state or entry of format 1 may stand for a run, as far as the task and its outputs tell. */
export function isLegacyResultSound(task: Task, sources: Snapshot, outputs: readonly FileEntry[]): boolean {
  const mayHaveEditedUnseen = sources.items.some(({ path }) => outputHolding(task, path) && !isNamedOutput(task, path));
  return !mayHaveEditedUnseen && !missingOutputOf(task, outputs);
}

/** Whether it is known to hold only what the task wrote, and no other checkout's path. */
export async function isLegacyEntryPortable(
  { plan, store }: { plan: Plan; store: Store },
  task: Task,
  entry: Entry,
): Promise<boolean> {
  const files = filesOf(task, entry).filter(({ kind }) => kind !== 'folder');
  const isDepSource = ({ path }: FileEntry) => plan.inheritedBy(task).some(({ sources }) => isSource(sources, path));
  // A template has outputs in common with those that extend it, and never runs.
  const hasSharers = plan.projectPaths.sharersOf(task).some(({ definition }) => definition !== task.definition.base);
  if (!entry.shareable || hasSharers || files.some(isDepSource)) return false;
  for (const { path, kind, content } of files) {
    const output = outputHolding(task, path);
    if (!output || output.isRelocatable) continue;
    // It does not say where it was made, so any other absolute path that ends like the output's counts.
    const end = `/${portablePath(plan.workspace, output.path)}`.replace(/[^\w/]/g, '\\$&');
    const mention = new RegExp(`(?<![\\w./:~}-])/[^\\0\\n"']{1,300}?${end}(?![\\w.-])`, 'g');
    const isForeign = (text: string) => text.match(mention)?.some((found) => !found.endsWith(output.path)) ?? false;
    if (
      kind === 'link' ? isForeign(content) : await fileHolds(store.blobFile(content), isForeign, 1024).catch(() => true)
    )
      return false;
  }
  return true;
}
