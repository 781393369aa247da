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
import { readJson, temporaryBeside, writeAtomically } from '../../system/files';
import { sha256 } from '../../system/hash';
import type { Parts } from '../parts';
import type { Plan } from '../plan/plan';
import { Fingerprinter, staysOnEngine } from '../results/fingerprinter';
import { Outputs, storedItemsOf } from '../results/outputs';
import type { Progress } from '../runtime/runtime';

const FORMAT = 1;
const INDEX = 'swage-store.json';

interface Index {
  version: number;
  /** Keys by task name. */
  tasks: Record<string, string>;
  /** Digests by image name, without which another machine could not work the keys out. */
  images: Record<string, string>;
}

export async function storeResults(
  parts: Parts,
  plan: Plan,
  folder: string,
  progress: Progress,
): Promise<Result<'cache.store'>> {
  const inspector = new Fingerprinter(parts, plan);
  const before = readJson<Index>(path.join(folder, INDEX));
  const index: Index = before?.version === FORMAT ? before : { version: FORMAT, tasks: {}, images: {} };
  const stored: string[] = [];
  for (const task of plan.tasks) {
    const unlock = await parts.locks.acquire(new Outputs(parts, plan, task).claim({ reading: false }), progress);
    const entry = await entryFor(inspector, task).finally(unlock);
    if (!entry) continue;
    const file = path.join(folder, entry.key + ARCHIVE_SUFFIX);
    const temporary = temporaryBeside(file);
    await writeArchive(parts.store, entry, temporary);
    fs.renameSync(temporary, file);
    const replaced = index.tasks[task.name];
    if (replaced && replaced !== entry.key && SHA256.test(replaced))
      fs.rmSync(path.join(folder, replaced + ARCHIVE_SUFFIX), { force: true });
    index.tasks[task.name] = entry.key;
    stored.push(task.name);
  }
  for (const name of plan.order.flatMap((work) => imageOf(work) ?? [])) {
    const digest = inspector.imageDigest(name);
    if (digest) index.images[name] = digest;
  }
  writeAtomically(path.join(folder, INDEX), JSON.stringify(index, null, 2));
  return { tasks: stored };
}

/** The outputs as they are now: under their key if they are still its result, else under one that nothing can hit. */
async function entryFor(inspector: Fingerprinter, task: Task): Promise<Entry | undefined> {
  const { store, states, workspace } = inspector.parts;
  if ([task, ...inspector.plan.inheritedBy(task)].some(({ secrets }) => secrets.length) || staysOnEngine(task))
    return undefined;
  const [state, outputs] = [states.get(task.name), await inspector.outputs(task)];
  const key = state?.outputsDigest === outputs.digest ? state.key : undefined;
  if (!key && !outputs.items.length) return undefined;
  for (const { kind, path: file, content, size } of outputs.items) {
    if (kind === 'file' && !(await store.addFile(file, content, size)))
      throw new UserError(`${file} changed while it was being stored`);
  }
  const { identity } = digestsOf(task, workspace);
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

export async function restoreResults(
  parts: Parts,
  plan: Plan,
  folder: string,
  progress: Progress,
): Promise<Result<'cache.restore'>> {
  const index = readJson<Index>(path.join(folder, INDEX));
  // A CI job's first run has nothing to restore, and that is no failure.
  if (!index) return { tasks: [], failed: 0, notes: [`${folder} holds nothing that "swage store" wrote`] };
  if (index.version !== FORMAT) throw new UserError(`${folder} was written by a later version of Swage`);

  const inspector = new Fingerprinter(parts, plan);
  for (const [name, digest] of Object.entries(index.images))
    if (!inspector.imageDigest(name)) inspector.noteImage(name, digest);
  const result: Result<'cache.restore'> = { tasks: [], failed: 0, notes: [] };
  for (const task of plan.tasks) {
    const key = index.tasks[task.name];
    if (!key || !SHA256.test(key)) continue;
    const outputs = new Outputs(parts, plan, task);
    const unlock = await parts.locks.acquire(outputs.claim({ reading: false }), progress);
    try {
      const entry = await readArchive(parts.store, fs.createReadStream(path.join(folder, key + ARCHIVE_SUFFIX)));
      if (entry.key !== key) throw new Error('its archive was stored under another key');
      parts.store.putEntry(entry);
      const changes = outputs.changesAroundSources(entry, await inspector.outputs(task));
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
