// Runs, logs and tests, in the sizes that a model can take.
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { stripVTControlCharacters } from 'node:util';
import type { Params } from '../../schema/protocol';
import { hasEnded, isFailure, type RunRecord, type TaskRecord } from '../../schema/reports';
import type { TestCase } from '../../schema/tests';
import { asLines } from '../client/terminal/lines';
import { abortable, deferred, orTimeout } from '../system/async';
import { awaitOutputs, openRun, ownRemoteRuns, startAndAttend, withFetchAdvice } from './remote-runs';
import { type Context, isCalledOff } from './tool';

const FAILURE_TAIL_BYTES = 2000;
/** So many failed tasks are told of in detail. */
const MOST_DETAILED = 5;
const MOST_FAILED_TESTS = 5;
const MOST_FAILURES_OF_A_TEST = 3;
const MOST_MESSAGE_LENGTH = 1000;

export async function startRun(context: Context, request: Params<'run.start'>, waitSeconds: number) {
  const id = await startAndAttend(context, request);
  return reportOn(context, id, waitSeconds).catch(async (error) => {
    if (isCalledOff(context)) await context.call('run.cancel', { id });
    throw error;
  });
}

/** A run's record, with enough of each failure that most need no second call. */
export async function reportOn(context: Context, id: string, waitSeconds: number) {
  const run = (await awaitOutputs(context, id, waitSeconds)) ?? (await awaitEnd(context, id, waitSeconds));
  const detailed = run.tasks.filter(({ phase, log }) => isFailure(phase) && log).slice(0, MOST_DETAILED);
  const tasks = run.tasks.map(async (task) => ({
    ...task,
    log: undefined,
    ...(detailed.includes(task) && (await detailsOf(context, task))),
  }));
  return { ...run, tasks: await Promise.all(tasks) };
}

async function detailsOf(context: Context, { log = '', tests: counts }: TaskRecord) {
  const { text: logTail } = await readLog(context, log, undefined, FAILURE_TAIL_BYTES);
  if (!counts?.failed) return { logTail };
  const { tests } = await context.call('tests.get', { id: counts.id });
  return { logTail, failedTests: tests.filter(hasFailed).slice(0, MOST_FAILED_TESTS).map(shortened) };
}

/** The run with this id. Without one the latest runs, newest first, that have a log of the task. */
export async function runsOf(
  context: Context,
  { task, id, limit }: { task?: string; id?: string; limit: number },
): Promise<RunRecord[]> {
  if (id !== undefined) return [await openRun(context, id)];
  const [local, remote] = await Promise.all([context.call('run.list', { task, limit }), ownRemoteRuns(context)]);
  const hasTask = (run: RunRecord) => !task || logOf(run, task);
  const runs = [...local.runs, ...remote.filter(hasTask)].sort((a, b) => b.startedAt - a.startedAt).slice(0, limit);
  // A daemon that was started since knows no remote run's logs.
  return task ? Promise.all(runs.map((run) => (run.remote ? openRun(context, run.id) : run))) : runs;
}

export function logOf({ tasks, services }: RunRecord, task: string): string | undefined {
  return [...tasks, ...services].find(({ name }) => name === task)?.log;
}

/** Without `from`, its end. */
export async function readLog({ call }: Context, log: string, from: number | undefined, limit: number) {
  const { data, offset, size } = await call('log.read', { log, offset: from ?? -limit, limit });
  let bytes = Buffer.from(data, 'base64');
  // A remote run's log comes a piece at a time.
  while (bytes.length < Math.min(limit, size - offset)) {
    const next = await call('log.read', { log, offset: offset + bytes.length, limit: limit - bytes.length });
    if (!next.data || next.offset !== offset + bytes.length) break;
    bytes = Buffer.concat([bytes, Buffer.from(next.data, 'base64')]);
  }
  const lines = await buffer(asLines(log, Readable.from([bytes])));
  return { text: stripVTControlCharacters(lines.toString()), offset, nextOffset: offset + bytes.length, size };
}

export function hasFailed({ outcome }: TestCase): boolean {
  return outcome === 'failed' || outcome === 'errored';
}

export function shortened(test: TestCase): TestCase {
  const failures = test.failures?.slice(0, MOST_FAILURES_OF_A_TEST).map((failure) => {
    const text = stripVTControlCharacters(failure.message);
    return { ...failure, message: text.length > MOST_MESSAGE_LENGTH ? `${text.slice(0, MOST_MESSAGE_LENGTH)}…` : text };
  });
  return { ...test, failures };
}

async function awaitEnd(context: Context, id: string, seconds: number): Promise<RunRecord> {
  const { call, connect, signal } = context;
  const connection = await connect();
  const ended = deferred();
  const stopListening = connection.on(
    'run.updated',
    (update) => update.id === id && hasEnded(update.phase) && ended.resolve(),
  );
  try {
    const { phase } = await connection.call('run.follow', { id });
    if (!hasEnded(phase))
      await abortable(orTimeout(seconds * 1000, Promise.race([ended.promise, connection.closed])), signal);
    return withFetchAdvice(await call('run.get', { id }));
  } finally {
    stopListening();
  }
}
