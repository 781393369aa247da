import { type EndPhase, hasEnded, type RunRecord, type TaskRecord } from '../../schema/reports';

const isAtWork = ({ phase }: TaskRecord) => phase === 'starting' || phase === 'running';

/** The tasks that are at work, or else the next, since some task must tell why its run has ended. */
export function cutShortOf({ tasks }: RunRecord): TaskRecord[] {
  return tasks.some(isAtWork) ? tasks.filter(isAtWork) : tasks.filter(({ phase }) => phase === 'pending').slice(0, 1);
}

/** Ends the record of a run that did not end it itself. */
export function endedAs(run: RunRecord, phase: EndPhase, error: string): RunRecord {
  const cutShort = new Set(run.remote ? cutShortOf(run) : run.tasks.filter(isAtWork));
  const tasks = run.tasks.map((task): TaskRecord => {
    const still = { ...task, activity: undefined, upload: undefined };
    if (hasEnded(task.phase)) return still;
    return cutShort.has(task) ? { ...still, phase, error } : { ...still, phase: 'canceled' };
  });
  return {
    ...run,
    phase,
    warnings: cutShort.size || !run.remote ? run.warnings : [...run.warnings, error],
    services: run.services.map((service) => (service.phase === 'failed' ? service : { ...service, phase: 'stopped' })),
    tasks,
  };
}
