// A terminal or a log that ends stays open, and its last line says why.
import type { Connection } from '../../daemon/client/connection';
import { coloured, printable } from '../../daemon/client/text/style';
import { messageOf } from '../../schema/errors';
import { hasEnded, type RunRecord } from '../../schema/reports';
import { formatDuration } from '../../schema/units';
import type { Project } from '../project';

const DAEMON_GONE = 'The daemon has gone.';

export function lastLine(reason: string): string {
  return `\r\n${coloured('yellow', printable(reason)).replaceAll('\n', '\r\n')}\r\n`;
}

/** Reads to the end, and then gives the reason for it, whatever went wrong on the way. */
export function untilEnd(connection: Connection, read: () => Promise<string>): Promise<string> {
  return Promise.race([connection.closed.then(() => DAEMON_GONE), read().catch(messageOf)]);
}

export async function endOfStream(connection: Connection, id: string): Promise<string> {
  return (await connection.call('stream.ending', { id })).reason;
}

/** A log ends a moment before its task or service does. */
export async function endOfLog(project: Project, log: string, runId: string | undefined): Promise<string> {
  if (!runId) return 'The log has ended.';
  let listener: { dispose(): void } | undefined;
  return new Promise<string>((resolve, reject) => {
    const look = (run: RunRecord | undefined) => {
      const reason = run && endIn(run, log);
      if (reason) resolve(reason);
    };
    listener = project.onEvent(() => look(project.tracker.run(runId)));
    project.call('run.get', { id: runId }).then(look, reject);
  }).finally(() => listener?.dispose());
}

/** One that is up outlasts the record of its run. */
export async function endOfHostService(project: Project, name: string): Promise<string> {
  const { services } = await project.call('services.status', { caller: project.passiveCaller });
  const status = services.find((each) => each.name === name);
  return status?.tone === 'bad' ? `${name}: ${status.text}` : `${name} was stopped.`;
}

function endIn({ phase, tasks, services }: RunRecord, log: string): string | undefined {
  const task = tasks.find((each) => each.log === log || each.cachedLog?.id === log);
  if (task?.phase === 'cached') return `${task.name} is cached. This is what it printed when it ran.`;
  if (task && hasEnded(task.phase))
    return `${task.name} ${task.phase} after ${formatDuration(task.durationMs)}${task.error ? `: ${task.error}` : '.'}`;
  const service = services.find((each) => each.log === log);
  if (service?.phase === 'failed') return service.error ?? `${service.name} failed.`;
  if (service?.phase === 'stopped') return `${service.name} was stopped.`;
  if (service?.phase === 'ready') return `This run no longer follows the log of ${service.name}.`;
  return hasEnded(phase) ? 'Its run has ended.' : undefined;
}
