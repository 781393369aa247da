import nodePath from 'node:path';
import { groupBy } from '../../../schema/groups';
import { allDefinitions } from '../../analysis/analyse';
import { outputHolding } from '../../analysis/keys/outputs';
import type { Definition, Model } from '../../analysis/model';
import { ancestorsOf, foldersAbove, isWithin } from '../../analysis/paths';
import { isSource, mayHoldSources, type SourcePattern } from '../../analysis/patterns/sources';
import { resolve } from '../../analysis/resolve';
import type { Task, Work } from '../../analysis/resolved';
import type { Outside } from '../../analysis/variables/variables';

/** Which of some tasks and services read or write a path. */
export class PathIndex {
  readonly #tasks: Task[];
  readonly #byOutput: Map<string, Task[]>;
  readonly #below: Map<string, Task[]>;
  readonly #sharers = new Map<Definition, Task[]>();
  #hasSharers: boolean | undefined;
  #contested: Set<Definition> | undefined;
  #bySource: Map<string, Work[]> | undefined;
  #lastFolder: { folder: string; readers: Work[] } | undefined;

  constructor(readonly works: Work[]) {
    this.#tasks = works.filter((work) => work.kind === 'task');
    const rootsOf = ({ outputs }: Task) => outputs.map(({ path }) => path);
    this.#byOutput = groupBy(this.#tasks, rootsOf);
    this.#below = groupBy(this.#tasks, (task) => [...foldersAbove(rootsOf(task))]);
  }

  /** The tasks whose outputs hold a path. */
  writersOf(path: string): Task[] {
    return this.#writersAround(path).filter((task) => outputHolding(task, path));
  }

  /** Whether an output may lie below a path. */
  isAboveOutput(path: string): boolean {
    const mayLieBelow = ({ outputSet }: Task) =>
      mayHoldSources({ ...outputSet, includes: outputSet.includes.filter(({ glob }) => glob) }, path);
    return this.#below.has(path) || this.#writersAround(path).some(mayLieBelow);
  }

  /** The other tasks that may write in, at or above a task's outputs. */
  sharersOf({ definition, outputs }: Task): Task[] {
    let sharers = this.#sharers.get(definition);
    if (!sharers) {
      const near = outputs.flatMap(({ path, pattern }) => [
        ...this.#writersAround(path).filter((other) => this.#mayWrite(other, pattern)),
        ...(this.#below.get(path) ?? []).filter(
          (other) => !pattern.glob || other.outputs.some((inner) => mayReach(pattern, inner.path)),
        ),
      ]);
      sharers = [...new Set(near)].filter((other) => other.definition !== definition);
      this.#sharers.set(definition, sharers);
    }
    return sharers;
  }

  get hasSharers(): boolean {
    this.#hasSharers ??= this.#tasks.some((task) => this.sharersOf(task).length > 0);
    return this.#hasSharers;
  }

  /** The tasks that share an output with one that is more than a template for `extend`. */
  get contested(): Set<Definition> {
    if (!this.#contested) {
      const templates = new Set(this.#tasks.map(({ definition }) => definition.base));
      for (const { definition } of this.works) for (const { target } of definition.deps) templates.delete(target);
      const isContested = (task: Task) => this.sharersOf(task).some(({ definition }) => !templates.has(definition));
      this.#contested = new Set(this.#tasks.filter(isContested).map(({ definition }) => definition));
    }
    return this.#contested;
  }

  isSource(path: string): boolean {
    const bySource = this.#bySource ?? groupBy(this.works, ({ sources }) => sources.includes.map(({ base }) => base));
    this.#bySource = bySource;
    // Callers ask for the files of one folder in a row.
    const folder = nodePath.dirname(path);
    if (this.#lastFolder?.folder !== folder)
      this.#lastFolder = { folder, readers: [...ancestorsOf(path)].flatMap((base) => bySource.get(base) ?? []) };
    const isRead = ({ sources }: Work) => isSource(sources, path);
    return this.#lastFolder.readers.some(isRead) || !!bySource.get(path)?.some(isRead);
  }

  #mayWrite({ outputs }: Task, { base }: SourcePattern): boolean {
    return outputs.some(({ pattern }) => isWithin(pattern.base, base) && mayReach(pattern, base));
  }

  #writersAround(path: string): Task[] {
    return [path, ...ancestorsOf(path)].flatMap((candidate) => this.#byOutput.get(candidate) ?? []);
  }
}

/** `*.log` has nothing to do with the folders beside those files. */
function mayReach(pattern: SourcePattern, path: string): boolean {
  return isWithin(pattern.base, path) && mayHoldSources({ includes: [pattern], excludes: [] }, path);
}

const lastIndexes = new WeakMap<Model, PathIndex>();

/** Of all that a project defines. It is made again only if the caller's variables change something. */
export function projectIndexOf(model: Model, outside: Outside): PathIndex {
  const works = allDefinitions(model).map((definition) => resolve(model, definition, outside));
  const last = lastIndexes.get(model);
  const index = last?.works.every((work, at) => work === works[at]) ? last : new PathIndex(works);
  lastIndexes.set(model, index);
  return index;
}
