// Which of the deps' output folders a container may be given as a whole.

import { createHash } from 'node:crypto';
import { isWithin, overlap } from '../../analysis/paths';
import { mayHoldSources } from '../../analysis/patterns/sources';
import type { Task, Work } from '../../analysis/resolved';
import { raw } from '../../system/file-names';
import type { Snapshot } from '../../workspace/scan/snapshot';
import { unexportedPaths } from '../plan/task-paths';
import type { Tree } from '../runtime/places';

/** Sending this many bytes takes about as long as sending one more file. */
const BYTES_PER_FILE = 64 * 1024;

interface Measured extends Tree {
  files: number;
}

/** The scanner hands out the same snapshot while nothing changes, so an unchanged tree is gone through once. */
const measured = new WeakMap<Snapshot, Map<string, Measured | undefined>>();

/** `owners` are all whose files the task sees, and `outputs` has those of its deps. */
export function largeTrees(task: Task, owners: Work[], outputs: Map<Task, Snapshot>, fewestFiles: number): Tree[] {
  const volumes = owners.flatMap((owner) => (owner.kind === 'task' ? unexportedPaths(owner) : []));
  const trees: Tree[] = [];
  for (const [dep, snapshot] of outputs) {
    for (const { path, pattern } of dep.outputs) {
      const tree = pattern.glob ? undefined : treeIn(snapshot, path);
      if (!tree || tree.files < fewestFiles) continue;
      // What the task writes to its own files comes back, and they change from run to run.
      if (isWithin(path, task.directory) || hasFilesIn(task, path)) continue;
      if (volumes.some((volume) => overlap(volume, path))) continue;
      const leftOut = snapshot.gaps.leftOut.filter((each) => isWithin(path, each));
      const lacksSome = leftOut.some((each) => owners.some((owner) => hasFilesIn(owner, each, dep)));
      if (!lacksSome) trees.push(tree);
    }
  }
  return trees.filter(
    (tree, index) =>
      !trees.some((other, at) => isWithin(other.path, tree.path) && (other.path !== tree.path || at < index)),
  );
}

/** The items of a scan that lie in none of the trees. */
export function outside(trees: readonly Tree[], { items }: Snapshot): Snapshot['items'] {
  return trees.length ? items.filter((item) => !trees.some(({ path }) => isWithin(path, item.path))) : items;
}

/** With `except`, that task's outputs do not count. */
function hasFilesIn(work: Work, folder: string, except?: Task): boolean {
  const hasOutputs = work.kind === 'task' && work !== except && mayHoldSources(work.outputSet, folder);
  return hasOutputs || mayHoldSources(work.sources, folder);
}

function treeIn(snapshot: Snapshot, path: string): Measured | undefined {
  const known = measured.get(snapshot) ?? new Map<string, Measured | undefined>();
  measured.set(snapshot, known);
  if (!known.has(path)) known.set(path, measure(snapshot, path));
  return known.get(path);
}

function measure(snapshot: Snapshot, path: string): Measured | undefined {
  const items = snapshot.items.filter((item) => isWithin(path, item.path));
  if (items[0]?.path !== path || items[0].kind !== 'folder') return undefined;
  let digest: string | undefined;
  return {
    path,
    items,
    files: items.reduce((sum, { kind, size }) => sum + (kind === 'folder' ? 0 : 1 + size / BYTES_PER_FILE), 0),
    get digest() {
      if (digest) return digest;
      const hash = createHash('sha256');
      for (const item of items)
        hash.update(raw(`${item.path.slice(path.length)}\0${item.kind} ${item.mode & 0o777} ${item.content}\0`));
      digest = hash.digest('hex');
      return digest;
    },
  };
}
