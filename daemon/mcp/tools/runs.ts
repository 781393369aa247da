import * as z from 'zod';
import { countTests } from '../../../schema/tests';
import { narrow, narrowing } from '../affected';
import { environment, maxBytes, seconds, tasks } from '../inputs';
import { hasFailed, readLog, reportOn, runOf, shortened, startRun } from '../records';
import { READ_ONLY, tool } from '../tool';

export const runTools = [
  tool({
    name: 'run',
    description:
      'Runs tasks with their deps, and gives the result with the end of the log and the first failed tests of each failed task. A run that takes longer than the wait goes on; ask `status`.',
    input: {
      tasks,
      environment,
      ...narrowing,
      args: z.array(z.string()).optional().describe('Appended to the last command.'),
      force: z.boolean().optional().describe('Run them whatever the cache says.'),
      keepGoing: z.boolean().optional().describe('After a failure, go on with the tasks that do not depend on it.'),
      waitSeconds: seconds(50),
    },
    async act(input, context) {
      const { affected, only } = await narrow(context, input, { isToRun: true });
      if (only?.length === 0) return { phase: 'succeeded', message: 'Nothing is affected.', tasks: [], affected };
      const { tasks: names, args, force, keepGoing } = input;
      const caller = context.caller(input.environment);
      return startRun(context, { caller, names, only, args, force, keepGoing }, input.waitSeconds);
    },
  }),
  tool({
    name: 'status',
    description: 'Gives one run with its tasks, or else the recent runs.',
    annotations: READ_ONLY,
    input: { run: z.string().optional(), waitSeconds: seconds(0).describe('How long to wait for the run to end.') },
    async act({ run, waitSeconds }, context) {
      if (run !== undefined) return reportOn(context, run, waitSeconds);
      const { runs } = await context.call('run.list', { limit: 10 });
      return { runs: runs.map(({ id, title, phase, durationMs }) => ({ id, title, phase, durationMs })) };
    },
  }),
  tool({
    name: 'cancel',
    description: 'Stops a run.',
    input: { run: z.string() },
    act: ({ run }, { call }) => call('run.cancel', { id: run }),
  }),
  tool({
    name: 'logs',
    description: "Reads part of a task's or service's log: by default the end of its last one.",
    annotations: READ_ONLY,
    input: {
      task: z.string(),
      run: z.string().optional(),
      offset: z.int().min(0).optional().describe('In bytes; `nextOffset` of an earlier answer goes on from there.'),
      maxBytes,
    },
    async act({ task, run: id, offset, maxBytes: limit }, context) {
      const run = await runOf(context, task, id);
      const log = [...(run?.tasks ?? []), ...(run?.services ?? [])].find(({ name }) => name === task)?.log;
      if (!log) throw new Error(`"${task}" has no log${id ? ` in run ${id}` : ''}`);
      return { run: run?.id, ...(await readLog(context, log, offset, limit)) };
    },
  }),
  tool({
    name: 'tests',
    description:
      'Gives the tests that a task reported, with the message and the place of each failure: by default the failed ones of its last run.',
    annotations: READ_ONLY,
    input: {
      task: z.string(),
      run: z.string().optional(),
      outcome: z.enum(['failed', 'passed', 'skipped', 'any']).default('failed'),
      offset: z.int().min(0).default(0).describe('In tests; `nextOffset` of an earlier answer goes on from there.'),
      limit: z.int().min(1).max(100).default(20),
    },
    async act({ task, run: id, outcome, offset, limit }, context) {
      // A later run may have been cancelled, or blocked, before the task could report.
      const runs = id ? [await runOf(context, task, id)] : (await context.call('run.list', { task })).runs;
      const records = runs.map((run) => ({ run: run?.id, record: run?.tasks.find(({ name }) => name === task) }));
      const { run, record } = records.find((each) => each.record?.startedAt || each.record?.tests) ?? {};
      if (!record) throw new Error(`"${task}" has not run${id ? ` in run ${id}` : ''}`);
      if (!record.tests)
        throw new Error(
          `"${task}" has reported no tests in run ${run} (${record.phase}). It needs "reports" that name its JUnit files`,
        );
      const { tests, warnings } = await context.call('tests.get', { id: record.tests.id });
      const chosen = tests.filter(
        (test) => outcome === 'any' || outcome === (hasFailed(test) ? 'failed' : test.outcome),
      );
      return {
        run,
        phase: record.phase,
        counts: countTests(tests),
        tests: chosen.slice(offset, offset + limit).map(shortened),
        nextOffset: offset + limit < chosen.length ? offset + limit : undefined,
        warnings,
      };
    },
  }),
];
