import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, it, onTestFinished } from 'vitest';
import { freePort, tempFolder, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';
import { COPY, cached, filesIn } from './rig';

const TASKS = { a: COPY, b: { deps: ['a'], src: ['in'], generates: ['final'], cmds: ['cp out final'] } };
const KEYS = { AWS_ACCESS_KEY_ID: 'tester', AWS_SECRET_ACCESS_KEY: 'tester-secret', AWS_SESSION_TOKEN: undefined };
const machine = (backend: object) => cached(TASKS, {}, { root: { caches: { default: { backend } } }, env: KEYS });
const bucketAt = (port: number) => ({ type: 's3', bucket: 'results', endpoint: `http://127.0.0.1:${port}` });

async function expectSharing(backend: object): Promise<void> {
  const [first, second] = [machine(backend), machine(backend)];
  expect((await first.run(['b'])).warnings ?? []).toEqual([]);
  expect((await second.json(['explain', 'b'])).tasks).toMatchObject([{ action: 'restore' }, { action: 'restore' }]);
  expect(second.stored('entries')).toEqual([]);
  expect([await second.ran(['b', '--cache-read-only']), second.read('final')]).toEqual([[], 'one']);
}

it('shares results through a folder', () => expectSharing({ type: 'local', path: tempFolder() }));

it('shares nothing when read-only', async () => {
  const folder = tempFolder();
  const p = machine({ type: 'local', path: folder });
  await p.run(['a', '--cache-read-only']);
  expect(filesIn(folder)).toEqual([]);
});

it('takes a damaged archive for a miss, and replaces it', async () => {
  const backend = { type: 'local', path: tempFolder() };
  await machine(backend).run(['a', '--no-daemon']);
  for (const file of filesIn(backend.path)) fs.truncateSync(file, 60);
  expect(await machine(backend).run(['a', '--no-daemon'])).toMatchObject({
    tasks: [{ phase: 'succeeded' }],
    warnings: [expect.stringContaining('was not used')],
  });
  expect(await machine(backend).ran(['a', '--no-daemon'])).toEqual([]);
});

it.each<[string, http.RequestListener | undefined]>([
  ['is unreachable', undefined],
  ['never answers', () => {}],
  ['falls silent within an answer', (_, response) => response.writeHead(200, { 'content-length': 99 }).flushHeaders()],
])('warns once and builds when the server %s', async (_, listener) => {
  const port = await freePort();
  if (listener) {
    const server = http.createServer(listener).listen(port, '127.0.0.1');
    onTestFinished(() => server.close().closeAllConnections());
    await once(server, 'listening');
  }
  const { warnings } = await machine(bucketAt(port)).run(['b']);
  expect(warnings).toEqual([expect.stringContaining('is not used in this run')]);
});

it('says how far a long upload or download has come', async () => {
  let [archive, finish] = [Buffer.alloc(0), () => {}];
  const server = http.createServer(async (request, response) => {
    if (request.method === 'PUT') archive = await buffer(request);
    else if (archive.length) response.write(archive.subarray(0, -8));
    else return void response.writeHead(404).end();
    finish = () => response.end(request.method === 'PUT' ? '' : archive.subarray(-8));
  });
  const port = await freePort();
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(port, '127.0.0.1'), 'listening');
  for (const text of [/a: uploading\n/, /a: downloading 1 file\n/]) {
    const run = machine(bucketAt(port)).start(['a']);
    await run.waitFor(text);
    finish();
    expect(await run.done).toMatchObject({ code: 0, stderr: expect.not.stringContaining('not used') });
  }
});

describeWith('minio', 'an S3 bucket', () => {
  it('shares results, and costs a warning when it refuses', async () => {
    const [data, port] = [tempFolder(), await freePort()];
    fs.mkdirSync(path.join(data, 'results'));
    const env = {
      PATH: process.env.PATH,
      HOME: tempFolder(),
      MINIO_ROOT_USER: KEYS.AWS_ACCESS_KEY_ID,
      MINIO_ROOT_PASSWORD: KEYS.AWS_SECRET_ACCESS_KEY,
      MINIO_BROWSER: 'off',
      MINIO_UPDATE: 'off',
    };
    const minio = spawn('minio', ['server', '--address', `127.0.0.1:${port}`, data], { env, stdio: 'ignore' });
    const exited = once(minio, 'exit');
    onTestFinished(async () => {
      minio.kill('SIGKILL');
      await exited;
    });
    const backend = { ...bucketAt(port), prefix: 'team a/ci' };
    await until(async () => (await fetch(`${backend.endpoint}/minio/health/cluster`).catch(() => undefined))?.ok);
    await expectSharing(backend);
    const { warnings } = await machine(backend).run(['b'], { env: { AWS_SECRET_ACCESS_KEY: 'wrong' } });
    expect(warnings).toEqual([expect.stringContaining('403')]);
  });
});
