import type { Command } from 'commander';
import { EXIT_NOT_FOUND, UserError } from '../../schema/errors';
import { hasEnded, isRemoteId, type RunRecord } from '../../schema/reports';
import { findingsOf, timelineOf } from '../../schema/timeline';
import { formatAge, formatDuration } from '../../schema/units';
import { ConnectionLost } from '../client/connection';
import { readLog } from '../client/follow';
import { asLines } from '../client/terminal/lines';
import { prefixLines } from '../client/text/prefix';
import { PHASE_LOOKS, printable, table } from '../client/text/style';
import { countsOf, summaryOf } from '../client/text/summary';
import { deferred, ignore, orTimeout, sleep } from '../system/async';
import type { Context } from './context';
import { forEachName, namesFor } from './names';
import { type CommonOptions, wholeNumber, withCaller, withJson } from './options';
import {
  addFetchCommand,
  describeRemote,
  lastRemoteRun,
  originOf,
  type RemoteOptions,
  remoteWorkOf,
  withRemote,
} from './remote';
import { RunView } from './run-view';
import { traceOf } from './trace';

/** A run of another process sends no events, so its record is read again this often. */
const FOREIGN_RUN_POLL_MS = 1000;

export function addHistoryCommands(program: Command, context: Context): void {
  withRemote(withCaller(withJson(program.command('runs'))))
    .description('list recent runs, or show one')
    .argument('[run]')
    .option('-n, --limit <n>', 'how many (default: 20)', wholeNumber)
    .option('--trace', "print a run's timeline in Chrome's trace format (default: the last run)")
    .action((id, options) => (options.trace ? trace(context, id, options) : runs(context, id, options)));
  withRemote(withCaller(program.command('logs')))
    .description('print the log of a run (default: the last), or the last log of a task, service or pod')
    .argument('[run-or-name]')
    .option('-f, --follow', 'keep printing until it ends')
    .option('--container <name>', 'which container of the pod')
    .action((nameOrId, options) => logs(context, nameOrId, options));
  withRemote(withCaller(withJson(program.command('cancel'))))
    .description('stop a run, the runs of a task, or all runs')
    .argument('[run-or-task]')
    .option('--force', 'kill at once')
    .option('--alone', 'stop just that task or service, and let the rest of its run or watch go on')
    .action((nameOrId, options) => (options.alone ? stopAlone : cancel)(context, nameOrId, options));
  addFetchCommand(program, context);
}

async function runs(
  context: Context,
  id: string | undefined,
  options: RemoteOptions & { limit?: number },
): Promise<void> {
  const { limit, json, remote } = options;
  const { outStyle: style } = context;
  if (id) {
    const run = await getRun(context, id, options);
    if (json) return context.printJson(run);
    const findings = findingsOf(timelineOf(run, Date.now())).map((line) => style('dim', printable(line)));
    return context.print(
      [...(run.remote ? [describeRemote(run, run.remote)] : []), summaryOf(run, style, true), ...findings].join('\n'),
    );
  }
  const result = await context.call(remote ? 'remote.list' : 'run.list', {
    caller: context.caller(options),
    limit: limit || undefined,
  });
  if (json) return context.printJson(result);
  if (!result.runs.length) return context.say('No runs yet.');
  const row = (run: RunRecord) => [
    run.id,
    style(PHASE_LOOKS[run.phase][1], run.phase),
    formatAge(run.startedAt),
    hasEnded(run.phase) && (run.durationMs || !remote) ? formatDuration(run.durationMs) : '-',
    ...(run.remote ? originOf(run.remote) : []),
    printable(run.title),
    style('dim', countsOf(run)),
  ];
  context.print(
    table([
      ['RUN', 'PHASE', 'STARTED', 'TOOK', ...(remote ? ['BY', 'PROJECT', 'COMMIT'] : []), 'WHAT', 'TASKS'],
      ...result.runs.map(row),
    ]),
  );
}

async function trace(context: Context, id: string | undefined, options: RemoteOptions): Promise<void> {
  const run = id ? await getRun(context, id, options) : await lastRun(context, options);
  if (!run) throw new UserError('there is no run to trace yet', { exitCode: EXIT_NOT_FOUND });
  context.printJson(traceOf(run, Date.now()));
}

function getRun(context: Context, id: string, options: RemoteOptions): Promise<RunRecord> {
  return isRemoteId(id) || options.remote
    ? context.call('remote.open', { id, caller: context.caller(options) })
    : context.call('run.get', { id });
}

/** Undefined if it is no run's id. What keeps a remote run from being found is an error. */
function findRun(context: Context, id: string, options: RemoteOptions): Promise<RunRecord | undefined> {
  return isRemoteId(id) ? getRun(context, id, options) : context.call('run.get', { id }).catch(ignore);
}

async function lastRun(context: Context, options: RemoteOptions): Promise<RunRecord | undefined> {
  return options.remote ? lastRemoteRun(context, options) : (await context.call('run.list', { limit: 1 })).runs[0];
}

type LogOptions = RemoteOptions & { follow?: boolean; container?: string };

async function logs(context: Context, nameOrId: string | undefined, options: LogOptions): Promise<void> {
  const { follow = false } = options;
  const run = await (nameOrId === undefined ? lastRun(context, options) : findRun(context, nameOrId, options));
  if (run) return follow && !hasEnded(run.phase) ? followRun(context, run.id) : printRun(context, run);
  if (nameOrId === undefined) return context.say('No runs yet.');
  const ofRemote = await remoteWorkOf(context, nameOrId, options);
  if (ofRemote) return printOfRun(context, ofRemote.run, ofRemote.name, follow);
  const names = await namesFor(context, nameOrId);
  if (names.length === 1) return printLast(context, names[0] ?? nameOrId, options);
  const width = Math.max(...names.map((name) => name.length));
  let count = 0;
  const print = (name: string) =>
    printLast(context, name, options, `${printable(name).padEnd(width)} | `).then(
      () => count++,
      (error) => {
        if (error.exitCode !== EXIT_NOT_FOUND) throw error;
      },
    );
  if (follow) await Promise.all(names.map(print));
  else for (const name of names) await print(name);
  if (!count) throw new UserError(`nothing that matches "${nameOrId}" has a log`, { exitCode: EXIT_NOT_FOUND });
}

async function printLast(context: Context, nameOrId: string, options: LogOptions, prefix = ''): Promise<void> {
  const { follow = false, container } = options;
  const [latest] = (await context.call('run.list', { limit: 1 })).runs;
  if (follow && latest) await untilStarted(context, latest, nameOrId);
  const [holder] = (await context.call('run.list', { limit: 1, task: nameOrId })).runs;
  const hasItsLog = ({ name, log }: { name: string; log?: string }) => name === nameOrId && log;
  if (holder?.tasks.some(hasItsLog)) return printAll(context, attemptsOf(context, holder, nameOrId, follow), prefix);
  // A running service's own log is more complete than the part that a run recorded.
  let log = (
    await context
      .call('stream.log', { caller: context.caller(options), name: nameOrId, container, follow })
      .catch(ignore)
  )?.log;
  const isStream = log !== undefined;
  log ??= holder?.services.find(hasItsLog)?.log;
  if (!log)
    throw new UserError(`no run "${nameOrId}", and no log of a task or service of that name`, {
      exitCode: EXIT_NOT_FOUND,
    });
  await printAll(context, await read(context, log, follow || isStream), prefix);
}

async function printOfRun(context: Context, first: RunRecord, name: string, follow: boolean): Promise<void> {
  if (follow) await untilStarted(context, first, name);
  const run = await context.call('run.get', { id: first.id });
  const task = run.tasks.find((each) => each.name === name);
  const log = task?.cachedLog?.id ?? run.services.find((each) => each.name === name)?.log;
  if (!task?.log && !log) throw new UserError(`${run.id} has no log of "${name}"`, { exitCode: EXIT_NOT_FOUND });
  await printAll(
    context,
    task?.log ? attemptsOf(context, run, name, follow) : await read(context, log ?? '', follow),
    '',
  );
}

/** The log of each attempt of a task, with a line on how it ended if there are several. */
async function* attemptsOf(context: Context, first: RunRecord, name: string, follow: boolean): AsyncGenerator<Buffer> {
  const printed = new Set<string>();
  let isMidLine = false;
  async function* once(log: string): AsyncGenerator<Buffer> {
    if (printed.has(log)) return;
    printed.add(log);
    for await (const data of await read(context, log, follow)) {
      isMidLine = data.at(-1) !== 0x0a;
      yield data;
    }
  }
  const line = (text: string) => {
    const start = isMidLine ? '\n' : '';
    isMidLine = false;
    return Buffer.from(`${start}── attempt ${printable(text)} ──\n`);
  };
  for (let run = first, told = 0; ; run = await context.call('run.get', { id: run.id })) {
    const task = run.tasks.find((each) => each.name === name);
    if (!task?.log) return;
    const countBefore = printed.size;
    for (const { log, error } of task.failedAttempts?.slice(told) ?? []) {
      yield* once(log);
      yield line(`${++told} failed: ${error}`);
    }
    yield* once(task.log);
    if (hasEnded(task.phase) && told) yield line(`${told + 1} ${task.phase}${task.flaky ? ', so it is flaky' : ''}`);
    if (hasEnded(task.phase) || !follow) return;
    if (printed.size === countBefore) await sleep(FOREIGN_RUN_POLL_MS / 4);
  }
}

async function read(context: Context, log: string, wait: boolean): Promise<AsyncIterable<Buffer>> {
  return asLines(log, readLog(await context.connect(), log, { wait }), { isPlain: !process.stdout.isTTY });
}

/** A task of a run that has just begun has no log yet. */
async function untilStarted(context: Context, run: RunRecord, name: string): Promise<void> {
  const isWaiting = ({ phase, tasks }: RunRecord) =>
    !hasEnded(phase) && tasks.some((task) => task.name === name && !task.log && !hasEnded(task.phase));
  const connection = await context.connect();
  for (let record = run; isWaiting(record); record = await context.call('run.follow', { id: run.id })) {
    const updated = deferred();
    const stopListening = connection.on('run.updated', () => updated.resolve());
    await orTimeout(FOREIGN_RUN_POLL_MS / 4, updated.promise);
    stopListening();
  }
}

async function printAll(context: Context, chunks: AsyncIterable<Buffer>, prefix: string): Promise<void> {
  const filter = context.outputFilter();
  for await (const data of prefix ? prefixLines(chunks, prefix) : chunks)
    await new Promise((resolve) => process.stdout.write(filter(data), resolve));
}

async function printRun(context: Context, run: RunRecord): Promise<void> {
  const logged = [...run.services, ...run.tasks].filter(({ log }) => log);
  const width = Math.max(0, ...logged.map(({ name }) => name.length));
  for (const record of logged) {
    const { name, log = '' } = record;
    const chunks = 'failedAttempts' in record ? attemptsOf(context, run, name, false) : await read(context, log, false);
    await printAll(context, chunks, `${printable(name).padEnd(width)} | `);
  }
  if (!logged.length) context.say(`Run ${run.id} ran no command.`);
  // Its reader may never have seen it end.
  if (run.remote && hasEnded(run.phase) && run.phase !== 'succeeded') context.say(summaryOf(run, context.style, false));
}

async function followRun(context: Context, id: string): Promise<void> {
  const connection = await context.connect();
  const ended = deferred<boolean>();
  const view = new RunView(context, connection, { mode: 'live', onEnd: (run) => run.id === id && ended.resolve(true) });
  connection.on('run.updated', (update) => update.id === id && view.update(update));
  void connection.closed.then(() => ended.resolve(false));
  let hasFinished: boolean | undefined;
  while (hasFinished === undefined) {
    view.update(await connection.call('run.follow', { id }));
    hasFinished = await orTimeout(FOREIGN_RUN_POLL_MS, ended.promise);
  }
  if (!hasFinished) throw new ConnectionLost();
}

async function cancel(
  context: Context,
  nameOrId: string | undefined,
  options: RemoteOptions & { force?: boolean },
): Promise<void> {
  const { force, json } = options;
  // The others' runs are there too.
  if (options.remote && !isRemoteId(nameOrId ?? ''))
    throw new UserError('name the remote run to cancel by its id. "swage runs --remote" lists them');
  const isRun = nameOrId !== undefined && (await findRun(context, nameOrId, options)) !== undefined;
  const tasks = nameOrId === undefined || isRun ? [undefined] : await namesFor(context, nameOrId);
  const id = isRun ? nameOrId : undefined;
  const answers = await Promise.all(tasks.map((task) => context.call('run.cancel', { id, task, force })));
  const result = { canceled: [...new Set(answers.flatMap(({ canceled }) => canceled))] };
  // Fails for a name that is no task either.
  if (nameOrId && tasks[0] === nameOrId && !result.canceled.length)
    await context.call('project.list', { caller: context.caller(), names: [nameOrId] });
  if (json) context.printJson(result);
  else context.say(result.canceled.length ? `Canceled ${result.canceled.join(', ')}.` : 'Nothing to cancel.');
}

async function stopAlone(
  context: Context,
  name: string | undefined,
  options: CommonOptions & { force?: boolean },
): Promise<void> {
  if (!name) throw new UserError('--alone needs the name of a task or a service');
  const caller = context.caller(options);
  const { services } = await context.call('services.status', { caller });
  const stopped = await forEachName(context, name, async (each) => {
    if (services.some((service) => service.name === each && service.isActive))
      await context.call('services.stop', { caller, name: each });
    else await context.call('run.cancel', { task: each, alone: true, force: options.force });
  });
  if (options.json) context.printJson({ stopped });
  else context.say(`Stopped ${printable(stopped.join(', '))}.`);
}
