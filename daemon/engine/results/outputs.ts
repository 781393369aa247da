import path from 'node:path';
import { isWithin, portablePath } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import { isSource } from '../../analysis/sources';
import { blobsOf, type Entry, type StoredFile } from '../../cache/entry';
import { copyFile } from '../../cache/store';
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
import type { Parts } from '../parts';
import type { Plan } from '../plan/plan';
import { exportedPaths } from './fingerprinter';
import type { LockRequest } from './locks';

/** A task's outputs in the workspace, and the rules for changing them. The caller holds `claim()`. */
export class Outputs {
  readonly #trash: TrashBag;
  #readers: Task[] | undefined;

  constructor(
    readonly parts: Parts,
    readonly plan: Plan,
    readonly task: Task,
  ) {
    this.#trash = new TrashBag({ trash: path.join(parts.home, 'trash'), workspace: parts.workspace });
  }

  get notes(): string[] {
    return this.#trash.note ? [this.#trash.note] : [];
  }

  /** To write the outputs; with `reading`, also to run the task. */
  claim({ reading }: { reading: boolean }): LockRequest {
    const { task } = this;
    const pathsOf = ({ outputs }: Task) => outputs.map((output) => output.path);
    // A continuous task would hold its locks for ever, and it expects files to change under it.
    const holdsFiles = !(reading && task.continuous);
    return {
      task: task.name,
      id: taskIdOf(task),
      isBrief: !reading,
      writes: holdsFiles ? pathsOf(task) : [],
      reads: holdsFiles && reading ? this.plan.inheritedBy(task).flatMap(pathsOf) : [],
    };
  }

  holds(target: string): boolean {
    return this.task.outputs.some((output) => isWithin(output.path, target));
  }

  /** A source of the task or of its deps, or a build file: the user's work, even where it is an output too. */
  isUsersWork(target: string): boolean {
    if (this.plan.model.files.has(target)) return true;
    this.#readers ??= [this.task, ...this.plan.inheritedBy(this.task)];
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
    const { store } = this.parts;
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
    const { store, states } = this.parts;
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
    const writers = this.plan
      .writersOf(target)
      .filter((writer) => writer !== reader && !isSource(writer.sources, target));
    return writers.length > 0 && this.plan.inheritedBy(reader).some((dep) => writers.includes(dep));
  }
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

/** The same for a task under any prefix and from any root file. */
export function taskIdOf({ directory, definition: { instance, key } }: Task): string {
  // `with` makes several tasks of one definition.
  return JSON.stringify([directory, instance.file.path, key.value, ...instance.inputs]);
}
