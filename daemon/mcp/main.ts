// `swage mcp`: the daemon's protocol as tools for coding agents. Policy and masking are the daemon's, so they hold here too.
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import type { RequestHandlerExtra } from '@modelcontextprotocol/sdk/shared/protocol.js';
import type { ServerNotification, ServerRequest } from '@modelcontextprotocol/sdk/types.js';
import { messageOf } from '../../schema/errors';
import type { Caller } from '../../schema/protocol';
import type { Connection } from '../client/connection';
import { ignore } from '../system/async';
import { BUILD } from '../system/build';
import { inToolWords } from './errors';
import type { Context } from './tool';
import { execTool } from './tools/exec';
import { projectTools } from './tools/project';
import { runTools } from './tools/runs';
import { sandboxFileTools } from './tools/sandbox-files';
import { sandboxTools } from './tools/sandboxes';
import { serviceTools } from './tools/services';

const TOOLS = [...projectTools, ...runTools, ...serviceTools, execTool, ...sandboxTools, ...sandboxFileTools];
const PROGRESS_SECONDS = 3;

export interface Link {
  caller(options?: { env?: string }): Caller;
  connect(): Promise<Connection>;
  connectApart(): Promise<Connection>;
}

/** Resolves when the client has left. */
export async function serve(link: Link): Promise<void> {
  const server = new McpServer({ name: 'swage', version: BUILD.version });
  const daemon: Omit<Context, 'signal'> = {
    caller: (env) => link.caller({ env }),
    connect: () => link.connect(),
    connectApart: () => link.connectApart(),
    call: async (method, params) => (await link.connect()).call(method, params),
  };
  for (const { name, description, annotations, input: inputSchema, act } of TOOLS)
    server.registerTool(name, { description, annotations, inputSchema }, (input, call) =>
      answer(act(input, { ...daemon, signal: call.signal }), call),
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
  } catch (error) {
    throw new Error(inToolWords(messageOf(error)));
  } finally {
    clearInterval(timer);
  }
}
