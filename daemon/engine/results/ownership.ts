import { isSource } from '../../analysis/patterns/sources';
import type { Task } from '../../analysis/resolved';
import type { FileEntry, Snapshot } from '../../workspace/scan/snapshot';
import { signatureOf } from '../../workspace/scan/snapshot';
import type { Plan } from '../plan/plan';
import type { Mark, Origin, Provenance } from './provenance';

/** Whose the files in one task's outputs are, by the marks as they were when this was made. */
export class Ownership {
  readonly #marksAt: (path: string) => Mark[];

  constructor(
    readonly uses: { plan: Plan; provenance: Provenance },
    readonly task: Task,
  ) {
    this.#marksAt = uses.provenance.marksIn(task);
  }

  /** Of any task, if the file is still as that task left it. */
  markOf(item: FileEntry): Mark | undefined {
    return this.#marksAt(item.path).find(({ signature }) => signature === signatureOf(item));
  }

  /** Whether a task has written this path, whatever it holds now. */
  wasWritten(path: string): boolean {
    return this.#marksAt(path).length > 0;
  }

  /** The task wrote it, in any run. A source of its own is never part of its result. */
  isOwn(item: FileEntry): boolean {
    const mark = this.markOf(item);
    return !!mark && this.uses.provenance.belongsTo(this.task, mark) && !this.isOwnSource(item.path);
  }

  isOwnSource(path: string): boolean {
    return isSource(this.task.sources, path);
  }

  isDisposable(item: FileEntry): boolean {
    return this.markOf(item)?.origin === 'made';
  }

  /** Swage never changes a build file, or a source of any task. A task's untouched output is no source in this sense. */
  isProtected(item: FileEntry): boolean {
    if (this.#isAlwaysProtected(item.path)) return true;
    return (this.markOf(item)?.origin ?? 'edited') === 'edited' && this.uses.plan.projectPaths.isSource(item.path);
  }

  /** Whether a clean moves it to the trash, whatever it holds: no task has written it, and none reads it. */
  isStray(path: string): boolean {
    return !this.wasWritten(path) && !this.#isAlwaysProtected(path) && !this.uses.plan.projectPaths.isSource(path);
  }

  /** How to mark what a run has written, given what was there before it. */
  *marksAfterRun(before: Snapshot, written: readonly FileEntry[]): Generator<[FileEntry, Origin]> {
    const { task } = this;
    const { projectPaths } = this.uses.plan;
    // Where the user works, or in the hours that a continuous task runs, a new file may well be theirs.
    const isAmongSources = before.items.some(
      (item) => item.kind !== 'folder' && this.isProtected(item) && !this.isOwnSource(item.path),
    );
    const originOf = (item: FileEntry): Origin => {
      const old = before.get(item.path);
      if (item.kind === 'folder' || this.isDisposable(item)) return 'made';
      if (old && old.kind !== 'folder') return this.markOf(old)?.origin ?? 'edited';
      return task.continuous || (isAmongSources && projectPaths.isSource(item.path)) ? 'unsure' : 'made';
    };
    for (const item of written) {
      const old = before.get(item.path);
      // A source of its own stays the user's, unless it is a dep's output that it works on.
      if (this.isOwnSource(item.path) && !(old && this.isDisposable(old))) continue;
      yield [item, originOf(item)];
    }
  }

  #isAlwaysProtected(path: string): boolean {
    const { model } = this.uses.plan;
    return model.files.has(path) || model.importedFiles.has(path) || this.isOwnSource(path);
  }
}
