import fs from 'node:fs';
import path from 'node:path';
import { UserError } from '../../../schema/errors';
import { writeArchive } from '../../cache/archive';
import { Store } from '../../cache/store';
import type { Engine } from '../../engine/engine';
import type { Progress } from '../../engine/runtime/progress';
import { raw } from '../../system/file-names';
import { sha256 } from '../../system/hash';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { INDEXED_BYTES } from '../parcel';
import type { Sources } from './sources';

/** Copies what the store lacks, so that later edits are no part of the run. */
export async function packSources(
  { secrets, threads, plan }: ReturnType<Engine['plan']>,
  { items, isPrivate }: Sources,
  index: Buffer,
  staging: string,
  progress: Progress,
) {
  const held = new Set<string>();
  for (let at = 0; at < index.length; at += INDEXED_BYTES) held.add(index.toString('hex', at, at + INDEXED_BYTES));
  const changed = ({ path: file }: FileEntry) =>
    new UserError(`${path.relative(plan.workspace, file)} changed while it was being sent. Start the run again`);

  const privateFiles: Record<string, string> = {};
  const lacking = new Map<string, FileEntry>();
  for (const item of items) {
    if (item.kind !== 'file' || held.has(item.content.slice(0, 2 * INDEXED_BYTES))) continue;
    if (isPrivate(item) || (await secrets.isIn(item.path))) {
      const data = fs.readFileSync(raw(item.path));
      if (sha256(data) !== item.content) throw changed(item);
      privateFiles[item.content] = data.toString('base64');
    } else lacking.set(item.content, item);
  }
  const files = [...lacking.values()].filter(({ content }) => !(content in privateFiles));
  if (!files.length) return { privateFiles };

  const store = new Store(staging, threads);
  const added = await store.addFiles(files, progress);
  if (added.changed) throw changed(added.changed);
  const outputs = files.map(({ content, size }) => ({ path: '', kind: 'file' as const, content, mode: 0, size }));
  const archive = path.join(staging, 'archive');
  await writeArchive(
    store,
    { key: sha256(''), task: '', identity: '', createdAt: 0, shareable: false, outputs },
    archive,
    progress,
  );
  return { archive, privateFiles };
}
