import { stripVTControlCharacters } from 'node:util';
import * as z from 'zod';
import { SANDBOX_NAME, type SandboxChange, type SandboxOutput } from '../../../schema/sandboxes';
import { DURATION } from '../../../schema/units';
import { verbOf } from '../../client/text/changes';
import { pageOf, startOf } from '../bounds';
import { abandon, create } from '../creations';
import { environment, line, maxBytes, sandbox, seconds } from '../inputs';
import { callWhileWanted, READ_ONLY, tool } from '../tool';

const paths = z
  .array(z.string().min(1))
  .min(1)
  .optional()
  .describe('Files or folders, from the top of the project. Default: all.');
const bounds = {
  timeoutSeconds: z.number().positive().max(3600).default(50).describe('After this long it is killed.'),
  maxBytes: maxBytes.describe('Of longer output, the start and the end are given.'),
};

export const sandboxTools = [
  tool({
    name: 'sandbox_create',
    description:
      "Starts a lasting container with a task's image, variables, services and network limit, and a private copy of its files. Nothing in it reaches the workspace but by `sandbox_apply`, and later edits of the workspace do not reach it. The task's deps run first, as with `run`. A start that takes longer than the wait goes on; call this again.",
    annotations: { destructiveHint: false },
    input: {
      sandbox: z
        .string()
        .regex(SANDBOX_NAME, 'A name is up to 40 letters, digits, "_", "." or "-", and starts with a letter or digit')
        .describe('A name for it.'),
      task: z.string().describe('As `list` gives it.'),
      image: z.string().min(1).optional().describe("In place of the task's. A task without an image needs one."),
      environment,
      idle: z
        .string()
        .regex(DURATION, 'Give a duration such as "30m" or "2h"')
        .optional()
        .describe("It ends after this long without use, such as `30m`. Default: the user's setting."),
      waitSeconds: seconds(50),
    },
    act: ({ sandbox: name, task, image, idle, ...input }, context) =>
      create(context, { caller: context.caller(input.environment), name, task, image, idle }, input.waitSeconds),
  }),
  tool({
    name: 'sandbox_list',
    description: "Lists the project's sandboxes, also the user's, with the state of each.",
    annotations: READ_ONLY,
    input: {},
    act: (_, { call, caller }) => call('sandbox.list', { caller: caller() }),
  }),
  tool({
    name: 'sandbox_exec',
    description:
      'Runs a shell command in a sandbox, and gives its exit code and output. Files last from one command to the next; variables and `cd` do not. To leave a program running, end with `>/tmp/log 2>&1 &`.',
    input: {
      sandbox,
      command: z.string().min(1),
      directory: z.string().min(1).optional().describe("From the top of the project. Default: the task's."),
      stdin: z.string().optional(),
      ...bounds,
    },
    async act({ sandbox: name, command: script, directory, stdin: input, ...limits }, context) {
      const request = { caller: context.caller(), name, script, directory, input, ...limitsOf(limits) };
      return outputOf(await callWhileWanted(context, 'sandbox.run', request));
    },
  }),
  tool({
    name: 'sandbox_run',
    description:
      "Runs the commands of one of the project's tasks in a sandbox, on the files there, with that task's variables and directory. Its deps do not run, and nothing is cached or recorded for `logs` and `tests`.",
    input: {
      sandbox,
      task: z.string().optional().describe('Default: the one that the sandbox was created for.'),
      args: z.array(z.string()).optional().describe('Appended to the last command.'),
      ...bounds,
    },
    async act({ sandbox: name, task, args, ...limits }, context) {
      const request = { caller: context.caller(), name, task, args, ...limitsOf(limits) };
      const { notes, ...output } = await callWhileWanted(context, 'sandbox.runTask', request);
      return { ...outputOf(output), notes };
    },
  }),
  tool({
    name: 'sandbox_diff',
    description:
      "Gives a sandbox's unapplied changes, as a list and as a unified diff. One with a `conflict` cannot be applied. Files that git ignores are not changes.",
    annotations: READ_ONLY,
    input: { sandbox, paths, line, maxBytes: maxBytes.default(32_768) },
    async act({ sandbox: name, paths, line, maxBytes }, context) {
      const found = await callWhileWanted(context, 'sandbox.diff', {
        caller: context.caller(),
        name,
        paths,
        mask: true,
      });
      const { text: diff, ...page } = pageOf(found.diff, line, maxBytes);
      return { ...(line === 1 && changesOf(found.changes)), diff, ...page };
    },
  }),
  tool({
    name: 'sandbox_apply',
    description:
      "Writes a sandbox's changes to the user's workspace: all of them, or none if one of the files has been changed there meanwhile. What it replaces or deletes goes to the trash. The sandbox stays.",
    annotations: { destructiveHint: true, openWorldHint: false },
    input: { sandbox, paths },
    async act({ sandbox: name, paths }, context) {
      const { applied, notes } = await callWhileWanted(context, 'sandbox.apply', {
        caller: context.caller(),
        name,
        paths,
      });
      return { ...changesOf(applied), notes };
    },
  }),
  tool({
    name: 'sandbox_remove',
    description: 'Removes a sandbox with its services. It refuses one that has unapplied changes.',
    annotations: { destructiveHint: true, openWorldHint: false },
    input: {
      sandbox,
      force: z.boolean().optional().describe('Remove it all the same, and keep its changes as the patch file `saved`.'),
    },
    async act({ sandbox: name, force }, { call, caller }) {
      if (abandon(name)) return { notes: ['it was still starting, and its creation was stopped'] };
      return call('sandbox.remove', { caller: caller(), name, force });
    },
  }),
];

function limitsOf({ timeoutSeconds, maxBytes }: { timeoutSeconds: number; maxBytes: number }) {
  return { timeout: `${Math.ceil(timeoutSeconds * 1000)}ms`, maxBytes };
}

function outputOf({ exitCode, timedOut, output, omittedBytes }: SandboxOutput) {
  return {
    ...(timedOut ? { timedOut } : { exitCode }),
    output: stripVTControlCharacters(output),
    truncated: omittedBytes > 0,
  };
}

function changesOf(all: SandboxChange[]) {
  // Conflicts come first, so that a cut list has them.
  const sorted = all.toSorted((a, b) => Number(!a.conflict) - Number(!b.conflict));
  const { items } = startOf(sorted.map((each) => ({ path: each.path, change: verbOf(each), conflict: each.conflict })));
  return { changes: items, omittedChanges: all.length - items.length || undefined };
}
