// Runs, logs and tests, in the sizes that a model can take.
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { stripVTControlCharacters } from 'node:util';
import type { Params } from '../../schema/protocol';
import { hasEnded, isFailure, type RunRecord, type TaskRecord } from '../../schema/reports';
import type { TestCase } from '../../schema/tests';
import { asLines } from '../client/terminal/lines';
import { abortable, deferred, orTimeout } from '../system/async';
import type { Context } from './tool';

const FAILURE_TAIL_BYTES = 2000;
/** So many failed tasks are told of in detail. */
const MOST_DETAILED = 5;
const MOST_FAILED_TESTS = 5;
const MOST_FAILURES_OF_A_TEST = 3;
const MOST_MESSAGE_LENGTH = 1000;

export async function startRun(context: Context, request: Params<'run.start'>, waitSeconds: number) {
  const { call, signal } = context;
  const { id } = await call('run.start', request);
  return reportOn(context, id, waitSeconds).catch(async (error) => {
    // A client that has run out of patience still wants the work done.
    if (signal.aborted && !/time(d )?out/i.test(String(signal.reason))) await call('run.cancel', { id });
    throw error;
  });
}

/** A run's record, with enough of each failure that most need no second call. */
export async function reportOn(context: Context, id: string, waitSeconds: number) {
  const run = await awaitEnd(context, id, waitSeconds);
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

/** The run with this id, or else the last that had the task. */
export async function runOf({ call }: Context, task: string, id: string | undefined): Promise<RunRecord | undefined> {
  return id ? call('run.get', { id }) : (await call('run.list', { task, limit: 1 })).runs[0];
}

/** Without `from`, its end. */
export async function readLog({ call }: Context, log: string, from: number | undefined, limit: number) {
  const { data, offset, size } = await call('log.read', { log, offset: from ?? -limit, limit });
  const bytes = Buffer.from(data, 'base64');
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

async function awaitEnd({ call, connect, signal }: Context, id: string, seconds: number): Promise<RunRecord> {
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
    return await call('run.get', { id });
  } finally {
    stopListening();
  }
}
