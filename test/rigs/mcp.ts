import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { expect, onTestFinished } from 'vitest';
import { CLI, type project } from './project';

/** No answer may hold it. */
export const PLANTED = 'dummy-value-for-agents';

/** A client of `swage mcp`, whose server has the variable `PLANTED`. `call` gives a tool error as `refusal`. */
export async function agentOf({ dir, env }: Pick<ReturnType<typeof project>, 'dir' | 'env'>, args: string[] = []) {
  const client = new Client({ name: 'test', version: '0' });
  await client.connect(
    new StdioClientTransport({
      command: process.execPath,
      args: [CLI, 'mcp', ...args],
      cwd: dir,
      env: { ...env, PLANTED },
    }),
  );
  onTestFinished(() => client.close());
  async function call(name: string, input = {}, signal?: AbortSignal) {
    const { content, isError } = await client.callTool({ name, arguments: input }, undefined, {
      signal,
      timeout: 600_000,
    });
    const [{ text }] = content as { text: string }[];
    expect(text).not.toContain(PLANTED);
    return isError ? { refusal: text } : JSON.parse(text);
  }
  return { client, call };
}
