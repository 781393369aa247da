// What a layer holds. The record is written last, so a layer without one is half made.

import path from 'node:path';
import type { Tree } from '../../../engine/runtime/places';
import { readLargeJson, writeAtomically } from '../../../system/files';
import { jsonPieces } from '../../../system/json';
import { isOverdue, yieldToEventLoop } from '../../../system/pace';
import type { FileEntry } from '../../../workspace/scan/snapshot';

export interface LayerContent {
  /** The tree's own folder first, and each folder just before all that is in it. */
  items: Tree['items'];
  /** Host paths that it hides in the layer below. */
  hidden: string[];
}

/** The path is what follows the tree's own. */
type Row = [path: string, signature: string];

export function writeRecord(file: string, treePath: string, items: readonly FileEntry[]): void {
  writeAtomically(file, jsonPieces(items.map((item) => rowOf(treePath, item))));
}

/** What a layer must hold to show the tree when it lies on the recorded one. */
export async function differenceFrom(file: string, tree: Tree): Promise<LayerContent | undefined> {
  const rows = readLargeJson<Row[]>(file);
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
