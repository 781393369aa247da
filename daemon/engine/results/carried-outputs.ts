// Outputs that are carried to another checkout as they are, whatever the keys there.

import { UserError } from '../../../schema/errors';
import { resolvePortable } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import type { Entry, StoredFile } from '../../cache/entry';
import { digestsOf } from '../../cache/key';
import type { Store } from '../../cache/store';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { sha256 } from '../../system/hash';
import { type FileEntry, type Snapshot, signatureOf } from '../../workspace/scan/snapshot';
import type { Plan } from '../plan/plan';
import { objectionToOutputs, staysOnEngine } from '../plan/task-paths';
import type { Progress } from '../runtime/progress';
import { filesOf, localKeyOf, storedFilesOf } from './entries';
import type { Outputs, OutputsOf } from './outputs';
import { damageTo } from './task-result';

interface Uses {
  plan: Plan;
  outputsOf: OutputsOf;
  store: Store;
  states: StateFiles<TaskState>;
}

/** The task's result. If that is not stored or has been altered, its files under a key that nothing can hit. */
export async function entryOfOutputs(
  { plan, outputsOf, store, states }: Uses,
  task: Task,
  progress: Progress,
): Promise<Entry | undefined> {
  if (staysOnEngine(task)) return undefined;
  const outputs = outputsOf(task);
  const [state, all] = [states.get(task.name), await outputs.scan()];
  const keys =
    state?.key && !damageTo(task, state, all).length ? [state.key, localKeyOf(state.key, plan.workspace)] : [];
  const inPlace = (file: StoredFile) => {
    const item = all.get(resolvePortable(task.directory, file.path));
    return item && signatureOf(item) === signatureOf(file) ? item : [];
  };
  const add = async (items: readonly FileEntry[]) => {
    const { changed } = await store.addFiles(
      items.filter(({ kind }) => kind === 'file'),
      progress,
    );
    if (changed) throw new UserError(`${changed.path} changed while it was being stored`);
  };
  for (const key of keys) {
    const entry = store.entry(key);
    const items = entry?.outputs.flatMap(inPlace);
    if (items && items.length === entry?.outputs.length) return add(items).then(() => entry);
  }

  const ownership = outputs.ownership();
  const own = all.filter((item) => ownership.wasWritten(item.path) && !ownership.isOwnSource(item.path));
  if (!own.items.length) return undefined;
  await add(own.items);
  const { identity } = digestsOf(task, plan.workspace);
  const key = sha256(`unkeyed ${identity} ${own.digest}`);
  return { key, task: task.name, identity, createdAt: Date.now(), shareable: false, outputs: storedFilesOf(own) };
}

/** The entry may have been made from other sources. Those stay as they are, and are `spared`; the rest is put back. */
export async function restoreAroundSources(
  outputs: Outputs,
  entry: Entry,
  progress: Progress,
): Promise<{ now: Snapshot; spared: string[] }> {
  const { task } = outputs;
  const wanted = filesOf(task, entry);
  const objection = objectionToOutputs(task, wanted);
  if (objection) throw new Error(objection);
  const changes = outputs.changesTo(wanted, await outputs.scan());
  const spared = new Set(outputs.protectedFrom(changes).map((item) => item.path));
  const remove = changes.remove.filter((item) => !spared.has(item.path));
  const create = changes.create.filter((item) => item.kind === 'folder' || !spared.has(item.path));
  const now = await outputs.restore({ remove, create }, create, progress);
  if (!now) throw new Error('one of its files is damaged');
  return { now, spared: [...spared] };
}
