import path from 'node:path';
import { isWithin, portablePath } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import { isSource } from '../../analysis/sources';
import { blobsOf, type Entry, type StoredFile } from '../../cache/entry';
import type { Store } from '../../cache/store';
import { copyFile } from '../../cache/store';
import type { StateFiles, TaskState } from '../../cache/task-states';
import type { Owner } from '../../system/owner';
import { type FileEntry, type Snapshot, signatureOf } from '../../workspace/scan/snapshot';
import {
  applyChanges,
  type Changes,
  changesBetween,
  linkAbove,
  objectionTo,
  type Rewrite,
} from '../../workspace/write/rewrite';
import { TrashBag } from '../../workspace/write/trash';
import type { Plan } from '../plan/plan';
import { exportedPaths, taskIdOf } from '../plan/task-paths';
import type { Progress } from '../runtime/progress';
import type { Locks } from './locks';
import type { PlanFiles } from './plan-files';

interface Uses {
  plan: Plan;
  files: PlanFiles;
  store: Store;
  states: StateFiles<TaskState>;
  locks: Locks;
  home: string;
}

export type OutputsOf = (task: Task) => Outputs;

/** A task's outputs in the workspace, and the rules for changing them. The caller holds `lock`. */
export class Outputs {
  readonly #trash: TrashBag;
  #readers: Task[] | undefined;

  constructor(
    readonly uses: Uses,
    readonly task: Task,
  ) {
    this.#trash = new TrashBag({ trash: path.join(uses.home, 'trash'), workspace: uses.plan.workspace });
  }

  get notes(): string[] {
    return this.#trash.note ? [this.#trash.note] : [];
  }

  scan(): Promise<Snapshot> {
    return this.uses.files.outputs(this.task);
  }

  /** To change the outputs without running the task. Resolves to the function that unlocks. */
  lock(progress: Progress): Promise<() => void> {
    const { task } = this;
    const request = { task: task.name, id: taskIdOf(task), isBrief: true, writes: pathsOf(task), reads: [] };
    return this.uses.locks.acquire(request, progress);
  }

  /** Also keeps others from changing the outputs of its deps. */
  lockToRun(supervisor: Owner | undefined, progress: Progress): Promise<() => void> {
    const { task } = this;
    // A continuous task would hold its locks for ever, and it expects files to change under it.
    const paths = task.continuous
      ? { writes: [], reads: [] }
      : { writes: pathsOf(task), reads: this.uses.plan.inheritedBy(task).flatMap(pathsOf) };
    return this.uses.locks.acquire({ task: task.name, id: taskIdOf(task), supervisor, ...paths }, progress);
  }

  holds(target: string): boolean {
    return this.task.outputs.some((output) => isWithin(output.path, target));
  }

  /** A source of the task or of its deps, or a build file: the user's work, even where it is an output too. */
  isUsersWork(target: string): boolean {
    if (this.uses.plan.model.files.has(target)) return true;
    this.#readers ??= [this.task, ...this.uses.plan.inheritedBy(this.task)];
    return this.#readers.some((reader) => isSource(reader.sources, target) && !this.#isMadeFor(reader, target));
  }

  /** What it would take to put an entry in place, or why that cannot be done. */
  changesTo(entry: Entry, current: Snapshot): Changes | string {
    const changes = this.#allChangesTo(entry, current);
    if (typeof changes === 'string') return changes;
    const source = changes.remove.find((item) => item.kind !== 'folder' && this.isUsersWork(item.path));
    return source ? `restoring would replace the source ${portablePath(this.task.directory, source.path)}` : changes;
  }

  /** For an entry that may have been made from other sources: those stay as they are, and the rest is put back. */
  changesAroundSources(entry: Entry, current: Snapshot): Changes | string {
    const changes = this.#allChangesTo(entry, current);
    if (typeof changes === 'string') return changes;
    return {
      remove: changes.remove.filter((item) => !this.isUsersWork(item.path)),
      create: changes.create.filter((item) => item.kind === 'folder' || !this.isUsersWork(item.path)),
    };
  }

  /** Nothing is touched unless every blob is whole. */
  async restore(entry: Entry, changes: Changes): Promise<boolean> {
    const { store } = this.uses;
    for (const hash of blobsOf({ ...entry, outputs: changes.create }).keys())
      if (!(await store.verifyBlob(hash))) return false;
    await this.apply(changes, (item, to) => copyFile(store.blobFile(item.content), to, item.size));
    return true;
  }

  /** Removes all but the user's work. Returns the outputs that something was removed from. */
  async remove(current: Snapshot, roots: string[]): Promise<string[]> {
    const reachable = roots.filter((root) => !linkAbove(root));
    const doomed = current.items.filter(
      (item) => reachable.some((root) => isWithin(root, item.path)) && !this.isUsersWork(item.path),
    );
    await this.apply(changesBetween(doomed, []), () => {});
    return reachable.filter((root) => doomed.some((item) => isWithin(root, item.path)));
  }

  apply(changes: Changes, provide: Rewrite['provide']): Promise<void> {
    return applyChanges(changes, { provide, isOurs: this.ownership(), trash: this.#trash });
  }

  /** Tells whether the task wrote an item or the cache holds a copy. */
  ownership(): (item: FileEntry) => boolean {
    const { store, states } = this.uses;
    const { outputs, foreign } = states.get(this.task.name) ?? {};
    return (item) => {
      const [name, signature] = [portablePath(this.task.directory, item.path), signatureOf(item)];
      if (foreign?.[name] === signature) return false;
      return outputs?.[name] === signature || (item.kind === 'file' && store.hasBlob(item.content));
    };
  }

  itemsOf(entry: Entry): FileEntry[] {
    return entry.outputs.map((item) => ({ ...item, path: path.resolve(this.task.directory, item.path) }));
  }

  #allChangesTo(entry: Entry, current: Snapshot): Changes | string {
    const wanted = this.itemsOf(entry);
    return objectionTo(wanted, exportedPaths(this.task)) ?? changesBetween(current.items, wanted);
  }

  /** Whether one of the reader's own deps generates the path, as when `dist` is in the `src` of a later step. */
  #isMadeFor(reader: Task, target: string): boolean {
    const writers = this.uses.plan
      .writersOf(target)
      .filter((writer) => writer !== reader && !isSource(writer.sources, target));
    return writers.length > 0 && this.uses.plan.inheritedBy(reader).some((dep) => writers.includes(dep));
  }
}

function pathsOf({ outputs }: Task): string[] {
  return outputs.map((output) => output.path);
}

export function storedItemsOf(snapshot: Snapshot): StoredFile[] {
  return snapshot.items.map(({ path: itemPath, kind, content, mode, size }) => ({
    path: portablePath(snapshot.base, itemPath),
    kind,
    content,
    mode: mode & 0o777,
    size: kind === 'file' ? size : 0,
  }));
}
