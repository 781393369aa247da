import type { Service } from '../../analysis/resolved';
import { CleanupStack } from '../../system/cleanup';
import type { Semaphore } from '../../system/semaphore';
import type { Goal, Plan } from '../plan/plan';
import type { Execution } from './execution';
import type { ImageBuilder } from './image-builder';
import type { Outcome } from './outcome';
import { outcomeOf } from './outcome';
import { startTimeout } from './timeout';

/** `swage package` for one service, as an execution like a task's. Never rejects. */
export async function packageService(
  { plan, semaphore, builder }: { plan: Plan; semaphore: Semaphore; builder: ImageBuilder },
  service: Service,
  goal: Goal & { kind: 'package' },
  execution: Execution,
): Promise<Outcome> {
  const { signal, activity } = execution;
  const turn = new CleanupStack(service.name);
  try {
    execution.beginSpan('waiting', 'for a turn');
    turn.add(await semaphore.take(signal));
    const log = execution.openLog();
    turn.add(() => log.end());
    turn.add(startTimeout(plan, undefined, (end) => execution.stop(end)));
    execution.update({ phase: 'running', runtime: 'docker', log: log.id, hasOutput: true });
    execution.beginSpan('running');
    const tag = await builder.package(service, goal, { signal, activity, output: log.write });
    return { phase: 'succeeded', reason: `${goal.push ? 'pushed' : 'built'} ${tag}` };
  } catch (error) {
    return outcomeOf(signal.reason ?? error);
  } finally {
    await turn.run();
  }
}
