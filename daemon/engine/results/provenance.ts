import path from 'node:path';
import { allDefinitions } from '../../analysis/analyse';
import type { Reaches } from '../../analysis/graph';
import { reachability } from '../../analysis/graph';
import { outputHolding } from '../../analysis/keys/outputs';
import { isWithin, portablePath, resolvePortable } from '../../analysis/paths';
import { hasExclusions } from '../../analysis/patterns/sources';
import type { Task, Work } from '../../analysis/resolved';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { lstatIfPresent } from '../../system/files';
import type { FileEntry, Snapshot } from '../../workspace/scan/snapshot';
import { signatureOf } from '../../workspace/scan/snapshot';
import type { Plan } from '../plan/plan';
import { exportedPaths } from '../plan/task-paths';

/**
 * - `made`: a task made it from nothing, so it may be deleted.
 * - `unsure`: it appeared while a task ran, but the user may have written it. It is cached, and goes through the trash.
 * - `edited`: a task wrote over the user's file, whose bytes it may still hold.
 */
export type Origin = 'made' | 'unsure' | 'edited';

/** Says that a task left this content at a path. A file without one is the user's. */
export interface Mark {
  signature: string;
  task: string;
  origin: Origin;
}

/** The path is relative to the output. */
type MarkRow = [path: string, signature: string, task: string, origin: Origin];

/** Of one output. */
export interface Marks {
  rows?: MarkRow[];
}

type RowsByName = Map<string, MarkRow>;

interface Uses {
  plan: Plan;
  markFiles: StateFiles<Marks>;
  states: StateFiles<TaskState>;
}

const MANY_MARKS = 1000;

const parsed = new WeakMap<MarkRow[], RowsByName>();

/** Who wrote the files in a checkout's outputs. It is kept by output and not by task, so it outlives a rename. */
export class Provenance {
  #reaches: Reaches | undefined;

  constructor(readonly uses: Uses) {}

  /** Gives the marks at a path in a task's outputs. Nested outputs may each have one. */
  marksIn(task: Task): (path: string) => Mark[] {
    const writers = [task, ...this.uses.plan.projectPaths.sharersOf(task)];
    const byRoot = new Map(
      writers.toReversed().flatMap((writer) => exportedPaths(writer).map((root) => [root, writer])),
    );
    const records = [...byRoot].map(([root, writer]) => ({ root, rows: this.#read(root, writer) }));
    return (target) => {
      const marks: Mark[] = [];
      for (const { root, rows } of records) {
        const row = rows.size && isWithin(root, target) && rows.get(portablePath(root, target));
        if (row) marks.push({ signature: row[1], task: row[2], origin: row[3] });
      }
      return marks;
    };
  }

  /** Marks items as the task's, and forgets its paths that `now` lacks. The caller holds the lock on its outputs. */
  record(task: Task, origins: Iterable<[FileEntry, Origin]>, now: Snapshot): void {
    const { plan, markFiles } = this.uses;
    const isGone = (target: string) => !now.get(target) && (outputHolding(task, target) || !lstatIfPresent(target));
    const records = [...new Set(exportedPaths(task))].map((root) => ({ root, rows: [] as MarkRow[] }));
    for (const [item, origin] of origins)
      for (const { root, rows } of isGone(item.path) ? [] : records)
        if (isWithin(root, item.path)) rows.push([portablePath(root, item.path), signatureOf(item), task.name, origin]);
    for (const { root, rows } of records) {
      const name = portablePath(plan.workspace, root);
      if (!replacesAll(task, root, rows, now)) {
        const known = this.#read(root, task);
        const isNews = rows.some((row) => !known.get(row[0])?.every((field, index) => field === row[index]));
        const marked = new Set(rows.map((row) => row[0]));
        for (const [each, row] of known) if (!marked.has(each) && !isGone(resolvePortable(root, each))) rows.push(row);
        if (!isNews && rows.length === (markFiles.get(name)?.rows?.length ?? 0)) continue;
      }
      // A mark that is lost only makes a file count as the user's.
      markFiles.setOrRemember(name, { rows });
    }
  }

  /** Files of a task that has been renamed or removed pass to whichever task now has that output. */
  belongsTo(task: Task, mark: Mark): boolean {
    return (
      mark.task === task.name || !this.uses.plan.projectPaths.sharersOf(task).some(({ name }) => name === mark.task)
    );
  }

  /** A dep's outputs without what the reader, or a task after it, has added. With those, no key would ever settle. */
  seenBy(reader: Work, dep: Task, outputs: Snapshot): Snapshot {
    const { model, projectPaths } = this.uses.plan;
    const sharers = projectPaths.sharersOf(dep);
    if (!sharers.length) return outputs;
    this.#reaches ??= reachability(allDefinitions(model));
    const later = new Set(
      sharers.filter(({ definition }) => this.#reaches?.(definition, reader.definition)).map(({ name }) => name),
    );
    if (!later.size) return outputs;
    const marksAt = this.marksIn(dep);
    return outputs.filter((item) => {
      const marks = marksAt(item.path);
      return (
        !marks.some(({ task }) => later.has(task)) ||
        marks.some(({ task, signature }) => !later.has(task) && signature === signatureOf(item))
      );
    });
  }

  #read(root: string, writer: Task): RowsByName {
    const stored = this.uses.markFiles.get(portablePath(this.uses.plan.workspace, root))?.rows;
    const rows = Array.isArray(stored) ? stored : this.#legacyRowsOf(root, writer);
    let byName = parsed.get(rows);
    if (!byName) {
      byName = new Map();
      for (const row of rows) byName.set(row[0], row);
      parsed.set(rows, byName);
    }
    return byName;
  }

  /** Earlier releases listed a task's outputs in its state, and took some of the user's files for the task's. */
  #legacyRowsOf(root: string, { name: task, directory }: Task): MarkRow[] {
    const state = this.uses.states.get(task);
    const { outputs = {}, foreign = {} } = state?.lineage ? {} : (state ?? {});
    return Object.entries(outputs).flatMap(([name, signature]): MarkRow[] => {
      const target = path.resolve(directory, name);
      const isMarked =
        isWithin(root, target) && !Object.hasOwn(foreign, name) && !this.uses.plan.projectPaths.isSource(target);
      return isMarked ? [[portablePath(root, target), signature, task, 'unsure']] : [];
    });
  }
}

/** Whether there are many new marks, and no earlier one can outlast them. Then those need not be read. */
function replacesAll({ outputSet }: Task, root: string, rows: MarkRow[], now: Snapshot): boolean {
  return (
    rows.length > MANY_MARKS &&
    !hasExclusions(outputSet) &&
    outputSet.includes.some(({ base, glob }) => base === root && !glob) &&
    rows.length === now.items.reduce((count, item) => count + Number(isWithin(root, item.path)), 0)
  );
}
