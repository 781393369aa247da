import { once } from 'node:events';
import net from 'node:net';
import readline from 'node:readline';
import { expect, it, onTestFinished } from 'vitest';
import { gate, isAlive, project, until } from '../rigs/project';
import { rawClient, request } from './rig';

const STATUS = ['daemon', 'status'];

it('asks an older daemon to retire, and runs on a new one', async () => {
  const p = project({ 'swage.yaml': { tasks: { a: { cmds: ['true'] } } } });
  await p.swage(['a']);
  const { socket, pid } = await p.json(STATUS);
  await p.swage(['daemon', 'stop']);
  await until(() => !isAlive(pid));

  const calls: string[] = [];
  const older = net.createServer((client) => {
    client.on('error', () => {});
    readline.createInterface(client).on('line', (line) => {
      const { id, method } = JSON.parse(line);
      calls.push(method);
      if (method === 'daemon.retire') older.close();
      const result = method === 'hello' ? { version: '0.0.1', builtAt: 1, pid } : null;
      client.write(`${JSON.stringify({ jsonrpc: '2.0', id, result })}\n`);
    });
  });
  await once(older.listen(socket), 'listening');
  onTestFinished(() => void older.close());

  expect((await p.swage(['a'])).code).toBe(0);
  expect(calls).toEqual(['hello', 'daemon.retire']);
});

it('lets a retired daemon finish its runs beside its successor', async () => {
  const held = gate();
  const p = project({ 'swage.yaml': { tasks: { a: { cmds: ['true'] }, held: { cmds: [held.hold] } } } });
  const run = p.start(['held']);
  await held.reached();
  const retired = await p.json(STATUS);
  const client = rawClient(retired.socket);
  client.stream.write(request('daemon.retire'));
  await client.next();

  await p.swage(['a']);
  const { pid } = await p.json(STATUS);
  expect(pid).not.toBe(retired.pid);
  held.release();
  expect((await run.done).code).toBe(0);
  await until(() => !isAlive(retired.pid));
  expect(await p.json(STATUS)).toMatchObject({ running: true, pid });
});
