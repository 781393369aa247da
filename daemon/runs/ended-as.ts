import { type EndPhase, hasEnded, type RunRecord, type TaskRecord } from '../../schema/reports';

/** Ends the record of a run that was cut short. What was at work takes the run's phase, or else what was next. */
export function endedAs(run: RunRecord, phase: EndPhase, error: string): RunRecord {
  const isAtWork = (task: TaskRecord) => task.phase === 'starting' || task.phase === 'running';
  const next = run.tasks.some(isAtWork) ? undefined : run.tasks.find((task) => task.phase === 'pending');
  const tasks = run.tasks.map((task): TaskRecord => {
    const still = { ...task, activity: undefined, upload: undefined };
    if (hasEnded(task.phase)) return still;
    return isAtWork(task) || (task === next && run.remote)
      ? { ...still, phase, error }
      : { ...still, phase: 'canceled' };
  });
  const isTold = !run.remote || tasks.some((task) => task.error === error);
  return {
    ...run,
    phase,
    warnings: isTold ? run.warnings : [...run.warnings, error],
    services: run.services.map((service) => (service.phase === 'failed' ? service : { ...service, phase: 'stopped' })),
    tasks,
  };
}
