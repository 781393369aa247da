// Brings a remote run's outputs into the workspace, by the rules of a restore.

import fs from 'node:fs';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { extract } from 'tar-stream';
import { EXIT_NOT_FOUND, messageOf, UserError } from '../../../schema/errors';
import type { Caller } from '../../../schema/protocol';
import type { Fetched } from '../../../schema/remote';
import { hasEnded } from '../../../schema/reports';
import { lookUp } from '../../analysis/names';
import type { Task } from '../../analysis/resolved';
import { shownPath } from '../../analysis/shown';
import { blobsOf, decodeEntry, type Entry, SHA256 } from '../../cache/entry';
import { digestsOf } from '../../cache/key';
import type { Engine } from '../../engine/engine';
import { defaultRequest } from '../../engine/plan/requests';
import { restoreAroundSources } from '../../engine/results/carried-outputs';
import { type Progress, progressOf } from '../../engine/runtime/progress';
import { type ReadStore, WORKER } from '../../engine/runtime/remote';
import { ignore } from '../../system/async';
import type { FollowedRun } from './followed-run';

/** Their names go on one command line. */
const FILES_PER_READ = 1000;

type Uses = ReturnType<Engine['plan']>;

export async function fetchOutputs(
  engine: Engine,
  run: FollowedRun,
  caller: Caller,
  names: string[] | undefined,
  progress: Progress,
): Promise<Fetched> {
  const { id, record, sighting, runtime } = run;
  if (!hasEnded(record.phase)) throw new UserError(`${id} has not ended. "swage logs -f ${id}" waits for it`);
  const { root } = engine.project(caller.file).model();
  const keys = new Map(Object.entries(sighting.outputs).filter(([, key]) => SHA256.test(key)));
  const wanted = names?.length
    ? names.map((name) => lookUp(root, 'task', name).target?.name ?? name)
    : [...keys.keys()];
  const absent = wanted.find((name) => !keys.has(name));
  if (absent) throw new UserError(`${id} has kept no outputs of "${absent}"`, { exitCode: EXIT_NOT_FOUND });

  const known = wanted.filter((name) => lookUp(root, 'task', name).target);
  const unknown = wanted.filter((name) => !known.includes(name));
  const fetched: Fetched = {
    tasks: [],
    failed: unknown.map((name) => ({ name, error: 'this project has no such task' })),
  };
  if (!known.length) return fetched;
  const uses = engine.plan({ ...defaultRequest(caller), names: known });
  const tasks = uses.plan.tasks.filter(({ name }) => known.includes(name));

  progress.activity('fetching outputs');
  const entries = await runtime.readStore(id, progress, async (read) => {
    const found = new Map<Task, Entry | UserError>();
    for (const task of tasks) {
      // Any other failure is the pod's, and another may do.
      const ifGone = (error: Error) =>
        /no longer/.test(error.message) ? new UserError(error.message) : Promise.reject(error);
      found.set(task, await download(uses, read, task, keys.get(task.name) ?? '').catch(ifGone));
    }
    return found;
  });
  for (const [task, entry] of entries) {
    const { name } = task;
    try {
      if (entry instanceof UserError) throw entry;
      fetched.tasks.push({ name, notes: await putInPlace(uses, task, entry, progressOf(task, progress)) });
    } catch (error) {
      progress.signal.throwIfAborted();
      fetched.failed.push({ name, error: messageOf(error) });
    }
  }
  return fetched;
}

/** Of its files, only those travel that the local cache lacks. */
async function download({ store, plan }: Uses, read: ReadStore, task: Task, key: string): Promise<Entry | UserError> {
  let entry: Entry | undefined;
  await readEach(read, [`entries/${key}.json`], async (_, content) => {
    entry = decodeEntry(await buffer(content));
  });
  if (entry?.key !== key) return new UserError('its entry in the store is damaged, or of a later format');
  if (entry.identity !== digestsOf(task, plan.workspace).identity)
    return new UserError("this project's task of that name is another one");
  const lacking = new Set<string>();
  for (const hash of blobsOf({ outputs: entry.outputs }).keys())
    if (!(await store.verifyBlob(hash))) lacking.add(`blobs/${hash.slice(0, 2)}/${hash}`);
  for (let at = 0, all = [...lacking]; at < all.length; at += FILES_PER_READ)
    await readEach(read, all.slice(at, at + FILES_PER_READ), async (name, content) => {
      if (!lacking.has(name)) throw new Error(`the store sent ${name} unasked`);
      await store.addBlob(path.posix.basename(name), (to) => pipeline(content, fs.createWriteStream(to)));
    });
  return entry;
}

async function readEach(
  read: ReadStore,
  files: string[],
  take: (name: string, content: AsyncIterable<Buffer>) => Promise<void>,
): Promise<void> {
  const [zipped, archive] = [createGunzip(), extract()];
  pipeline(zipped, archive).catch(ignore);
  const reading = read(files, zipped).then(() => zipped.end());
  const taking = async () => {
    for await (const member of archive) await take(member.header.name, member as AsyncIterable<Buffer>);
  };
  await Promise.all([reading, taking()]).finally(() => zipped.destroy());
}

/** The entry stays out of the local cache: its key speaks of the worker's files and images, not of these. */
async function putInPlace({ outputsOf }: Uses, task: Task, entry: Entry, progress: Progress): Promise<string[]> {
  const outputs = outputsOf(task);
  const unlock = await outputs.lock(progress);
  const { spared } = await restoreAroundSources(outputs, entry, progress).finally(unlock);
  return [
    ...outputs.notes,
    ...spared.map((file) => `${shownPath(task, file)} is a source here, and was left as it is`),
    ...(entry.local?.checkout ? [`its outputs hold the worker's path, ${WORKER.root}, and may not work here`] : []),
  ];
}
