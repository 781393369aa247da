import path from 'node:path';
import { allDefinitions } from '../../analysis/analyse';
import type { Reaches } from '../../analysis/graph';
import { reachability } from '../../analysis/graph';
import { outputHolding } from '../../analysis/outputs';
import { isWithin, portablePath } from '../../analysis/paths';
import type { Task, Work } from '../../analysis/resolved';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { lstatIfPresent } from '../../system/files';
import type { Snapshot } from '../../workspace/scan/snapshot';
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
export type MarkRow = [path: string, signature: string, task: string, origin: Origin];

type MarksByPath = Map<string, Mark>;

interface Uses {
  plan: Plan;
  markFiles: StateFiles<MarkRow[]>;
  states: StateFiles<TaskState>;
}

const parsed = new WeakMap<MarkRow[], MarksByPath>();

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
    const records = [...byRoot].map(([root, writer]) => this.#read(root, writer));
    return (target) => records.flatMap((record) => record.get(target) ?? []);
  }

  /** Adds marks, and forgets the task's paths that `now` lacks. The caller holds the lock on its outputs. */
  record(task: Task, marks: MarksByPath, now: Snapshot): void {
    const { plan, markFiles } = this.uses;
    const isGone = (target: string) => !now.get(target) && (outputHolding(task, target) || !lstatIfPresent(target));
    for (const root of new Set(exportedPaths(task))) {
      const rows = [...new Map([...this.#read(root, task), ...marks])]
        .filter(([target]) => isWithin(root, target) && !isGone(target))
        .map(([target, mark]): MarkRow => [portablePath(root, target), mark.signature, mark.task, mark.origin]);
      const name = portablePath(plan.workspace, root);
      // A mark that is lost only makes a file count as the user's.
      if (JSON.stringify(rows) !== JSON.stringify(markFiles.get(name) ?? [])) markFiles.setOrRemember(name, rows);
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

  #read(root: string, writer: Task): MarksByPath {
    const rows = this.uses.markFiles.get(portablePath(this.uses.plan.workspace, root));
    if (!Array.isArray(rows)) return this.#legacyMarksOf(writer);
    const marks =
      parsed.get(rows) ??
      new Map(rows.map(([name, signature, task, origin]) => [path.join(root, name), { signature, task, origin }]));
    parsed.set(rows, marks);
    return marks;
  }

  /** Earlier releases listed a task's outputs in its state, and took some of the user's files for the task's. */
  #legacyMarksOf({ name: task, directory }: Task): MarksByPath {
    const { outputs = {}, foreign = {}, lineage } = this.uses.states.get(task) ?? {};
    const marks = Object.entries(lineage ? {} : outputs)
      .filter(([name]) => !Object.hasOwn(foreign, name))
      .map(([name, signature]): [string, Mark] => [
        path.resolve(directory, name),
        { signature, task, origin: 'unsure' },
      ]);
    return new Map(marks.filter(([target]) => !this.uses.plan.projectPaths.isSource(target)));
  }
}
