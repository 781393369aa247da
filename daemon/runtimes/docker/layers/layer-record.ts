// What a layer holds. The record is written last, so a layer without one is half made.

import fs from 'node:fs';
import path from 'node:path';
import type { Tree } from '../../../engine/runtime/places';
import { inFolderOf, readJson } from '../../../system/files';
import { isOverdue, yieldToEventLoop } from '../../../system/pace';
import type { FileEntry } from '../../../workspace/scan/snapshot';

const ROWS_PER_WRITE = 2000;

export interface LayerContent {
  /** The tree's own folder first, and each folder just before all that is in it. */
  items: Tree['items'];
  /** Host paths that it hides in the layer below. */
  hidden: string[];
}

/** The path is what follows the tree's own. */
type Row = [path: string, signature: string];

export async function writeRecord(file: string, treePath: string, items: readonly FileEntry[]): Promise<void> {
  const unfinished = `${file}.new`;
  inFolderOf(file, () => fs.writeFileSync(unfinished, '['));
  for (let start = 0; start < items.length; start += ROWS_PER_WRITE) {
    const rows = items.slice(start, start + ROWS_PER_WRITE).map((item) => JSON.stringify(rowOf(treePath, item)));
    await fs.promises.appendFile(unfinished, (start ? ',' : '') + rows.join());
  }
  fs.appendFileSync(unfinished, ']');
  fs.renameSync(unfinished, file);
}

/** What a layer must hold to show the tree when it lies on the recorded one. */
export async function differenceFrom(file: string, tree: Tree): Promise<LayerContent | undefined> {
  const rows = readJson<Row[]>(file);
  if (!Array.isArray(rows) || !rows.length) return undefined;
  const gone = new Map(rows);
  const folders = new Set<string>();
  const chosen = new Set([tree.path]);
  const choose = (hostPath: string) => {
    for (let step = hostPath; !chosen.has(step); step = path.dirname(step)) chosen.add(step);
  };
  for (const item of tree.items) {
    if (isOverdue()) await yieldToEventLoop();
    const [name, signature] = rowOf(tree.path, item);
    if (gone.get(name) !== signature) choose(item.path);
    if (item.kind === 'folder') folders.add(item.path);
    gone.delete(name);
  }
  // What lies in a folder that is gone is hidden with it.
  const hidden = [...gone.keys()].map((name) => tree.path + name).filter((each) => folders.has(path.dirname(each)));
  for (const hostPath of hidden) choose(path.dirname(hostPath));
  return { items: tree.items.filter((item) => chosen.has(item.path)), hidden };
}

function rowOf(treePath: string, { path: hostPath, kind, mode, content }: FileEntry): Row {
  return [hostPath.slice(treePath.length), `${kind} ${mode & 0o777} ${content}`];
}
