import path from 'node:path';
import { groupBy } from '../../../schema/groups';
import { isWithin } from '../../analysis/paths';
import type { Work } from '../../analysis/resolved';
import { isSource, mayHoldSources, type SourceSet } from '../../analysis/sources';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import type { Snapshot } from '../../workspace/scan/snapshot';
import { withParents } from '../../workspace/watch/folder-watcher';
import type { Plan } from '../plan/plan';
import type { Forecast, Forecaster } from '../results/forecast';

interface Uses {
  plan: Plan;
  newForecaster(): Forecaster;
  /** A task that is writing its outputs is not worth a scan. */
  isRunning(task: string): boolean;
}

/** The forecast for all of one plan. When files change, it is made again for only the work that they reach. */
export class Outlooks {
  readonly #forecasts = new Map<Work, Forecast>();
  readonly #tasks: Map<string, Work>;
  readonly #dependents: Map<Work, Work[]>;
  /** Known to need a new forecast. */
  readonly #dirty: Set<Work>;
  /** To be looked at again when there is time, since file events can be lost. */
  #unchecked = new Set<Work>();
  /** The folders in which a work's last scans looked, and the reverse. */
  readonly #foldersOf = new Map<Work, Set<string>>();
  readonly #byFolder = new Map<string, Set<Work>>();

  constructor(readonly uses: Uses) {
    const { plan } = uses;
    this.#tasks = new Map(plan.tasks.map((task) => [task.name, task]));
    this.#dependents = groupBy(plan.order, (work) => plan.prerequisitesOf(work));
    this.#dirty = new Set(plan.order);
  }

  get folders(): Iterable<string> {
    return this.#byFolder.keys();
  }

  of(task: string): Forecast | undefined {
    const work = this.#tasks.get(task);
    return work && this.#forecasts.get(work);
  }

  /** For a task whose state in the cache has changed. */
  invalidate(task: string): void {
    const work = this.#tasks.get(task);
    if (work) this.#dirty.add(work);
  }

  /** Returns whether the path matters to any work. */
  touch(target: string): boolean {
    const readers = [...(this.#byFolder.get(path.dirname(target)) ?? [])].filter((work) => {
      const { sources, result } = this.#forecasts.get(work) ?? {};
      return (
        concerns(target, work.sources, sources) ||
        (work.kind === 'task' && concerns(target, work.outputSet, result?.outputs))
      );
    });
    for (const work of readers) this.#dirty.add(work);
    return readers.length > 0;
  }

  recheckAll(): void {
    this.#unchecked = new Set(this.uses.plan.order);
  }

  /** Tells of each task whose forecast it has renewed. While `isHurried`, it leaves the unchecked for a later call. */
  async update({ isHurried, onRenewed }: { isHurried(): boolean; onRenewed(task: string): void }): Promise<void> {
    if (!this.#dirty.size && !this.#unchecked.size) return;
    const forecaster = this.uses.newForecaster();
    for (const work of this.uses.plan.order) {
      const before = this.#forecasts.get(work);
      const isDue = this.#dirty.has(work) || (this.#unchecked.has(work) && !isHurried());
      if (before && (!isDue || (work.kind === 'task' && this.uses.isRunning(work.name)))) {
        forecaster.reuse(work, before);
        continue;
      }
      this.#dirty.delete(work);
      this.#unchecked.delete(work);
      const now = await forecaster.next(work);
      this.#forecasts.set(work, now);
      this.#index(work, now, before);
      if (!before || handedOn(before) !== handedOn(now))
        for (const dependent of this.#dependents.get(work) ?? []) this.#dirty.add(dependent);
      if (work.kind === 'task') onRenewed(work.name);
      if (isOverdue()) await yieldToEventLoop();
    }
  }

  #index(work: Work, now: Forecast, before: Forecast | undefined): void {
    const scans = [now.sources, now.result?.outputs];
    const hasGlobs = scans.some((scan) => scan?.gaps.searched.length);
    if (before && !hasGlobs && before.sources === scans[0] && before.result?.outputs === scans[1]) return;
    const sets = work.kind === 'task' ? [work.sources, work.outputSet] : [work.sources];
    const looked = new Set([
      ...sets.flatMap(({ includes }) => includes.map(({ base }) => path.dirname(base))),
      ...scans.flatMap((scan) => scan?.gaps.searched ?? []),
      ...scans.flatMap(
        (scan) => scan?.items.map((item) => (item.kind === 'folder' ? item.path : path.dirname(item.path))) ?? [],
      ),
    ]);
    const folders = new Set<string>();
    for (const folder of looked)
      if (!folders.has(folder)) for (const each of withParents(folder, this.uses.plan.workspace)) folders.add(each);
    for (const folder of this.#foldersOf.get(work) ?? []) {
      const works = this.#byFolder.get(folder);
      if (!folders.has(folder) && works?.delete(work) && !works.size) this.#byFolder.delete(folder);
    }
    for (const folder of folders) this.#byFolder.set(folder, (this.#byFolder.get(folder) ?? new Set()).add(work));
    this.#foldersOf.set(work, folders);
  }
}

/** What a link leads to is in the scan, although no pattern names it. */
function concerns(target: string, set: SourceSet, scan: Snapshot | undefined): boolean {
  if (isSource(set, target) || mayHoldSources(set, target) || scan?.get(target)) return true;
  const folder = path.dirname(target);
  return !!scan?.get(folder) && !set.includes.some(({ base }) => isWithin(base, folder));
}

/** All that the forecasts of its dependents rest on. The key of a task that will run plays no part in them. */
function handedOn({ action, obstacle, isUnvouched, change, result, sources }: Forecast): string {
  if (action === 'run') return `${!!obstacle} ${isUnvouched && !change} ${result?.alwaysRuns}`;
  const { key = sources?.digest, outputs, unexportedExecution, image } = result ?? {};
  return `${action} ${key} ${outputs?.digest} ${unexportedExecution} ${image?.id}`;
}
