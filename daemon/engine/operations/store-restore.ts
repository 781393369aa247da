// `swage store` and `swage restore`: a folder with one archive for each task, and an index.

import fs from 'node:fs';
import path from 'node:path';
import { messageOf, UserError } from '../../../schema/errors';
import type { Result } from '../../../schema/protocol';
import type { Task } from '../../analysis/resolved';
import { readArchive, writeArchive } from '../../cache/archive';
import { ARCHIVE_SUFFIX } from '../../cache/backends';
import { type Entry, SHA256 } from '../../cache/entry';
import { digestsOf, imageOf } from '../../cache/key';
import type { Store } from '../../cache/store';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { readJson, temporaryBeside, writeAtomically } from '../../system/files';
import { sha256 } from '../../system/hash';
import type { Plan } from '../plan/plan';
import { staysOnEngine } from '../plan/task-paths';
import type { PlanImages } from '../results/images';
import type { OutputsOf } from '../results/outputs';
import { storedItemsOf } from '../results/outputs';
import type { Progress } from '../runtime/progress';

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
  const stored: string[] = [];
  for (const task of plan.tasks) {
    const unlock = await outputsOf(task).lock(progress);
    const entry = await entryFor(uses, task).finally(unlock);
    if (!entry) continue;
    const file = path.join(folder, entry.key + ARCHIVE_SUFFIX);
    const temporary = temporaryBeside(file);
    await writeArchive(store, entry, temporary);
    fs.renameSync(temporary, file);
    const replaced = index.tasks[task.name];
    if (replaced && replaced !== entry.key && SHA256.test(replaced))
      fs.rmSync(path.join(folder, replaced + ARCHIVE_SUFFIX), { force: true });
    index.tasks[task.name] = entry.key;
    stored.push(task.name);
  }
  for (const name of plan.order.flatMap((work) => imageOf(work) ?? [])) {
    const digest = images.digestOf(name);
    if (digest) index.images[name] = digest;
  }
  writeAtomically(path.join(folder, INDEX), JSON.stringify(index, null, 2));
  return { tasks: stored };
}

/** The outputs as they are now: under their key if they are still its result, else under one that nothing can hit. */
async function entryFor({ plan, outputsOf, store, states }: Uses, task: Task): Promise<Entry | undefined> {
  if ([task, ...plan.inheritedBy(task)].some(({ secrets }) => secrets.length) || staysOnEngine(task)) return undefined;
  const [state, outputs] = [states.get(task.name), await outputsOf(task).scan()];
  const key = state?.outputsDigest === outputs.digest ? state.key : undefined;
  if (!key && !outputs.items.length) return undefined;
  for (const { kind, path: file, content, size } of outputs.items) {
    if (kind === 'file' && !(await store.addFile(file, content, size)))
      throw new UserError(`${file} changed while it was being stored`);
  }
  const { identity } = digestsOf(task, plan.workspace);
  const unkeyed = sha256(`unkeyed ${identity} ${outputs.digest}`);
  const fresh = {
    key: key ?? unkeyed,
    task: task.name,
    identity,
    createdAt: Date.now(),
    shareable: false,
    outputs: storedItemsOf(outputs),
  };
  return (key && store.entry(key)) || fresh;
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
    const key = index.tasks[task.name];
    if (!key || !SHA256.test(key)) continue;
    const outputs = outputsOf(task);
    const unlock = await outputs.lock(progress);
    try {
      const entry = await readArchive(store, fs.createReadStream(path.join(folder, key + ARCHIVE_SUFFIX)));
      if (entry.key !== key) throw new Error('its archive was stored under another key');
      store.putEntry(entry);
      const changes = outputs.changesAroundSources(entry, await outputs.scan());
      if (typeof changes === 'string') throw new Error(changes);
      if (await outputs.restore(entry, changes)) result.tasks.push(task.name);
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
