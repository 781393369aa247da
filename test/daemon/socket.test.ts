import { once } from 'node:events';
import { Duplex } from 'node:stream';
import { expect, it } from 'vitest';
import { Connection, ConnectionLost } from '../../daemon/client/connection';
import { MOST_REQUEST_BYTES } from '../../schema/wire';
import { project } from '../rigs/project';
import { rawClient, request, statusOf } from './rig';

it('answers nonsense with an error, and outlives a client that sends too much or leaves in the middle', async () => {
  const p = project({ 'swage.yaml': { tasks: { a: { cmds: ['true'] } } } });
  await p.swage(['a']);
  const { pid, socket } = await statusOf(p);
  const client = rawClient(socket);
  const deep = `${'['.repeat(100_000)}${']'.repeat(100_000)}`;
  for (const [text, code] of [
    ['nonsense\n', -32700],
    ['null\n', -32600],
    ['[]\n', -32600],
    ['3\n', -32600],
    [`{"jsonrpc":"2.0","method":"hello","id":${deep}}\n`, -32600],
    [request('constructor'), -32601],
    [request('run.start', { caller: 3 }), -32602],
    ['x'.repeat(MOST_REQUEST_BYTES + 1), -32600],
  ] as const) {
    client.stream.write(text);
    expect((await client.next()).error.code, text.slice(0, 50)).toBe(code);
  }
  expect(await client.next()).toBeUndefined();

  await once(rawClient(socket).stream.end('{"jsonrpc":').resume(), 'close');
  expect((await p.swage(['a'])).code).toBe(0);
  expect((await statusOf(p)).pid).toBe(pid);
});

it('holds back the answers of a client that does not read, and serves the others', async () => {
  const p = project({ 'swage.yaml': { tasks: { a: { cmds: ['head -c 1000000 /dev/zero'] } } } });
  const [{ log }] = (await p.json(['a'])).tasks;
  const client = rawClient((await statusOf(p)).socket);
  // Together they are more than the daemon keeps for one client.
  const count = 60;
  client.stream.write(request('log.read', { log, limit: 2 ** 20 }).repeat(count));
  expect((await p.swage(['ls'])).code).toBe(0);
  for (let i = 0; i < count; i++) expect((await client.next()).result.size).toBe(1_000_000);
});

it('takes half a message from a daemon that died for a lost connection', async () => {
  const stream = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
  const answer = new Connection(stream).call('hello', {});
  stream.push('{"jsonrpc":"2.0","id":1,"resu');
  stream.push(null);
  await expect(answer).rejects.toBeInstanceOf(ConnectionLost);
});
