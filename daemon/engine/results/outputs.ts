import fs from 'node:fs';
import path from 'node:path';
import { isNeverOutput, isReportOf } from '../../analysis/keys/outputs';
import { isExcluded, patternCovers } from '../../analysis/patterns/sources';
import type { Output, Task } from '../../analysis/resolved';
import type { Store } from '../../cache/store';
import { DamagedBlob } from '../../cache/store';
import type { FileThreads } from '../../system/file-threads';
import { lstatIfPresent, removeTree } from '../../system/files';
import type { Listener } from '../../system/meter';
import type { Owner } from '../../system/owner';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import { isAbandoned } from '../../system/staging';
import { isSettled, type Stamp } from '../../system/stamps';
import type { Scanner } from '../../workspace/scan/scanner';
import type { FileEntry, ScannedEntry, Snapshot } from '../../workspace/scan/snapshot';
import { byPath } from '../../workspace/scan/snapshot';
import type { Changes, Rewrite } from '../../workspace/write/rewrite';
import { applyChanges, changesBetween, linkAbove } from '../../workspace/write/rewrite';
import { TrashBag } from '../../workspace/write/trash';
import { type Verdict, wholeFolders } from '../../workspace/write/whole-folders';
import type { Plan } from '../plan/plan';
import { taskIdOf } from '../plan/task-paths';
import type { Progress } from '../runtime/progress';
import { backUp } from './backups';
import type { Locks } from './locks';
import { Ownership } from './ownership';
import type { PlanFiles } from './plan-files';
import type { Origin, Provenance } from './provenance';

const GIT = `${path.sep}.git`;

interface Uses {
  plan: Plan;
  files: PlanFiles;
  provenance: Provenance;
  store: Store;
  scanner: Scanner;
  threads: FileThreads;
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
    // A worker's files are copies, and its trash goes with it.
    return this.#trash.note && !this.uses.plan.request.worker ? [this.#trash.note] : [];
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
    if (!current.items.length) return changesBetween([], wanted);
    const ownership = this.ownership();
    const wantedAt = byPath(wanted);
    const isInTheWay = (target: string): boolean =>
      current.get(target) !== undefined &&
      ((wantedAt.get(target)?.kind ?? 'folder') !== 'folder' || isInTheWay(path.dirname(target)));
    const affected = current.items.filter(
      (item) => wantedAt.has(item.path) || ownership.isOwn(item) || isInTheWay(item.path),
    );
    return changesBetween(affected, wanted);
  }

  /** The files that these changes would remove or replace, and that Swage never changes. */
  protectedFrom({ remove }: Changes): FileEntry[] {
    const ownership = remove.length ? this.ownership() : undefined;
    return remove.filter((item) => item.kind !== 'folder' && ownership?.isProtected(item));
  }

  /** Nothing is touched unless every blob is whole. Returns the outputs as they then are. */
  async restore(changes: Changes, restored: FileEntry[], listener: Listener): Promise<Snapshot | undefined> {
    const { store, scanner, provenance, threads } = this.uses;
    const copies: ScannedEntry[] = [];
    const provide: Rewrite['provide'] = async (files, placeOf, meter) => {
      const onCopy = ({ path, kind, content }: FileEntry, { mode, size, mtimeMs, ctimeMs, ino }: Stamp) =>
        copies.push({ path, kind, content, mode, size, mtimeMs, ctimeMs, ino, isSettled: false });
      await store.copyOut(files, { placeOf, onCopy, meter });
      // Nobody can write to a copy before now, so a stamp that is old enough by now will show any edit.
      const now = Date.now();
      for (const copy of copies) copy.isSettled = isSettled(copy, now);
    };
    try {
      await threads.during(changes.create.length, () => this.apply(changes, provide, listener, 'restoring'));
    } catch (error) {
      if (error instanceof DamagedBlob) return undefined;
      throw error;
    }
    scanner.learn(copies);
    const now = await this.scan();
    await this.#sweep(now);
    provenance.record(this.task, madeBy(changes, restored), now);
    if (isOverdue()) await yieldToEventLoop();
    return now;
  }

  /** Empties these outputs of all but sources. Returns those that something was removed from, and the sources. */
  async empty(outputs: Output[], listener?: Listener): Promise<{ emptied: Output[]; spared: FileEntry[] }> {
    const reachable = outputs.filter(
      ({ path: root, pattern }) => !linkAbove(pattern.glob ? path.join(root, '*') : root),
    );
    const isInside = (target: string) => reachable.some(({ pattern }) => patternCovers(pattern, target));
    const ownership = this.ownership();
    const trashed = await this.#trashStrayFolders(reachable, ownership);
    const current = await this.scan();
    await this.#sweep(current);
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
    await this.#remove(doomed, listener);
    // The scanner forgets what is gone.
    if (doomed.length) await this.scan();
    const emptied = reachable.filter(
      ({ pattern }) =>
        trashed.some((folder) => patternCovers(pattern, folder)) ||
        doomed.some((item) =>
          item.kind !== 'folder'
            ? patternCovers(pattern, item.path)
            : item.path === pattern.base && !lstatIfPresent(item.path),
        ),
    );
    return { emptied, spared: [...spared].filter((item) => !ownership.isOwnSource(item.path)) };
  }

  apply(changes: Changes, provide: Rewrite['provide'], listener?: Listener, verb = 'writing'): Promise<void> {
    // Where nothing is removed, the marks need not be read.
    const ownership = changes.remove.length ? this.ownership() : undefined;
    const isDisposable = (item: FileEntry) => !!ownership?.isDisposable(item);
    return applyChanges(changes, {
      provide,
      isDisposable,
      trash: this.#trash,
      threads: this.uses.threads,
      listener,
      verb,
    });
  }

  /**
   * Gets the outputs ready for a run. Returns the function to call after it, whatever its end, which marks what the
   * task wrote. That is what has changed, unless a container tells the paths.
   */
  async beforeRun(
    { isInPlace }: { isInPlace: boolean },
    listener: Listener,
  ): Promise<(written?: Set<string>) => Promise<RunOutputs>> {
    const { task } = this;
    const resets = task.outputs.filter(({ reset }) => reset);
    if (resets.length) await this.empty(resets, listener);
    if (task.outputs.some(({ isReport }) => isReport)) await this.#removeReports();
    for (const { path: folder, isFolder } of isInPlace ? task.outputs : [])
      if (isFolder) fs.mkdirSync(folder, { recursive: true });
    const [before, ownership] = [await this.scan(), this.ownership()];
    await this.#sweep(before);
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
      if (isOverdue()) await yieldToEventLoop();
      return { ...this.#classify(all, written), isFromNothing };
    };
  }

  /** Those of an earlier run, which would otherwise be leftovers if this run has fewer. */
  async #removeReports(): Promise<void> {
    const [{ items }, ownership] = [await this.scan(), this.ownership()];
    const isReport = (item: FileEntry) => this.task.outputs.some((output) => isReportOf(output, item));
    const old = items.filter((item) => isReport(item) && ownership.isOwn(item) && ownership.isDisposable(item));
    await this.#remove(old);
  }

  #remove(items: ScannedEntry[], listener?: Listener): Promise<void> {
    return this.apply(changesBetween(items, []), async () => {}, listener);
  }

  /** What a process had staged when it was killed. */
  async #sweep({ gaps }: Snapshot): Promise<void> {
    for (const target of gaps.leftOut) if (isAbandoned(target)) await removeTree(target);
  }

  /** A folder that is all the user's, such as an install by hand, goes in one piece and unread. Returns their paths. */
  async #trashStrayFolders(outputs: Output[], ownership: Ownership): Promise<string[]> {
    const { isOurs } = this.uses.scanner.options;
    const trashed: string[] = [];
    for (const { pattern } of outputs.filter(({ pattern }) => !pattern.glob)) {
      const verdictOf = (target: string): Verdict => {
        if (isOurs(target) || target.endsWith(GIT) || isExcluded(this.task.outputSet, pattern, target)) return 'stays';
        if (ownership.isStray(target)) return 'goes';
        return isNeverOutput(target) ? 'stays' : 'mixed';
      };
      for (const folder of await wholeFolders(pattern.base, verdictOf))
        if (this.#trash.takeWhole(folder)) trashed.push(folder.path);
    }
    return trashed;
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

/** A folder that was there already may be the user's. */
function* madeBy({ create }: Changes, restored: FileEntry[]): Generator<[FileEntry, Origin]> {
  const newFolders = new Set(create.filter(({ kind }) => kind === 'folder'));
  for (const item of restored) if (item.kind !== 'folder' || newFolders.has(item)) yield [item, 'made'];
}

function pathsOf({ outputs }: Task): string[] {
  return outputs.map((output) => output.path);
}

/** An install has a folder in each package, and locks them all, so one of them is enough to keep it out. */
function readPathsOf(dep: Task): string[] {
  return dep.definition.imported?.install ? [dep.outputs[0]?.path ?? dep.directory] : pathsOf(dep);
}
