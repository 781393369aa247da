// `swage mcp`: the daemon's protocol as tools for coding agents. Policy and masking are the daemon's, so they hold here too.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import type { RequestHandlerExtra } from '@modelcontextprotocol/sdk/shared/protocol.js';
import type { ServerNotification, ServerRequest } from '@modelcontextprotocol/sdk/types.js';
import * as z from 'zod';
import { ignore } from '../system/async';
import { BUILD } from '../system/build';
import { Actions, type Link } from './actions';

const MOST_LOG_BYTES = 64 * 1024;
const PROGRESS_SECONDS = 3;

const environment = z.string().optional().describe('The environment that containers run in.');
const tasks = z.array(z.string()).min(1).describe('Task names, as `list` gives them. `*` stands for any text.');
const affected = {
  affected: z.boolean().optional().describe('Only the tasks that the changes in git can reach.'),
  base: z.string().optional().describe('What `affected` compares with. Default: the main branch.'),
};
const seconds = (initial: number) => z.number().min(0).max(3600).default(initial);
const READ_ONLY = { readOnlyHint: true, openWorldHint: false };

/** Resolves when the client has left. */
export async function serve(link: Link): Promise<void> {
  const server = new McpServer({ name: 'swage', version: BUILD.version });
  const actions = new Actions(link);

  server.registerTool(
    'list',
    {
      description: 'Lists the tasks, services and environments of the build file.',
      inputSchema: affected,
      annotations: READ_ONLY,
    },
    (input, call) => answer(actions.list(input), call),
  );
  server.registerTool(
    'validate',
    { description: 'Reports every problem of the build files, with its place.', annotations: READ_ONLY },
    (call) => answer(actions.validate(), call),
  );
  server.registerTool(
    'explain',
    {
      description: 'Says whether tasks and their deps would run, and why. Runs nothing.',
      inputSchema: { tasks, environment, ...affected },
      annotations: READ_ONLY,
    },
    (input, call) => answer(actions.explain(input), call),
  );
  server.registerTool(
    'run',
    {
      description:
        'Runs tasks with their deps, and gives the result with the end of the log of each failed task. A run that takes longer than the wait goes on; ask `status`.',
      inputSchema: {
        tasks,
        environment,
        ...affected,
        args: z.array(z.string()).optional().describe('Appended to the last command.'),
        force: z.boolean().optional().describe('Run them whatever the cache says.'),
        waitSeconds: seconds(50),
      },
    },
    (input, call) => answer(actions.run(input, call.signal), call),
  );
  server.registerTool(
    'status',
    {
      description: 'Gives one run with its tasks, or else the recent runs.',
      inputSchema: {
        run: z.string().optional(),
        waitSeconds: seconds(0).describe('How long to wait for the run to end.'),
      },
      annotations: READ_ONLY,
    },
    (input, call) => answer(actions.status(input, call.signal), call),
  );
  server.registerTool(
    'services',
    {
      description: 'Says how each service and release stands on its engine now, with its ports.',
      inputSchema: { environment },
      annotations: READ_ONLY,
    },
    (input, call) => answer(actions.services(input), call),
  );
  server.registerTool('cancel', { description: 'Stops a run.', inputSchema: { run: z.string() } }, (input, call) =>
    answer(actions.cancel(input), call),
  );
  server.registerTool(
    'logs',
    {
      description: "Reads part of a task's or service's log: by default the end of its last one.",
      inputSchema: {
        task: z.string(),
        run: z.string().optional(),
        offset: z.int().min(0).optional().describe('In bytes; `nextOffset` of an earlier answer goes on from there.'),
        maxBytes: z.int().min(1).max(MOST_LOG_BYTES).default(8192),
      },
      annotations: READ_ONLY,
    },
    (input, call) => answer(actions.logs(input), call),
  );
  server.registerTool(
    'exec',
    {
      description:
        "Runs a shell command in a fresh container with a task's image, files, variables, services and network limits. Files that it writes are discarded.",
      inputSchema: {
        task: z.string(),
        command: z.string(),
        environment,
        timeoutSeconds: seconds(50),
        maxBytes: z.int().min(1).max(MOST_LOG_BYTES).default(8192),
      },
    },
    (input, call) => answer(actions.exec(input, call.signal), call),
  );

  await server.connect(new StdioServerTransport());
  await new Promise((resolve) => {
    process.stdin.once('end', resolve).once('close', resolve);
    process.once('SIGTERM', resolve).once('SIGINT', resolve);
  });
}

/** Sends progress meanwhile, since many clients give up on a call that is silent for a minute. */
async function answer(result: Promise<object>, call: RequestHandlerExtra<ServerRequest, ServerNotification>) {
  const progressToken = call._meta?.progressToken;
  let progress = 0;
  const timer = setInterval(() => {
    progress += PROGRESS_SECONDS;
    if (progressToken === undefined) return;
    const params = { progressToken, progress, message: `waiting for ${progress}s` };
    call.sendNotification({ method: 'notifications/progress', params }).catch(ignore);
  }, PROGRESS_SECONDS * 1000);
  try {
    return { content: [{ type: 'text' as const, text: JSON.stringify(await result) }] };
  } finally {
    clearInterval(timer);
  }
}
