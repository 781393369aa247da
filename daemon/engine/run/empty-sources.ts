import { isExcluded, patternCovers, type SourcePattern } from '../../analysis/patterns/sources';
import type { Span } from '../../analysis/problem';
import type { Task } from '../../analysis/resolved';
import { noMatchWarning } from '../../workspace/project/validate';
import type { Snapshot } from '../../workspace/scan/snapshot';
import type { Plan } from '../plan/plan';

/** While nothing changes the scanner gives the same snapshot, so a run in which all is cached searches nothing. */
const emptyBySnapshot = new WeakMap<Snapshot, Set<string>>();

/** Finds the `src` entries of a run's tasks that matched nothing in the scans that the run made anyway. */
export class EmptySources {
  readonly #empty = new Map<Span, SourcePattern>();
  readonly #seen: [Task, Set<string>][] = [];

  constructor(readonly plan: Plan) {}

  note(task: Task, scanned: Snapshot): void {
    const { sources } = task;
    if (sources.includes.every(({ isImplied }) => isImplied)) return;
    let empty = emptyBySnapshot.get(scanned);
    if (!empty) {
      const isEmpty = (pattern: SourcePattern) =>
        !pattern.isImplied &&
        !scanned.items.some(({ path }) => patternCovers(pattern, path)) &&
        !isExcluded(sources, pattern, pattern.base);
      empty = new Set(sources.includes.filter(isEmpty).map(({ text }) => text));
      emptyBySnapshot.set(scanned, empty);
    }
    this.#seen.push([task, empty]);
    for (const pattern of empty.size ? sources.includes : [])
      if (empty.has(pattern.text) && !this.#mayBeGenerated(pattern, task)) this.#empty.set(pattern.at, pattern);
  }

  warnings(): string[] {
    if (!this.#empty.size) return [];
    // An entry of an included or extended task is at fault only if it finds nothing wherever it is used.
    for (const [task, empty] of this.#seen)
      for (const { at, text } of task.sources.includes) if (!empty.has(text)) this.#empty.delete(at);
    return this.plan.describe([...this.#empty.values()].map(noMatchWarning));
  }

  #mayBeGenerated({ base, glob }: SourcePattern, { directory }: Task): boolean {
    return (
      this.plan.paths.writersOf(base).length > 0 ||
      (this.plan.paths.isAboveOutput(base) && !(glob && base === directory))
    );
  }
}
