// Continuous tasks and host services, which get terminals of their own.
import type { Logged } from '../../daemon/client/text/run-printer';
import type { RunRecord, TaskRecord } from '../../schema/reports';

export interface LongRunning extends Logged {
  kind: 'task' | 'service';
  runId?: string;
  /** It is what the run was started for, and not merely needed. */
  isWanted?: boolean;
}

/** A run's only target has the run's terminal. */
export function hasOwnTerminal({ name, input }: TaskRecord, { targets, remote }: RunRecord): boolean {
  return !remote && input === 'open' && !(targets.length === 1 && targets[0] === name);
}

/** Also those that have ended, since one that crashes at once has the most to tell. */
export function longRunningIn(run: RunRecord): LongRunning[] {
  if (run.remote) return [];
  const services = run.services
    .filter(({ input }) => input === 'open')
    .map((service) => ({ ...service, kind: 'service' as const, isWanted: run.targets.includes(service.name) }));
  const tasks = run.tasks
    .filter((task) => hasOwnTerminal(task, run))
    .map((task) => ({ ...task, kind: 'task' as const, isWanted: true }));
  return [...services, ...tasks].flatMap(({ log, ...rest }) => (log ? { ...rest, log, runId: run.id } : []));
}
