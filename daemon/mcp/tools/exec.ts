import * as z from 'zod';
import { abortable, ignore, orTimeout } from '../../system/async';
import { environment, maxBytes, seconds } from '../inputs';
import { readLog } from '../records';
import { tool } from '../tool';

export const execTool = tool({
  name: 'exec',
  description:
    "Runs a shell command in a fresh container with a task's image, files, variables, services and network limits. Files that it writes are discarded; `sandbox_create` makes one that lasts.",
  input: { task: z.string(), command: z.string(), environment, timeoutSeconds: seconds(50), maxBytes },
  async act(input, context) {
    const { call, caller, signal } = context;
    const { id, log } = await call('stream.shell', {
      name: input.task,
      kind: 'task',
      sandbox: true,
      caller: caller(input.environment),
      command: ['/bin/sh', '-c', `exec </dev/null; ${input.command}`],
    });
    try {
      const ended = await abortable(orTimeout(input.timeoutSeconds * 1000, call('stream.wait', { id })), signal);
      const { text, size } = await readLog(context, log, undefined, input.maxBytes);
      return { ...(ended ?? { timedOut: true }), output: text, truncated: size > input.maxBytes };
    } finally {
      await call('stream.close', { id }).catch(ignore);
    }
  },
});
