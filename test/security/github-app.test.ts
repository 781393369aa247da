import { generateKeyPairSync, verify } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, it } from 'vitest';
import { githubAppToken } from '../../daemon/engine/secrets/github-app';
import { filesIn } from '../cache/rig';
import { analysed } from '../rigs/analysis';
import { project, tempFolder } from '../rigs/project';
import { serve } from '../rigs/servers';

const { privateKey, publicKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
const PEM = privateKey.export({ type: 'pkcs1', format: 'pem' }).toString();
const TOKEN = 'ghs_dummy-installation-token';
const COMMAND = ['hammerkit', 'github-app-token', '{{ref}}'];
const INSTALLATIONS = { 'repos/acme/shop': 1, 'orgs/acme': 1, 'users/ada': 2 };

function isSigned(jwt: string): boolean {
  const [header = '', claims = '', signature = ''] = jwt.split('.');
  const [{ alg }, { iss, iat, exp }] = [header, claims].map((part) => JSON.parse(`${Buffer.from(part, 'base64url')}`));
  const now = Date.now() / 1000;
  const isValid = verify('sha256', Buffer.from(`${header}.${claims}`), publicKey, Buffer.from(signature, 'base64url'));
  return isValid && alg === 'RS256' && iss === '123' && iat <= now && exp > now && exp <= now + 600;
}

/** A stand-in for GitHub Enterprise. Every test names it, so none can reach the real one. */
async function github({ outages = 0 } = {}) {
  const issued: object[] = [];
  const { url } = await serve(async (request, response) => {
    const answer = (status: number, body: object) => void response.writeHead(status).end(JSON.stringify(body));
    const [address = '', body] = [request.url?.replace('/api/v3/', ''), await text(request)];
    const jwt = request.headers.authorization?.replace('Bearer ', '') ?? '';
    if (outages-- > 0) return answer(502, {});
    if (!request.headers['user-agent']) return answer(403, {});
    if (!isSigned(jwt)) return answer(401, { message: `cannot decode ${jwt}` });
    if (address === 'repos/acme/renamed/installation')
      return void response.writeHead(301, { location: '/api/v3/repos/acme/shop/installation' }).end();
    const id = INSTALLATIONS[address.replace(/\/installation$/, '')];
    if (id) return answer(200, { id });
    const installation = /^app\/installations\/(\d)\/access_tokens$/.exec(address)?.[1];
    if (!installation || request.method !== 'POST') return answer(404, { message: 'Not Found' });
    if (body.includes('admin')) return answer(422, { message: 'The permissions requested are not granted' });
    issued.push({ installation, ...JSON.parse(body) });
    answer(201, { token: TOKEN });
  });
  const env = { GITHUB_API_URL: `${url}/api/v3/`, GITHUB_APP_ID: '123' };
  const unused = () => Promise.reject(new Error('unused'));
  const ask = (reference: string, more = {}) =>
    githubAppToken([reference], {
      env: { ...env, GITHUB_APP_KEY: PEM, ...more },
      signal: new AbortController().signal,
      readFile: unused,
      run: unused,
      mask: () => {},
    }).then(String);
  return { env, issued, ask };
}

it('finds the installation, and limits the token to what was asked for', async () => {
  const { ask, issued } = await github({ outages: 1 });
  expect(await ask('acme/shop')).toBe(TOKEN);
  await ask('acme/shop,docs.site', { GITHUB_APP_PERMISSIONS: 'contents=read, pull_requests=write' });
  await ask('acme', { GITHUB_APP_KEY: PEM.replaceAll('\n', '\\n') });
  await ask('ada');
  await ask('acme/renamed');
  expect(issued).toEqual([
    { installation: '1', repositories: ['shop'] },
    {
      installation: '1',
      repositories: ['shop', 'docs.site'],
      permissions: { contents: 'read', pull_requests: 'write' },
    },
    { installation: '1' },
    { installation: '2' },
    { installation: '1', repositories: ['renamed'] },
  ]);
});

it.each([
  ['acme/other', {}, '404 (Not Found). Check the name, and that the App is installed there'],
  ['acme/', {}, 'is for "owner/repository"'],
  ['acme/..', {}, 'is for "owner/repository"'],
  ['acme', { GITHUB_APP_ID: '9' }, '401 (cannot decode ***). Check that the key'],
  ['acme', { GITHUB_APP_ID: '' }, 'needs GITHUB_APP_ID'],
  ['acme', { GITHUB_APP_KEY: 'no key' }, 'not an RSA private key'],
  ['acme', { GITHUB_APP_KEY_FILE: 'key.pem' }, 'exactly one of'],
  ['acme', { GITHUB_APP_KEY: '', GITHUB_APP_KEY_SECRET: 'key' }, 'must look like projects/'],
  ['acme', { GITHUB_APP_PERMISSIONS: '' }, 'must look like "contents=read'],
  ['acme', { GITHUB_APP_PERMISSIONS: 'contents=admin' }, 'not granted). Check that the App has been given'],
  ['acme', { GITHUB_API_URL: 'no address' }, 'GITHUB_API_URL must look like'],
])('refuses %s with %j, and says why', async (reference, env, message) => {
  const { ask, issued } = await github();
  await expect(ask(reference, env)).rejects.toThrow(message);
  expect(issued).toEqual([]);
});

it("runs hammerkit's form without hammerkit, and keeps the key and the token out of all that is stored", async () => {
  const [{ env, issued }, mute, bin] = [await github(), await serve(() => {}), tempFolder()];
  const gcloud = `#!/bin/sh\necho "$* $CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE" > asked; cat key.pem`;
  fs.writeFileSync(path.join(bin, 'gcloud'), gcloud, { mode: 0o755 });
  const google = {
    GITHUB_APP_KEY_SECRET: 'projects/p/secrets/s/versions/3',
    GOOGLE_APPLICATION_CREDENTIALS: 'id.json',
  };
  const account = (variables: object) => ({ providers: { gh: { env: variables } } });
  const task = (name: string, cmd = 'true') => ({
    account: name,
    secrets: [{ from: 'gh:acme/shop', env: 'GH_TOKEN' }],
    cmds: [cmd],
  });
  const file = {
    secretProviders: {
      gh: { command: COMMAND, env },
      slow: {
        command: COMMAND,
        timeout: '100ms',
        env: { ...env, GITHUB_API_URL: mute.url, GITHUB_APP_KEY_FILE: 'key.pem' },
      },
    },
    secretAccounts: {
      file: account({ GITHUB_APP_KEY_FILE: 'key.pem' }),
      google: account(google),
      lost: account({ GITHUB_APP_KEY_FILE: 'absent.pem' }),
    },
    tasks: {
      a: task('file', 'echo "$GH_TOKEN" | tee got; cat key.pem; env | grep GITHUB_APP || true'),
      b: task('file'),
      c: task('google'),
      d: task('lost'),
      e: { secrets: [{ from: 'slow:acme', env: 'GH_TOKEN' }], cmds: ['true'] },
    },
  };
  const p = project({ 'swage.yaml': file, 'key.pem': PEM }, { env: { PATH: `${bin}:${process.env.PATH}` } });
  const { tasks } = await p.json(['a', 'b', 'c', 'd', 'e', '--keep-going']);
  expect(tasks.map(({ phase, error }) => error ?? phase)).toEqual([
    ...['succeeded', 'succeeded', 'succeeded'],
    expect.stringContaining('cannot get the secret gh:acme/shop: cannot read GITHUB_APP_KEY_FILE: ENOENT'),
    expect.stringContaining('no answer within'),
  ]);
  expect([p.read('got'), issued.length]).toEqual([`${TOKEN}\n`, 2]);
  expect(p.read('asked')).toBe('secrets versions access 3 --secret=s --project=p id.json\n');
  expect((await p.swage(['logs', 'a'])).stdout).toBe('***\n***\n');
  const stored = filesIn(p.home).map((each) => fs.readFileSync(each, 'latin1'));
  expect(stored.filter((each) => each.includes(TOKEN) || each.includes(PEM.split('\n')[2]))).toEqual([]);
});

it('reports what is wrong with the provider or a use of it, at its place', () => {
  const ready = { GITHUB_APP_ID: 1, GITHUB_APP_KEY_FILE: 'key.pem' };
  const messagesOf = (provider: object, from = 'gh:acme/shop') =>
    analysed({
      envs: { OWNER: 'acme' },
      secretProviders: { gh: { command: COMMAND, env: ready, ...provider } },
      tasks: { a: { secrets: [{ from, env: 'T' }], cmds: ['x'] } },
    }).messages();
  expect([
    messagesOf({}),
    messagesOf({}, 'gh:${OWNER}/shop'),
    messagesOf({ command: ['./hammerkit', 'github-app-token'] }),
  ]).toEqual([[], [], []]);
  for (const [provider, from, message] of [
    [{}, 'gh:acme/shop/main', 'is for "owner/repository"'],
    [{ command: COMMAND.slice(0, 2) }, undefined, 'takes one argument'],
    [{ env: { GITHUB_APP_KEY: 'x' } }, undefined, 'needs GITHUB_APP_ID'],
    [{ env: { GITHUB_APP_ID: 1 } }, undefined, 'exactly one of'],
    [{ env: { ...ready, GITHUB_APP_PERMISSION: 'a=read' } }, undefined, 'Did you mean "GITHUB_APP_PERMISSIONS"?'],
    [{ env: { ...ready, GITHUB_APP_PERMISSIONS: 'contents' } }, undefined, 'must look like'],
  ] as const)
    expect(messagesOf(provider, from)).toEqual([expect.stringContaining(message)]);
});
