import * as z from 'zod';
import { isRemoteId } from '../../../schema/reports';
import { countTests } from '../../../schema/tests';
import { narrow, narrowing } from '../affected';
import { environment, maxBytes, seconds, tasks } from '../inputs';
import { hasFailed, logOf, readLog, reportOn, runsOf, shortened, startRun } from '../records';
import { fetchOutputs, openRun } from '../remote-runs';
import { READ_ONLY, tool } from '../tool';

const RECENT_RUNS = 10;
const OTHER_REMOTE_RUNS =
  'For a remote run of another session, give its id as "run"; `status` with "remote" lists them';

export const runTools = [
  tool({
    name: 'run',
    description:
      'Runs tasks with their deps, and gives the result with the end of the log and the first failed tests of each failed task. A run that takes longer than the wait goes on; ask `status`. A task with a `runner` runs on that cluster, and the run ends when its outputs have come back.',
    input: {
      tasks,
      environment,
      ...narrowing,
      args: z.array(z.string()).optional().describe('Appended to the last command.'),
      force: z.boolean().optional().describe('Run them whatever the cache says.'),
      keepGoing: z.boolean().optional().describe('After a failure, go on with the tasks that do not depend on it.'),
      remote: z
        .boolean()
        .optional()
        .describe(
          "Hand the whole run to a worker on the environment's cluster. Default: if its tasks have a `runner`.",
        ),
      waitSeconds: seconds(50),
    },
    async act(input, context) {
      const { affected, only } = await narrow(context, input, { isToRun: true });
      if (only?.length === 0) return { phase: 'succeeded', message: 'Nothing is affected.', tasks: [], affected };
      const { tasks: names, args, force, keepGoing, remote } = input;
      const caller = context.caller(input.environment);
      return startRun(context, { caller, names, only, args, force, keepGoing, remote }, input.waitSeconds);
    },
  }),
  tool({
    name: 'status',
    description: 'Gives one run with its tasks, or else the recent runs.',
    annotations: READ_ONLY,
    input: {
      run: z.string().optional(),
      waitSeconds: seconds(0).describe('How long to wait for the run to end.'),
      remote: z.boolean().optional().describe("List everybody's runs on the cluster instead."),
      environment: environment.describe('The cluster of remote runs, unless the project has just one `runner`.'),
    },
    async act({ run: id, waitSeconds, remote, environment }, context) {
      if (id !== undefined) return reportOn(context, (await openRun(context, id, environment)).id, waitSeconds);
      const runs = remote
        ? (await context.call('remote.list', { caller: context.caller(environment), limit: RECENT_RUNS })).runs
        : await runsOf(context, { limit: RECENT_RUNS });
      return {
        runs: runs.map(({ id, title, phase, durationMs, remote }) => ({ id, title, phase, durationMs, remote })),
      };
    },
  }),
  tool({
    name: 'cancel',
    description: 'Stops a run.',
    input: { run: z.string() },
    async act({ run: id }, context) {
      if (isRemoteId(id)) await openRun(context, id);
      return context.call('run.cancel', { id });
    },
  }),
  tool({
    name: 'fetch',
    description:
      'Brings the outputs of a remote run that has ended into the workspace, if `run` has not. A file in the way goes to the trash, and no source is replaced.',
    annotations: { destructiveHint: true, idempotentHint: true },
    input: { run: z.string(), tasks: z.array(z.string()).min(1).optional().describe('Default: all.'), environment },
    act: (input, context) => fetchOutputs(context, input),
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
      const [run] = await runsOf(context, { task, id, limit: 1 });
      const log = run && logOf(run, task);
      if (!log) throw new Error(`"${task}" has no log${id ? ` in run ${id}` : `. ${OTHER_REMOTE_RUNS}`}`);
      return { run: run.id, ...(await readLog(context, log, offset, limit)) };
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
      const runs = await runsOf(context, { task, id, limit: 20 });
      const records = runs.map((run) => ({ run: run.id, record: run.tasks.find(({ name }) => name === task) }));
      const { run, record } = records.find((each) => each.record?.startedAt || each.record?.tests) ?? {};
      if (!record) throw new Error(`"${task}" has not run${id ? ` in run ${id}` : `. ${OTHER_REMOTE_RUNS}`}`);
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
