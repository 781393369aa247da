import fs from 'node:fs';
import path from 'node:path';
import { isNeverOutput, isReportOf } from '../../analysis/outputs';
import type { Output, Task } from '../../analysis/resolved';
import { patternCovers } from '../../analysis/sources';
import { blobsOf } from '../../cache/entry';
import type { Store } from '../../cache/store';
import { copyFile } from '../../cache/store';
import { lstatIfPresent } from '../../system/files';
import type { Owner } from '../../system/owner';
import type { FileEntry, Snapshot } from '../../workspace/scan/snapshot';
import { signatureOf } from '../../workspace/scan/snapshot';
import type { Changes, Rewrite } from '../../workspace/write/rewrite';
import { applyChanges, changesBetween, linkAbove } from '../../workspace/write/rewrite';
import { TrashBag } from '../../workspace/write/trash';
import type { Plan } from '../plan/plan';
import { taskIdOf } from '../plan/task-paths';
import type { Progress } from '../runtime/progress';
import { backUp } from './backups';
import type { Locks } from './locks';
import { Ownership } from './ownership';
import type { PlanFiles } from './plan-files';
import type { Mark, Provenance } from './provenance';

interface Uses {
  plan: Plan;
  files: PlanFiles;
  provenance: Provenance;
  store: Store;
  locks: Locks;
  home: string;
  stateFolder: string;
}

export type OutputsOf = (task: Task) => Outputs;

/** What a run has left in its outputs. */
export interface RunOutputs {
  all: Snapshot;
  /** What the task wrote, in this run or an earlier one. */
  own: Snapshot;
  /** What this run wrote. */
  written: FileEntry[];
  /** Those of `own` that this run did not write. */
  leftovers: FileEntry[];
  /** Those of `own` that were the user's before a task wrote over them. */
  edited: FileEntry[];
  /** What no task wrote. */
  found: FileEntry[];
  /** None of the task's files were there before the run. */
  isFromNothing: boolean;
}

/** A task's outputs in the workspace, and the one way to change them. The caller holds a lock. */
export class Outputs {
  readonly #trash: TrashBag;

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

  ownership(): Ownership {
    return new Ownership(this.uses, this.task);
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
      : { writes: pathsOf(task), reads: this.uses.plan.inheritedBy(task).flatMap(readPathsOf) };
    return this.uses.locks.acquire({ task: task.name, id: taskIdOf(task), supervisor, ...paths }, progress);
  }

  /** Puts these in place of the task's own files. All else stays, unless it is in their way. */
  changesTo(wanted: FileEntry[], current: Snapshot): Changes {
    const ownership = this.ownership();
    const kinds = new Map(wanted.map(({ path, kind }) => [path, kind]));
    const isInTheWay = (target: string): boolean =>
      current.get(target) !== undefined &&
      ((kinds.get(target) ?? 'folder') !== 'folder' || isInTheWay(path.dirname(target)));
    const affected = current.items.filter(
      (item) => kinds.has(item.path) || ownership.isOwn(item) || isInTheWay(item.path),
    );
    return changesBetween(affected, wanted);
  }

  /** Nothing is touched unless every blob is whole. Returns the outputs as they then are. */
  async restore(changes: Changes, restored: FileEntry[]): Promise<Snapshot | undefined> {
    const { store, provenance } = this.uses;
    for (const hash of blobsOf({ outputs: changes.create }).keys())
      if (!(await store.verifyBlob(hash))) return undefined;
    await this.apply(changes, (item, to) => copyFile(store.blobFile(item.content), to, item.size));
    const now = await this.scan();
    const created = new Set(changes.create);
    const marks = restored
      .filter((item) => item.kind !== 'folder' || created.has(item))
      .map((item): [string, Mark] => [
        item.path,
        { signature: signatureOf(item), task: this.task.name, origin: 'made' },
      ]);
    provenance.record(this.task, new Map(marks), now);
    return now;
  }

  /** Empties these outputs of all but sources. Returns those that something was removed from, and the sources. */
  async empty(outputs: Output[]): Promise<{ emptied: Output[]; spared: FileEntry[] }> {
    const reachable = outputs.filter(
      ({ path: root, pattern }) => !linkAbove(pattern.glob ? path.join(root, '*') : root),
    );
    const isInside = (target: string) => reachable.some(({ pattern }) => patternCovers(pattern, target));
    const [current, ownership] = [await this.scan(), this.ownership()];
    const inside = current.items.filter((item) => isInside(item.path));
    const spared = new Set(inside.filter((item) => ownership.isProtected(item) && item.kind !== 'folder'));
    const doomed = inside.filter((item) => !spared.has(item) && !ownership.isOwnSource(item.path));
    // A repository goes only with a folder that the task made, as by cloning it.
    const isScratch = (target: string) =>
      path.basename(target) === '.git'
        ? doomed.some((item) => item.path === path.dirname(target) && ownership.isOwn(item))
        : isNeverOutput(target);
    for (const target of current.gaps.leftOut)
      if (isInside(target) && isScratch(target)) await this.#trash.take(target);
    await this.apply(changesBetween(doomed, []), () => {});
    const emptied = reachable.filter(({ pattern }) =>
      doomed.some((item) =>
        item.kind !== 'folder'
          ? patternCovers(pattern, item.path)
          : item.path === pattern.base && !lstatIfPresent(item.path),
      ),
    );
    return { emptied, spared: [...spared].filter((item) => !ownership.isOwnSource(item.path)) };
  }

  apply(changes: Changes, provide: Rewrite['provide']): Promise<void> {
    const ownership = this.ownership();
    return applyChanges(changes, { provide, isDisposable: (item) => ownership.isDisposable(item), trash: this.#trash });
  }

  /**
   * Gets the outputs ready for a run. Returns the function to call after it, whatever its end, which marks what the
   * task wrote. That is what has changed, unless a container tells the paths.
   */
  async beforeRun({ isInPlace }: { isInPlace: boolean }): Promise<(written?: Set<string>) => Promise<RunOutputs>> {
    const { task } = this;
    const resets = task.outputs.filter(({ reset }) => reset);
    if (resets.length) await this.empty(resets);
    if (task.outputs.some(({ isReport }) => isReport)) await this.#removeReports();
    for (const { path: folder, isFolder } of isInPlace ? task.outputs : [])
      if (isFolder) fs.mkdirSync(folder, { recursive: true });
    const [before, ownership] = [await this.scan(), this.ownership()];
    const isUsers = (item: FileEntry) =>
      item.kind === 'file' && !ownership.markOf(item) && !ownership.isOwnSource(item.path);
    const keepReplaced = await backUp(isInPlace ? before.items.filter(isUsers) : [], this.uses.stateFolder);
    const isFromNothing = !before.items.some((item) => item.kind !== 'folder' && ownership.isOwn(item));

    return async (told) => {
      const all = await this.scan();
      await keepReplaced(all, this.#trash);
      const written = told ?? new Set(all.writtenSince(before));
      const marks = ownership.marksAfterRun(
        before,
        all.items.filter((item) => written.has(item.path)),
      );
      this.uses.provenance.record(task, marks, all);
      return { ...this.#classify(all, written), isFromNothing };
    };
  }

  /** Those of an earlier run, which would otherwise be leftovers if this run has fewer. */
  async #removeReports(): Promise<void> {
    const [{ items }, ownership] = [await this.scan(), this.ownership()];
    const isReport = (item: FileEntry) => this.task.outputs.some((output) => isReportOf(output, item));
    const old = items.filter((item) => isReport(item) && ownership.isOwn(item) && ownership.isDisposable(item));
    await this.apply(changesBetween(old, []), () => {});
  }

  #classify(all: Snapshot, written: Set<string>): Omit<RunOutputs, 'isFromNothing'> {
    const ownership = this.ownership();
    const files = all.items.filter((item) => item.kind !== 'folder' && !ownership.isOwnSource(item.path));
    const own = new Set(files.filter((item) => ownership.isOwn(item)));
    const parents = new Set(all.items.map((item) => path.dirname(item.path)));
    // An empty folder holds nobody's work, and a task that makes it again leaves no trace of that.
    const isOwnFolder = (item: FileEntry) =>
      item.kind === 'folder' &&
      !parents.has(item.path) &&
      !ownership.isOwnSource(item.path) &&
      (ownership.isOwn(item) || !ownership.markOf(item));
    return {
      all,
      own: all.filter((item) => own.has(item) || isOwnFolder(item)),
      written: all.items.filter((item) => written.has(item.path)),
      leftovers: [...own].filter((item) => !written.has(item.path)),
      edited: [...own].filter((item) => ownership.markOf(item)?.origin === 'edited'),
      found: files.filter((item) => !ownership.markOf(item)),
    };
  }
}

function pathsOf({ outputs }: Task): string[] {
  return outputs.map((output) => output.path);
}

/** An install has a folder in each package, and locks them all, so one of them is enough to keep it out. */
function readPathsOf(dep: Task): string[] {
  return dep.definition.imported?.install ? [dep.outputs[0]?.path ?? dep.directory] : pathsOf(dep);
}
