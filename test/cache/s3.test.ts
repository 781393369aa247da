import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import type http from 'node:http';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, it, onTestFinished } from 'vitest';
import { freePort, tempFolder, until } from '../rigs/project';
import { serve } from '../rigs/servers';
import { describeWith } from '../rigs/suites';
import { expectSharing, KEYS, machine } from './shared-rig';

const NO_KEYS = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
const bucketAt = (port: number) => ({ type: 's3', bucket: 'results', endpoint: `http://127.0.0.1:${port}` });

/** An empty bucket that takes uploads. It notes with which key and for which region each request was signed. */
async function emptyBucket(refusalOf = (_region: string): [number, object] | undefined => undefined) {
  const signers: string[] = [];
  const { port } = await serve(async (request, response) => {
    await buffer(request);
    const [key, , region] = /Credential=([^,]*)/.exec(request.headers.authorization ?? '')?.[1].split('/') ?? [];
    signers.push(key ? `${key} ${region}` : 'unsigned');
    response.writeHead(...(refusalOf(region) ?? [request.method === 'PUT' ? 200 : 404])).end();
  });
  return { backend: bucketAt(port), signers };
}

it('tries again after a 503', async () => {
  let requests = 0;
  const { backend, signers } = await emptyBucket(() => (requests++ % 2 ? undefined : [503, {}]));
  expect((await machine(backend).run(['a'])).warnings ?? []).toEqual([]);
  expect(signers).toHaveLength(4);
});

it("follows a redirect to the bucket's region", async () => {
  const moved = [301, { 'x-amz-bucket-region': 'eu-north-1' }];
  const { backend, signers } = await emptyBucket((region) => (region === 'eu-north-1' ? undefined : moved));
  expect((await machine(backend).run(['a'])).warnings ?? []).toEqual([]);
  expect(signers.at(-1)).toBe('tester eu-north-1');
});

it("takes credentials and the region from each caller's own set-up", async () => {
  const { backend, signers } = await emptyBucket();
  const p = machine(backend);
  const printKeys = 'echo "{\\"Version\\":1,\\"AccessKeyId\\":\\"$WHO\\",\\"SecretAccessKey\\":\\"s\\"}"';
  p.write('keys.sh', printKeys);
  p.write(
    p.env.AWS_CONFIG_FILE,
    `[profile work]\nregion = eu-west-1\naws_access_key_id = work\naws_secret_access_key = s
[profile program]\ncredential_process = sh ${p.at('keys.sh')}\n`,
  );
  for (const [env, signer] of [
    [{ ...NO_KEYS, AWS_PROFILE: 'work' }, 'work eu-west-1'],
    [{ AWS_PROFILE: 'work' }, 'tester eu-west-1'],
    [{ ...NO_KEYS, AWS_PROFILE: 'program', WHO: 'caller' }, 'caller us-east-1'],
    [NO_KEYS, 'unsigned'],
  ]) {
    p.write('in', signer);
    expect((await p.run(['a'], { env })).warnings ?? []).toEqual([]);
    expect(signers.splice(0)).toEqual([signer, signer]);
  }
});

it('says whose credentials were refused, also in explain and doctor', async () => {
  const p = machine((await emptyBucket(() => [403, {}])).backend);
  expect((await p.swage(['explain', 'a'])).stderr).toMatch(/403.*credentials of AWS_ACCESS_KEY_ID/);
  const env = { ...NO_KEYS, AWS_PROFILE: 'absent' };
  const message = expect.stringMatching(/403.*No AWS credentials were found.*"absent"/);
  expect((await p.json(['doctor'], { env })).checks).toContainEqual({
    name: 'cache default',
    status: 'warning',
    message,
  });
  expect((await p.run(['a'], { env })).warnings).toEqual([message]);
});

it('goes through HTTPS_PROXY, to a name that a certificate can match also if the bucket has dots', async () => {
  const [{ server, port }, asked] = [await serve(() => {}), new Set()];
  server.on('connect', ({ url }, socket) => {
    asked.add(url);
    socket.on('error', () => {}).end('HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n');
  });
  const backend = { type: 's3', bucket: 'a.b', endpoint: 'https://s3.invalid', forcePathStyle: false };
  const { warnings } = await machine(backend).run(['a'], { env: { https_proxy: `http://127.0.0.1:${port}` } });
  expect([warnings, [...asked]]).toEqual([[expect.stringContaining('403')], ['s3.invalid:443']]);
});

it.each<[string, http.RequestListener | undefined]>([
  ['is unreachable', undefined],
  ['never answers', () => {}],
  ['falls silent within an answer', (_, response) => response.writeHead(200, { 'content-length': 99 }).flushHeaders()],
])('warns once and builds when the server %s', async (_, listener) => {
  const port = listener ? (await serve(listener)).port : await freePort();
  const { warnings } = await machine(bucketAt(port)).run(['b'], { env: { AWS_MAX_ATTEMPTS: '1' } });
  expect(warnings).toEqual([expect.stringContaining('is not used in this run')]);
});

it('says how far a long upload or download has come', async () => {
  let [archive, finish] = [Buffer.alloc(0), () => {}];
  const { port } = await serve(async (request, response) => {
    if (request.method === 'PUT') archive = await buffer(request);
    else if (archive.length) response.write(archive.subarray(0, -8));
    else return void response.writeHead(404).end();
    finish = () => response.end(request.method === 'PUT' ? '' : archive.subarray(-8));
  });

  for (const text of [/a: uploading\n/, /a: downloading 1 file\n/]) {
    const run = machine(bucketAt(port)).start(['a']);
    await run.waitFor(text);
    finish();
    expect(await run.done).toMatchObject({ code: 0, stderr: expect.not.stringContaining('not used') });
  }
});

describeWith('minio', 'an S3 bucket', () => {
  it('shares results, large ones in parts, and costs a warning when it refuses', async () => {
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

    const large = randomBytes(20 * 2 ** 20);
    const [first, second] = [machine(backend), machine(backend)];
    for (const p of [first, second]) fs.writeFileSync(p.at('in'), large);
    expect([await first.ran(['a']), await second.ran(['a'])]).toEqual([['a'], []]);
    expect(fs.readFileSync(second.at('out')).equals(large)).toBe(true);
    expect(fs.readdirSync(data, { recursive: true }).filter((file) => file.endsWith('part.3'))).toHaveLength(1);

    const { warnings } = await machine(backend).run(['b'], { env: { AWS_SECRET_ACCESS_KEY: 'wrong' } });
    expect(warnings).toEqual([expect.stringContaining('403')]);
  });
});
