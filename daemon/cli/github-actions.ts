// On GitHub Actions, what a step prints can be a command to the runner, and a file becomes the job's summary page.
import fs from 'node:fs';
import { messageOf } from '../../schema/errors';
import { describePhase, isFailure, type RunRecord, type TaskRecord } from '../../schema/reports';
import { formatDuration, plural } from '../../schema/units';
import { PHASE_LOOKS, printable } from '../client/text/style';
import { countsOf, remarkOf } from '../client/text/summary';

/** The runner takes `::` after any blanks at a line's start, and `##[` anywhere. It may pass over invisible characters. */
const COMMAND = /((?:^|[\r\n])[^!-~\r\n]*:[^ -~\r\n]*)(?=:)|(#[^ -~\r\n]*#[^ -~\r\n]*)(?=\[)/g;
const REMEMBERED = 256;
/** A step's summary may have 1 MiB. */
const [MOST_ROWS, LONGEST_CELL] = [200, 300];

export const FOLD_END = '::endgroup::\n';

export function isOnActions(env: NodeJS.ProcessEnv): boolean {
  return env.GITHUB_ACTIONS === 'true';
}

/** With a space in each mark that would start a command. */
export function defused(text: string): string {
  return text.replace(COMMAND, '$& ');
}

/** The same for bytes that come in pieces, which may end inside a mark. */
export function defuser(): (data: Buffer) => Buffer {
  let before = '';
  return (data) => {
    const text = defused(before + data.toString('latin1'));
    const result = Buffer.from(text.slice(before.length), 'latin1');
    before = text.slice(-REMEMBERED);
    return result;
  };
}

export function foldStart(task: TaskRecord): string {
  const title = printable(`${task.name}: ${describePhase(task)}`).replaceAll('\n', ' ');
  return `::group::${defused(title).replaceAll('%', '%25')}\n`;
}

/** One block of HTML without an empty line, in which Markdown means nothing. */
export function summaryPageOf(run: RunRecord): string {
  const rank = ({ phase, flaky }: TaskRecord) => (isFailure(phase) ? 0 : flaky ? 1 : phase === 'cached' ? 3 : 2);
  const tasks = run.tasks.toSorted((a, b) => rank(a) - rank(b));
  const row = (...cells: string[]) => `<tr>${cells.map((cell) => `<td>${cell}</td>`).join('')}</tr>`;
  const ofTask = (task: TaskRecord) =>
    row(
      code(task.name),
      `${PHASE_LOOKS[task.phase][0]} ${task.phase}`,
      task.startedAt ? formatDuration(task.durationMs) : '',
      code([isFailure(task.phase) && task.error, remarkOf(task)].filter(Boolean).join('; ')),
    );
  const rows = [
    ...run.services.flatMap(({ name, error }) => (error ? row(code(name), '✗ failed', '', code(error)) : [])),
    ...tasks.map(ofTask),
  ];
  const counts = tasks.length ? `${plural(tasks.length, 'task')}: ${countsOf(run)}, in ` : '';
  return [
    `<h3>${PHASE_LOOKS[run.phase][0]} ${code(`swage ${run.title}`)} ${run.phase}</h3>`,
    `<p>${counts}${formatDuration(run.durationMs)}</p>`,
    '<table><tr><th>Task</th><th>Result</th><th>Time</th><th>Why</th></tr>',
    ...rows.slice(0, MOST_ROWS),
    `</table>${rows.length > MOST_ROWS ? `<p>${rows.length - MOST_ROWS} more are not shown.</p>` : ''}`,
  ].join('\n');
}

export function notePageOf(text: string): string {
  return `<p>${code(text)}</p>`;
}

export function addToSummary({ env, say }: { env: NodeJS.ProcessEnv; say(text: string): void }, page: string): void {
  if (!isOnActions(env) || !env.GITHUB_STEP_SUMMARY) return;
  try {
    fs.appendFileSync(env.GITHUB_STEP_SUMMARY, `\n${page}\n\n`);
  } catch (error) {
    say(`warning: the job's summary was not written: ${messageOf(error)}`);
  }
}

/** In `code`, GitHub makes no link of an address or a mention. */
function code(text: string): string {
  const line = printable(text).replaceAll('\n', ' ');
  // Whole words, since GitHub can mask only a whole secret.
  const short =
    line.length > LONGEST_CELL ? `${line.slice(0, Math.max(0, line.lastIndexOf(' ', LONGEST_CELL)))}…` : line;
  return short && `<code>${short.replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`)}</code>`;
}
