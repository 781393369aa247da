import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import type http from 'node:http';
import net from 'node:net';
import path from 'node:path';
import { buffer } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { parseRepository } from '../../daemon/analysis/keys/repository';
import { peekArchive } from '../../daemon/cache/archive';
import { RegistryBackend } from '../../daemon/cache/registry/backend';
import { deferred, ignore } from '../../daemon/system/async';
import { tempFolder, writeFiles } from '../rigs/files';
import { certificate, serve } from '../rigs/servers';
import { LOGIN, standIn } from './registry-stand-in';

const KEY = 'a'.repeat(64);
const CONTENT = randomBytes(3 * 2 ** 20);
const never = new AbortController().signal;
const loginAt = (host: string, entry: object = { auth: LOGIN }) => JSON.stringify({ auths: { [host]: entry } });
const isArchive = ({ method, url = '' }: http.IncomingMessage) => method === 'GET' && url.includes('/blobs/');

function client(origin: string, env: Record<string, string> = {}, silenceMs = 120_000) {
  const home = tempFolder();
  const backend = new RegistryBackend({ origin, name: 'team/cache' }, { env, home }, silenceMs);
  const file = path.join(home, 'archive');
  fs.writeFileSync(file, CONTENT);
  const put = (key = KEY, identity = 'task', signal = never) => backend.put({ key, identity, file }, signal, ignore);
  async function get(signal = never) {
    const pieces = await backend.get(KEY, signal);
    return pieces && (await buffer(pieces)).equals(CONTENT);
  }
  async function roundTrip() {
    expect(await get()).toBeUndefined();
    await put();
    expect(await get()).toBe(true);
  }
  return { home, backend, put, get, roundTrip };
}

it.each([
  ['ghcr.io/team/a.b_c--d', undefined, 'https://ghcr.io', 'team/a.b_c--d'],
  ['https://registry.example:5000/cache/', true, 'http://registry.example:5000', 'cache'],
  ['localhost:5000/cache', undefined, 'http://localhost:5000', 'cache'],
  ['[::1]:5000/cache', false, 'https://[::1]:5000', 'cache'],
  ['team/cache', true, 'https://registry-1.docker.io', 'team/cache'],
  ['docker.io/cache', undefined, 'https://registry-1.docker.io', 'library/cache'],
])('reads the repository %s', (text, insecure, origin, name) => {
  expect(parseRepository(text, insecure)).toEqual({ origin, name });
});

it.each(['ghcr.io', 'ghcr.io/Team/a', 'a.b/c:1', 'a.b/c@sha256:0', 'a.b/../c', 'me:pw@a.b/c', 'a.b:99999/c', ''])(
  'refuses the repository "%s"',
  (text) => expect(parseRepository(text)).toContain('must look like'),
);

it.each(['basic', 'bearer'] as const)('takes a %s login from each place that Docker does', async (auth) => {
  const { url, host, manifests } = await standIn({ auth });
  const wrong = loginAt(host, { auth: btoa('tester:wrong') });
  const helpers = tempFolder();
  const helper = `#!/bin/sh\necho >> ${helpers}/calls; echo '{"Username": "tester", "Secret": "pass:word"}'`;
  fs.writeFileSync(path.join(helpers, 'docker-credential-own'), helper, { mode: 0o755 });
  for (const [stored, env] of [
    [loginAt(host), {}],
    [loginAt(host), { DOCKER_AUTH_CONFIG: loginAt('other.example') }],
    [wrong, { DOCKER_AUTH_CONFIG: loginAt(`https://${host}/`) }],
    [wrong, { DOCKER_AUTH_CONFIG: loginAt(host, { username: 'tester', password: 'pass:word' }) }],
    [JSON.stringify({ credHelpers: { [host]: 'own' } }), { PATH: helpers }],
  ] as const) {
    const { home, roundTrip } = client(url, env);
    writeFiles(home, { '.docker/config.json': stored });
    await roundTrip();
    manifests.clear();
  }
  expect(fs.readFileSync(path.join(helpers, 'calls'), 'utf8')).toBe('\n');
});

it('asks once for a token, for no more than it needs, and again when that has expired', async () => {
  const { url, host, tokens, manifests, options } = await standIn({ auth: 'bearer' });
  const env = { DOCKER_AUTH_CONFIG: loginAt(host, { identitytoken: 'refresh' }) };
  const { get, roundTrip } = client(url, env);
  await Promise.all([get(), get(), get()]);
  await roundTrip();
  expect([...tokens.values()].map(({ scope }) => scope.split(':')[2])).toEqual(['pull', 'pull,push']);
  manifests.clear();
  options.tokenUses = 1;
  await client(url, env).roundTrip();
});

it('says what to do about a refusal', async () => {
  const { url, host } = await standIn({ auth: 'bearer' });
  await expect(client(url).get()).rejects.toThrow(`answered 401 (who are you?). Run "docker login ${host}"`);
  await expect(client(url, { DOCKER_AUTH_CONFIG: '{' }).get()).rejects.toThrow('DOCKER_AUTH_CONFIG, which is not JSON');
  await expect(client(url, { DOCKER_AUTH_CONFIG: '{"credsStore": "none"}', PATH: tempFolder() }).get()).rejects.toThrow(
    'docker-credential-none, which was not found',
  );
  await expect(client(url, { DOCKER_AUTH_CONFIG: loginAt(host, { auth: btoa('a:b') }) }).put()).rejects.toThrow(
    'Check that your login may push to team/cache',
  );
  await expect(client(`https://${host}`).get()).rejects.toThrow('insecure: true');
  const { url: website } = await serve((_, response) => response.end('<html>'));
  await expect(client(website).get()).rejects.toThrow('names a registry');
});

it('gives no login to a server that the registry passes it on to', async () => {
  const registry = await standIn({ auth: 'basic' });
  const seen: unknown[] = [];
  let asksForLogin = false;
  const storage = await serve(async (request, response) => {
    seen.push(request.headers.authorization);
    await buffer(request);
    if (asksForLogin) response.writeHead(401, { 'www-authenticate': `Bearer realm="${storage.url}/token"` }).end();
    else if (request.method === 'PUT') response.writeHead(201).end();
    else response.end(CONTENT);
  });
  registry.options.intercept = (request, response) =>
    (isArchive(request) || request.method === 'POST') &&
    response.writeHead(isArchive(request) ? 307 : 202, { location: `${storage.url}/x?signature=hidden` }).end();
  const { get, roundTrip } = client(registry.url, { DOCKER_AUTH_CONFIG: loginAt(registry.host) });
  await roundTrip();
  asksForLogin = true;
  await expect(get()).rejects.toThrow(`${storage.host} answered 401.`);
  expect(seen).toEqual([undefined, undefined, undefined, undefined]);
});

it("trusts the caller's certificates, and never leaves TLS", async () => {
  const { file, pem } = certificate();
  const plain = await standIn();
  const { url, host, options } = await standIn({ auth: 'bearer', pem });
  const env = { DOCKER_AUTH_CONFIG: loginAt(host), NODE_EXTRA_CA_CERTS: file };
  await expect(client(url).get()).rejects.toThrow('NODE_EXTRA_CA_CERTS');
  await client(url, env).roundTrip();
  for (const [status, headers] of [
    [302, { location: plain.url }],
    [401, { 'www-authenticate': `Bearer realm="${plain.url}"` }],
  ] as const) {
    options.intercept = (_, response) => response.writeHead(status, headers).end();
    await expect(client(url, env).get()).rejects.toThrow('without TLS');
  }
  expect(plain.requests).toEqual([]);
});

it("goes through the caller's proxies", async () => {
  const { file, pem } = certificate('registry.invalid');
  const [plain, secure] = [await standIn(), await standIn({ pem })];
  const asked = new Set<string>();
  const note = ({ url = '', headers }: http.IncomingMessage) =>
    asked.add(`${url.split('/v2/')[0]} ${atob(headers['proxy-authorization']?.slice('Basic '.length) ?? '')}`);
  plain.options.intercept = (request) => !note(request);
  plain.server.on('connect', (request, socket) => {
    note(request);
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.on('error', ignore).pipe(net.connect(secure.port, '127.0.0.1').on('error', ignore)).pipe(socket);
  });
  const proxy = `http://me:p%40ss@${plain.host}`;
  await client('http://registry.invalid', { http_proxy: proxy }).roundTrip();
  await client('https://registry.invalid', { HTTPS_PROXY: proxy, NODE_EXTRA_CA_CERTS: file }).roundTrip();
  expect([...asked]).toEqual(['http://registry.invalid me:p@ss', 'registry.invalid:443 me:p@ss']);

  const mute = await serve(ignore);
  mute.server.on('connect', (_, socket) =>
    socket
      .on('error', ignore)
      .resume()
      .on('end', () => socket.destroy()),
  );
  await expect(
    client('https://registry.invalid', { HTTPS_PROXY: `me:secret@${mute.host}` }, 100).get(),
  ).rejects.toThrow(`registry.invalid (through the proxy ${mute.host}) was silent`);
});

it('tries again after a busy answer or a lost connection, three times in all', async () => {
  const { url, options, requests } = await standIn();
  const failed = new Set<string>();
  options.intercept = (request, response) => {
    const step = `${request.method} ${request.url}`;
    if (failed.has(step) || request.method === 'POST') return false;
    failed.add(step);
    return request.method === 'PUT' ? request.socket.destroy() : response.writeHead(503).end();
  };
  await client(url).roundTrip();
  options.intercept = (_, response) => response.writeHead(429).end();
  requests.length = 0;
  await expect(client(url).get()).rejects.toThrow('answered 429');
  expect(requests).toHaveLength(3);
});

it('checks digests, and takes a lost layer or a manifest of something else for a miss', async () => {
  const { url, options, blobs, manifests } = await standIn();
  const { put, get } = client(url);
  await put();
  for (const wrong of [CONTENT.toReversed(), CONTENT.subarray(1), Buffer.concat([CONTENT, CONTENT])]) {
    options.intercept = (request, response) => isArchive(request) && response.end(wrong);
    await expect(get()).rejects.toThrow('the archive does not match its digest');
  }
  const [[tag, manifest]] = manifests;
  options.intercept = (_, response) => response.writeHead(200, { 'docker-content-digest': 'sha256:0' }).end(manifest);
  await expect(get()).rejects.toThrow('a manifest does not match its digest');
  options.intercept = undefined;
  manifests.set(tag, Buffer.from(`${manifest}`.replace('config.v1', 'config.v2')));
  expect(await get()).toBeUndefined();
  manifests.set(tag, manifest);
  blobs.clear();
  expect(await get()).toBeUndefined();
});

it('gives up on a server that is silent, before or within an answer or an upload', async () => {
  const { url, options } = await standIn();
  await client(url).put();
  const silence = { code: 'ECONNRESET', message: expect.stringContaining('was silent') };
  const { backend, get, put } = client(url, {}, 100);
  options.intercept = () => true;
  await expect(get()).rejects.toMatchObject(silence);
  options.intercept = (request, response) => isArchive(request) && !response.writeHead(200).flushHeaders();
  await expect(get()).rejects.toMatchObject(silence);
  await expect(backend.get(KEY, never).then(peekArchive)).rejects.toMatchObject(silence);
  options.intercept = ({ method }) => method === 'PUT';
  await expect(put()).rejects.toMatchObject(silence);
});

it('hands pieces on as they come, and lets go of the connection when it is stopped', async () => {
  const { url, options, manifests } = await standIn();
  const { backend, put } = client(url);
  await put();
  const [download, closed] = [new AbortController(), deferred()];
  options.intercept = (request, response) =>
    isArchive(request) && [response.on('close', closed.resolve).write('start')];
  const pieces = (await backend.get(KEY, download.signal))[Symbol.asyncIterator]();
  expect(`${(await pieces.next()).value}`).toBe('start');
  download.abort(new Error('stopped'));
  await expect(pieces.next()).rejects.toThrow('stopped');
  await closed.promise;

  const upload = new AbortController();
  options.intercept = ({ method }) => method === 'PUT' && !upload.abort(new Error('stopped'));
  await expect(put('b'.repeat(64), 'task', upload.signal)).rejects.toThrow('stopped');
  expect(manifests.size).toBe(1);
});

it('prunes its own results on every page, and no other tag', async () => {
  const { url, host, manifests } = await standIn({ auth: 'bearer' });
  const { backend, put } = client(url, { DOCKER_AUTH_CONFIG: loginAt(host) });
  for (const [index, identity] of ['a', 'a', 'b'].entries()) {
    const key = `${index}`.repeat(64);
    await put(key, identity);
    const aged = `${manifests.get(`swage-${key}`)}`.replace(/\d{4}-\d\d-\d\dT/, `200${index}-01-01T`);
    manifests.set(`swage-${key}`, Buffer.from(aged));
  }
  const image = Buffer.from('{"schemaVersion": 2}');
  manifests.set('latest', image).set(`swage-${KEY}`, image);
  expect(await backend.prune({ keepPerTask: 1 })).toEqual({ entries: 1, bytes: CONTENT.length });
  expect([...manifests.keys()].map((tag) => tag.slice(0, 7))).toEqual(['swage-1', 'swage-2', 'latest', 'swage-a']);
  expect(await backend.prune({ maxAgeMs: 1000 })).toMatchObject({ entries: 2 });
  expect(manifests.size).toBe(2);
});
