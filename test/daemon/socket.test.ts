import { once } from 'node:events';
import net from 'node:net';
import { expect, it } from 'vitest';
import { project } from '../rigs/project';

it('outlives a client that sends nonsense or leaves in the middle of a message', async () => {
  const p = project({ 'swage.yaml': { tasks: { a: { cmds: ['true'] } } } });
  await p.swage(['a']);
  const { pid, socket } = await p.json(['daemon', 'status']);
  for (const text of ['nonsense\n', 'null\n[]\n3\n', '{"jsonrpc":"2.0","id":1,"method":"nothing"}\n', '{"jsonrpc":']) {
    const client = net.connect(socket);
    await once(client, 'connect');
    await new Promise((resolve) => client.write(text, resolve));
    client.destroy();
  }
  expect((await p.swage(['a'])).code).toBe(0);
  expect((await p.json(['daemon', 'status'])).pid).toBe(pid);
});
