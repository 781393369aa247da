import { groupBy } from '../../../schema/groups';
import type { Work } from '../../analysis/resolved';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import type { WatchedScans } from '../../workspace/watch/watched-scans';
import type { Plan } from '../plan/plan';
import type { Forecast, Forecaster } from '../results/forecast';
import { scanIdsOf } from '../results/plan-files';

interface Uses {
  plan: Plan;
  scans: WatchedScans;
  /** It must scan through `scans`. */
  newForecaster(): Forecaster;
  /** A task that is writing its outputs is not worth a scan. */
  isRunning(task: string): boolean;
}

/** The forecast for all of one plan. When files change, it is made again for only the work that they reach. */
export class Outlooks {
  readonly #forecasts = new Map<Work, Forecast>();
  readonly #tasks: Map<string, Work>;
  readonly #byScan: Map<string, Work[]>;
  readonly #dependents: Map<Work, Work[]>;
  /** Known to need a new forecast. */
  readonly #dirty: Set<Work>;
  /** To be looked at again when there is time, since file events can be lost. */
  #unchecked = new Set<Work>();

  constructor(readonly uses: Uses) {
    const { plan } = uses;
    this.#tasks = new Map(plan.tasks.map((task) => [task.name, task]));
    this.#dependents = groupBy(plan.order, (work) => plan.prerequisitesOf(work));
    this.#byScan = groupBy(plan.order, scanIdsOf);
    this.#dirty = new Set(plan.order);
    uses.scans.keepOnly((id) => this.#byScan.has(id));
  }

  of(task: string): Forecast | undefined {
    const work = this.#tasks.get(task);
    return work && this.#forecasts.get(work);
  }

  /** For a task that has run, or whose state in the cache has changed. */
  invalidate(task: string): void {
    const work = this.#tasks.get(task);
    if (!work) return;
    this.#dirty.add(work);
    this.#expire(work);
  }

  /** Returns whether the path matters to any work. */
  touch(target: string): boolean {
    const readers = this.uses.scans.touch(target).flatMap((id) => this.#byScan.get(id) ?? []);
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
      const isChecked = this.#unchecked.has(work) && !isHurried();
      const isDue = isChecked || this.#dirty.has(work);
      if (before && (!isDue || (work.kind === 'task' && this.uses.isRunning(work.name)))) {
        forecaster.reuse(work, before);
        continue;
      }
      this.#dirty.delete(work);
      if (isChecked && this.#unchecked.delete(work)) this.#expire(work);
      const now = await forecaster.next(work);
      this.#forecasts.set(work, now);

      if (!before || handedOn(before) !== handedOn(now))
        for (const dependent of this.#dependents.get(work) ?? []) this.#dirty.add(dependent);
      if (work.kind === 'task') onRenewed(work.name);
      if (isOverdue()) await yieldToEventLoop();
    }
  }

  #expire(work: Work): void {
    for (const id of scanIdsOf(work)) this.uses.scans.expire(id);
  }
}

/** All that the forecasts of its dependents rest on. The key of a task that will run plays no part in them. */
function handedOn({ action, obstacle, isUnvouched, change, mayWait, result, sources }: Forecast): string {
  if (action === 'run' && !mayWait) return `${!!obstacle} ${isUnvouched && !change} ${result?.alwaysRuns}`;
  const { key = sources?.digest, outputs, unexportedExecution, image } = result ?? {};
  return `${action} ${key} ${outputs?.digest} ${unexportedExecution} ${image?.id}`;
}
