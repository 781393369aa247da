// `swage store` and `swage restore`: a folder with one archive for each task, and an index.

import fs from 'node:fs';
import path from 'node:path';
import { messageOf, UserError } from '../../../schema/errors';
import type { Result } from '../../../schema/protocol';
import { readArchive, writeArchive } from '../../cache/archive';
import { ARCHIVE_SUFFIX, openArchive } from '../../cache/backends';
import { type Entry, SHA256 } from '../../cache/entry';
import { imageOf } from '../../cache/key';
import type { Store } from '../../cache/store';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { NO_RESULT } from '../../cache/task-states';
import { readJson, removeFile, temporaryBeside, writeAtomically } from '../../system/files';
import type { Plan } from '../plan/plan';
import { entryOfOutputs, restoreAroundSources } from '../results/carried-outputs';
import { localKeyOf } from '../results/entries';
import type { PlanImages } from '../results/images';
import type { Outputs, OutputsOf } from '../results/outputs';
import { type Progress, progressOf } from '../runtime/progress';

const FORMAT = 1;
const INDEX = 'swage-store.json';

interface Index {
  version: number;
  /** Keys by task name. */
  tasks: Record<string, string>;
  /** Digests by image name, without which another machine could not work the keys out. */
  images: Record<string, string>;
}

interface Uses {
  plan: Plan;
  images: PlanImages;
  outputsOf: OutputsOf;
  store: Store;
  states: StateFiles<TaskState>;
}

export async function storeResults(uses: Uses, folder: string, progress: Progress): Promise<Result<'cache.store'>> {
  const { plan, images, outputsOf, store } = uses;
  const before = readJson<Index>(path.join(folder, INDEX));
  const index: Index = before?.version === FORMAT ? before : { version: FORMAT, tasks: {}, images: {} };
  const keys = new Map(Object.entries(index.tasks));
  const stored: string[] = [];
  for (const task of plan.tasks) {
    if ([task, ...plan.inheritedBy(task)].some(({ secrets }) => secrets.length)) continue;
    const ofTask = progressOf(task, progress);
    const unlock = await outputsOf(task).lock(ofTask);
    const entry = await entryOfOutputs(uses, task, ofTask).finally(unlock);
    if (!entry) continue;
    const file = path.join(folder, entry.key + ARCHIVE_SUFFIX);
    const temporary = temporaryBeside(file);
    try {
      await writeArchive(store, entry, temporary, ofTask);
      fs.renameSync(temporary, file);
    } finally {
      removeFile(temporary);
    }
    const replaced = keys.get(task.name);
    if (replaced && replaced !== entry.key && SHA256.test(replaced))
      fs.rmSync(path.join(folder, replaced + ARCHIVE_SUFFIX), { force: true });
    keys.set(task.name, entry.key);
    stored.push(task.name);
  }
  for (const name of plan.order.flatMap((work) => imageOf(work) ?? [])) {
    const digest = images.digestOf(name);
    if (digest) index.images[name] = digest;
  }
  writeAtomically(path.join(folder, INDEX), JSON.stringify({ ...index, tasks: Object.fromEntries(keys) }, null, 2));
  return { tasks: stored };
}

export async function restoreResults(uses: Uses, folder: string, progress: Progress): Promise<Result<'cache.restore'>> {
  const index = readJson<Index>(path.join(folder, INDEX));
  // A CI job's first run has nothing to restore, and that is no failure.
  if (!index) return { tasks: [], failed: 0, notes: [`${folder} holds nothing that "swage store" wrote`] };
  if (index.version !== FORMAT) throw new UserError(`${folder} was written by a later version of Swage`);

  const { plan, images, outputsOf, store } = uses;
  for (const [name, digest] of Object.entries(index.images))
    if (!images.digestOf(name)) images.noteDigest(name, digest);
  const result: Result<'cache.restore'> = { tasks: [], failed: 0, notes: [] };
  for (const task of plan.tasks) {
    const key = Object.hasOwn(index.tasks, task.name) ? index.tasks[task.name] : undefined;
    if (!key || !SHA256.test(key)) continue;
    const outputs = outputsOf(task);
    const ofTask = progressOf(task, progress);
    const unlock = await outputs.lock(ofTask);
    try {
      const archive = openArchive(path.join(folder, key + ARCHIVE_SUFFIX), progress.signal);
      const entry = await readArchive(store, archive, ofTask, 'unpacking');
      if (entry.key !== key) throw new Error('its archive was stored under another key');
      await restoreEntry(uses, outputs, entry, ofTask);
      result.tasks.push(task.name);
      result.notes.push(...outputs.notes);
    } catch (error) {
      result.notes.push(`${task.name} was not restored: ${messageOf(error)}`);
      result.failed++;
    } finally {
      unlock();
    }
  }
  return result;
}

async function restoreEntry(
  { plan, store, states }: Uses,
  outputs: Outputs,
  entry: Entry,
  progress: Progress,
): Promise<void> {
  const { task } = outputs;
  const { now } = await restoreAroundSources(outputs, entry, progress);
  // This checkout now stands where the one that stored it did, leftovers included.
  const { local } = entry;
  store.putEntry(local ? { ...entry, key: localKeyOf(local.key, plan.workspace) } : entry);
  if (local?.lineage)
    states.set(task.name, {
      ...NO_RESULT,
      failed: states.get(task.name)?.failed,
      outputsDigest: now.digest,
      lineage: local.lineage,
    });
}
