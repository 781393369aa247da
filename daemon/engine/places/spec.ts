import type { Work } from '../../analysis/resolved';
import { abortable } from '../../system/async';
import { variablesFor } from '../plan/variables';
import type { Scheduler } from '../run/scheduler';
import type { Progress, ReachedService, Spec } from '../runtime/runtime';
import { visiblePaths } from './copy-back';

/** What a runtime is told of anything that is about to start. This is the moment when secrets are fetched. */
export async function specFor(
  { plan, inspector, secrets }: Scheduler,
  work: Work,
  needs: ReachedService[],
  progress: Progress,
): Promise<Spec> {
  return {
    environment: plan.target.environment,
    env: variablesFor(work, needs, plan),
    secrets: await abortable(secrets.of(work), progress.signal),
    needs: needs.filter(({ handle }) => handle.address),
    ...visiblePaths(inspector, work),
  };
}
