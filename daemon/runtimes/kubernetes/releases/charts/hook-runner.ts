import type { LoggedProgress } from '../../../../engine/runtime/progress';
import { isTaskEnd, TaskEnd } from '../../../../engine/runtime/task-end';
import { withSignals } from '../../../../system/async';
import { logFailure } from '../../../../system/cleanup';
import { applyStep } from '../apply';
import { listedOf } from '../inventory';
import { describeRef } from '../objects';
import { deleteAll } from '../pruning';
import { Readiness } from '../readiness';
import { WorkloadPods } from '../release-pods';
import type { Planner, Step } from '../steps';
import { type HookEvent, hooksAt, isDeletedOn, runsToEnd } from './hooks';

/** Runs the hooks of an event, one after the other, and deletes them as their policies say. */
export class HookRunner {
  constructor(
    readonly planner: Planner,
    /** For each hook. */
    readonly limits: { timeoutMs: number; restarts: number },
    readonly progress: LoggedProgress,
    readonly tell: (done: string) => void,
  ) {}

  async run(event: HookEvent, hooks: Step[]): Promise<void> {
    const passed: Step[] = [];
    // Not before the end, since a later hook may need an earlier one, as a Job needs its account.
    const spent = () => passed.filter((step) => isDeletedOn('hook-succeeded', step)).reverse();
    for (const hook of hooksAt(event, hooks)) {
      const step = { ...hook };
      let isMade = false;
      try {
        await withSignals([this.progress.signal], async (following) => {
          const untilEnded = await this.#start(event, step, following);
          isMade = true;
          await untilEnded();
        });
      } catch (error) {
        if (this.progress.signal.aborted || !isTaskEnd(error)) throw error;
        const failed = isMade && isDeletedOn('hook-failed', step) ? [step] : [];
        await this.#delete([...failed, ...spent()]).catch(logFailure(`deleting the ${event} hooks`));
        throw new TaskEnd(error.phase, `its ${event} hook failed: ${error.message}`);
      }
      passed.push(step);
      this.tell(`ran the ${event} hook ${this.#nameOf(step)}`);
    }
    await this.#delete(spent());
  }

  async #start(event: HookEvent, step: Step, following: AbortSignal): Promise<() => Promise<void>> {
    const { planner, progress } = this;
    const { cluster } = planner.inventory;
    progress.activity(`running the ${event} hook ${this.#nameOf(step)}`);
    await planner.checkAgain([step], progress);
    const readiness = new Readiness(planner.discovery, cluster.namespace);
    await readiness.beforeApply(step, following);
    await applyStep(step, planner);
    return async () => {
      if (!runsToEnd(step.object)) return;
      const pods = new WorkloadPods(cluster, listedOf(step), 'whole logs');
      await pods.follow(progress.output, following);
      await readiness.until(new Map([[step, pods]]), this.limits, progress).finally(() => pods.untilLogsEnd());
    };
  }

  async #delete(steps: Step[]): Promise<void> {
    const { discovery, inventory } = this.planner;
    for (const { ref, live } of steps) {
      const path = await discovery.pathOf(ref);
      if (path && live) await deleteAll(inventory, discovery, [{ ref, path, live }], 'Background');
    }
  }

  #nameOf({ ref }: Step): string {
    return describeRef(ref, this.planner.inventory.cluster.namespace);
  }
}
