import { hasEnded, isFailure, type RunRecord, type TaskRecord } from '../../../schema/reports';
import { describeCounts } from '../../../schema/tests';
import { formatDuration, plural } from '../../../schema/units';
import { PHASE_LOOKS, printable, type Style, table } from './style';

/** Past this many, tasks that were simply up to date, or never started, are only counted. */
const MOST_IDLE_ROWS = 10;

export function summaryOf(run: RunRecord, style: Style, isVerbose: boolean): string {
  const isIdle = ({ phase, reason }: TaskRecord) =>
    phase === 'canceled' || (phase === 'cached' && !reason?.startsWith('restored'));
  const hidesIdle = !isVerbose && run.tasks.filter(isIdle).length > MOST_IDLE_ROWS;
  const rows = run.tasks
    .filter((task) => !(hidesIdle && isIdle(task)))
    .map((task) => {
      const { name, phase, durationMs, startedAt, flaky } = task;
      const [mark, colour] = PHASE_LOOKS[phase];
      return [
        `${style(colour, mark)} ${printable(name)}`,
        style(colour, phase),
        startedAt ? formatDuration(durationMs) : '',
        style(flaky ? 'yellow' : 'dim', printable(remarkOf(task))),
      ];
    });

  const notes = run.tasks.flatMap(({ name, notes = [] }) =>
    notes.map((note) => `${style('yellow', 'note:')} ${printable(`${name}: ${note}`)}`),
  );
  return [table(rows), ...notes, ...errorsOf(run).map((error) => style('red', printable(error))), totalsOf(run, style)]
    .filter(Boolean)
    .join('\n');
}

/** All but the error of a failure. */
export function remarkOf({ phase, reason, error, tests, flaky, failedAttempts }: TaskRecord): string {
  const count = (failedAttempts?.length ?? 0) + 1;
  const attempts = flaky ? `flaky: passed on attempt ${count}` : count > 1 && `${count} attempts`;
  const why = !isFailure(phase) && !flaky && (error ?? reason);
  return [attempts, tests && `tests: ${describeCounts(tests)}`, why].filter(Boolean).join('; ');
}

/** An error that many tasks share is listed once. */
function errorsOf({ tasks, services }: RunRecord): string[] {
  const namesByError = new Map<string, string[]>();
  for (const { name, error } of tasks.filter(({ phase }) => isFailure(phase))) {
    if (error) namesByError.set(error, [...(namesByError.get(error) ?? []), name]);
  }
  const ofServices = services.flatMap(({ error }) =>
    error && ![...namesByError.keys()].some((told) => told.includes(error)) ? error : [],
  );
  return [...new Set(ofServices), ...[...namesByError].map(([error, names]) => `${names.join(', ')}: ${error}`)];
}

export function countsOf({ tasks }: RunRecord): string {
  const counts = new Map<string, number>();
  for (const { phase } of tasks) counts.set(phase, (counts.get(phase) ?? 0) + 1);
  const flaky = tasks.filter((task) => task.flaky).length;
  const more = (phase: string) => (flaky && phase === 'succeeded' ? ` (${flaky} flaky)` : '');
  return [...counts].map(([phase, count]) => `${count} ${phase}${more(phase)}`).join(', ');
}

function totalsOf(run: RunRecord, style: Style): string {
  if (!run.tasks.length || !hasEnded(run.phase)) return '';
  return `${style(PHASE_LOOKS[run.phase][1], `${plural(run.tasks.length, 'task')}: ${countsOf(run)}`)} ${style('dim', `in ${formatDuration(run.durationMs)}`)}`;
}
