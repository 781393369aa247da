import { EXIT_NOT_FOUND, UserError } from '../../../schema/errors';
import type { Request } from '../../../schema/protocol';
import { hasEnded, type TaskRecord } from '../../../schema/reports';
import type { Runs } from '../../runs/runs';
import { pidOf } from '../../system/owner';
import type { Executions } from './executions';
import type { Scheduler } from './scheduler';
import type { Watch } from './watch';
import type { Watches } from './watches';

interface Uses {
  runs: Runs;
  schedulers: Set<Scheduler>;
  watches: Watches;
  executions: Executions;
}

interface Choice {
  schedulers: Scheduler[];
  watches: Watch[];
  /** The ends of single tasks that were stopped. */
  endings?: unknown[];
}

/** Returns the ids of the runs and watches that it ended. */
export async function cancel(uses: Uses, request: Request<'run.cancel'>): Promise<string[]> {
  const { task, alone, force } = request;
  const {
    schedulers,
    watches,
    endings = [],
  } = alone && task !== undefined ? stopAlone(uses, task) : choose(uses, request);
  endings.push(...watches.map((watch) => watch.stop()), ...schedulers.map(({ run }) => run.ended));
  for (const scheduler of schedulers) scheduler.cancel();
  if (force) uses.executions.forceStop();
  await Promise.all(endings);
  return [...schedulers.map(({ run }) => run.record).filter(({ watch }) => !watch), ...watches].map(({ id }) => id);
}

function choose(uses: Uses, { id, task }: Request<'run.cancel'>): Choice {
  const named = id === undefined ? undefined : uses.runs.get(id);
  if (id !== undefined && !named && !uses.watches.has(id))
    throw new UserError(`no run "${id}"`, { exitCode: EXIT_NOT_FOUND });
  const schedulers = [...uses.schedulers].filter((each) =>
    id ? each.run.id === id : !task || each.run.record.targets.includes(task) || isAtWork(each, task),
  );
  const watchIds = new Set([id, named?.watch, ...schedulers.map(({ run }) => run.record.watch)]);
  const watches = uses.watches.all.filter(
    ({ status }) => watchIds.has(status.id) || (!id && (!task || status.targets.includes(task))),
  );
  if (id && !schedulers.length && !watches.length) refuseForeign(uses, id);
  return { schedulers, watches };
}

/** Stops the task where others run beside it, and chooses the runs and watches that are for nothing else. */
function stopAlone(uses: Uses, task: string): Choice {
  const isOnlyTarget = ({ targets }: { targets: string[] }) => targets.length === 1 && targets[0] === task;
  const working = [...uses.schedulers].filter((each) => isAtWork(each, task));
  const watches = uses.watches.all.filter(({ status }) => isOnlyTarget(status));
  if (!working.length && !watches.length) {
    const isOpen = ({ name, phase }: TaskRecord) => name === task && !hasEnded(phase);
    for (const { id, tasks } of uses.runs.catchUp()) if (tasks.some(isOpen)) refuseForeign(uses, id);
    const watch = uses.watches.all.find(({ reached }) => reached.includes(task));
    const hint = watch ? ` It is part of "watch ${watch.status.title}", which can be stopped as a whole.` : '';
    throw new UserError(`${task} is not running.${hint}`, { exitCode: EXIT_NOT_FOUND });
  }
  const endings = working.filter(({ run }) => !isOnlyTarget(run.record)).map((scheduler) => scheduler.stopTask(task));
  return { schedulers: working.filter(({ run }) => isOnlyTarget(run.record)), watches, endings };
}

function isAtWork({ run }: Scheduler, task: string): boolean {
  return !hasEnded(run.task(task)?.phase ?? 'cached');
}

function refuseForeign({ runs }: Uses, id: string): void {
  const owner = runs.history.ownerOf(id);
  if (owner)
    throw new UserError(`run ${id} belongs to another Swage process (pid ${pidOf(owner)}); interrupt that one`);
}
