import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import net from 'node:net';
import path from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { Access } from '../../daemon/runtimes/kubernetes/client/access';
import { USES } from '../../daemon/runtimes/kubernetes/findings';
import { proxyFor } from '../../daemon/system/proxy-choice';
import { administrator, clusterProject, kubectl, namespace, succeed, testbedCluster } from '../rigs/cluster';
import { tempFolder, writeFiles } from '../rigs/files';
import { describeWith } from '../rigs/suites';

const image = 'busybox';
const server = 'https://api.cluster.test';
const apiVersion = 'client.authentication.k8s.io/v1';

/** The user is in a second file and folder, which its paths are relative to. */
function accessAs(user: object, files: Record<string, string> = {}, cluster: object = { server }) {
  const [first, folder] = [tempFolder(), tempFolder()];
  const contexts = [{ name: 'c', context: { cluster: 'c', user: 'u' } }];
  writeFiles(first, { config: { contexts, clusters: [{ name: 'c', cluster }] }, empty: '' });
  writeFiles(folder, { config: { users: [{ name: 'u', user }] }, ...files });
  for (const name of Object.keys(files)) fs.chmodSync(path.join(folder, name), 0o755);
  const listed = [path.join(first, 'empty'), path.join(first, 'config'), path.join(folder, 'config')];
  return { access: new Access(listed, 'c', { PATH: process.env.PATH, WHO: 'caller' }), folder };
}

const headersOf = async ({ access }: { access: Access }) => (await access.options()).headers;

describe('a kubeconfig', () => {
  it('gives the token in `tokenFile`, before `token` and `exec`', async () => {
    const user = { tokenFile: 'keys/token', token: 'old', exec: { command: 'absent' } };
    expect(await headersOf(accessAs(user, { 'keys/token': 'new\n' }))).toEqual({ Authorization: 'Bearer new' });
    expect(await headersOf(accessAs(user))).toEqual({ Authorization: 'Bearer old' });
    await expect(headersOf(accessAs({ tokenFile: 'gone' }))).rejects.toThrow(/credentials for the context "c".*gone/);
  });

  it('sends no credentials over plain HTTP, and impersonates groups', async () => {
    expect(await headersOf(accessAs({ token: 't' }, {}, { server: 'http://api.cluster.test' }))).toEqual({});
    expect(await headersOf(accessAs({ as: 'ann', 'as-groups': ['a', 'b'] }))).toEqual({
      'Impersonate-User': 'ann',
      'Impersonate-Group': ['a', 'b'],
    });
  });

  it('runs a plug-in beside it, and tells that what kubectl does', async () => {
    const login = `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >"$0.info"; echo '{"status":{"token":"'$WHO-$OWN-$1'"}}'`;
    const env = [{ name: 'OWN', value: 'own' }];
    const exec = { apiVersion, command: './bin/login', args: ['arg'], env, provideClusterInfo: true };
    const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } }];
    const given = accessAs({ exec }, { 'bin/login': login }, { server, extensions });
    expect(await headersOf(given)).toEqual({ Authorization: 'Bearer caller-own-arg' });
    expect(JSON.parse(fs.readFileSync(path.join(given.folder, 'bin/login.info'), 'utf8'))).toEqual({
      kind: 'ExecCredential',
      apiVersion,
      spec: { interactive: false, cluster: { server, config: { audience: 'a' } } },
    });
  });

  it('names a plug-in that is missing or prints something else, without quoting it', async () => {
    const missing = accessAs({ exec: { command: 'absent-login', installHint: 'Ask for it.' } });
    await expect(headersOf(missing)).rejects.toThrow('absent-login was not found. Ask for it.');
    const odd = accessAs({ exec: { command: 'echo', args: ['marker'] } });
    await expect(headersOf(odd)).rejects.toThrow(/: echo printed no ExecCredential with a token or a certificate$/);
  });

  it.each([
    [server, '', true],
    [server, 'cluster.test', false],
    [server, 'other, .Cluster.test', false],
    [server, '*.cluster.test', false],
    [server, '.api.cluster.test', true],
    [server, 'uster.test', true],
    [server, 'cluster.test:443', false],
    [server, 'cluster.test:6443', true],
    [server, '*', false],
    ['https://10.1.2.3:6443', '10.0.0.0/8', false],
    ['https://10.1.2.3:6443', '10.0.0.0/16,2.3,10.0.0.0/99', true],
    ['https://10.1.2.3:6443', '10.1.2.3:6443', false],
    ['https://[fd00::1]', 'fd00::/8', false],
    ['https://localhost:6443', '', false],
    ['https://127.0.0.2', '', false],
    ['https://[::1]', '', false],
    ['http://api.cluster.test', '', false],
  ])('%s with NO_PROXY=%s is proxied: %s', (url, NO_PROXY, isProxied) => {
    const expected = isProxied ? 'http://proxy.test:3128' : undefined;
    expect(proxyFor(url, { https_proxy: 'proxy.test:3128', NO_PROXY })).toBe(expected);
  });
});

it('the doctor asks for the rights of the shipped Role', () => {
  const { rules } = parse(fs.readFileSync(path.join(import.meta.dirname, '../../examples/cluster/role.yaml'), 'utf8'));
  const granted = rules.flatMap(({ apiGroups: [group], resources, verbs }) =>
    resources.flatMap((resource) => verbs.map((verb) => `${verb} ${resource}${group && `.${group}`}`)),
  );
  const asked = USES.flatMap(({ rights }) =>
    Object.entries(rights).flatMap(([name, verbs]) => verbs.split(' ').map((verb) => `${verb} ${name}`)),
  );
  expect(asked.sort()).toEqual(granted.sort());
});

/** Takes every tunnel with the right password to the API server, whichever port was asked for. */
async function tunnellingProxy(): Promise<string> {
  const target = new URL(testbedCluster().server);
  const sockets: net.Socket[] = [];
  const proxy = http.createServer().on('connect', ({ headers }, near: net.Socket) => {
    near.on('error', () => {});
    if (headers['proxy-authorization'] !== `Basic ${btoa('ann:marker')}`) return near.end('HTTP/1.1 407 No\r\n\r\n');
    const far = net.connect(Number(target.port), target.hostname, () => near.write('HTTP/1.1 200 OK\r\n\r\n'));
    sockets.push(near, far);
    near.pipe(far.on('error', () => near.destroy())).pipe(near);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    proxy.close();
  });
  return `127.0.0.1:${(proxy.address() as net.AddressInfo).port}`;
}

describeWith('cluster', 'the way to a cluster', () => {
  const tasks = { a: { image, cmds: ['echo ran'] } };

  it("leads through the caller's proxy or the kubeconfig's", async () => {
    const [p, proxy] = [clusterProject({ 'swage.yaml': { tasks } }), await tunnellingProxy()];
    // The node's address is in the certificate, and nothing listens on this port.
    const cluster = { ...testbedCluster(), server: 'https://10.77.0.1:1' };
    p.ns.writeKubeconfig({ cluster });
    const run = (command: string, HTTPS_PROXY: string) =>
      p.swage([command, '--no-daemon'], { env: { HTTPS_PROXY, NO_PROXY: '', no_proxy: '' } });
    expect(await run('a', `http://ann:marker@${proxy}`)).toMatchObject({ code: 0 });
    const { output } = await run('doctor', `http://bob:marker@${proxy}`);
    expect(output).toMatch(new RegExp(`through the proxy http://${proxy}: .*407`));
    p.ns.writeKubeconfig({ cluster: { ...cluster, 'proxy-url': `http://ann:marker@${proxy}` } });
    expect(await run('doctor', `http://bob:marker@${proxy}`)).toMatchObject({ code: 0 });
  });

  it("ends in the context's namespace, where the doctor names the rights that are missing", async () => {
    const p = clusterProject({ 'swage.yaml': { tasks } }, { environment: { namespace: undefined } });
    p.ns.writeKubeconfig({ namespace: p.ns.name });
    expect([await succeed(p, 'a'), (await p.ns.get('pods')).length]).toEqual([['ran'], 1]);
    const findings = async () => (await p.json(['doctor'])).checks.filter(({ status }) => status !== 'ok');
    expect(await findings()).toEqual([]);

    const [{ rules }] = await p.ns.get('roles');
    const fewer = rules.filter(({ resources }) => !resources.includes('secrets') && !resources.includes('pods/log'));
    await p.ns.kubectl('patch', 'role', 'swage', '--type=merge', '-p', JSON.stringify({ rules: fewer }));
    await expect.poll(findings, { timeout: 60_000 }).toMatchObject([
      { status: 'error', message: expect.stringMatching(/may not get pods\/log\. .* tasks.*role\.yaml/) },
      { status: 'warning', message: expect.stringMatching(/create, patch, deletecollection secrets\. .*"secrets"/) },
    ]);
  });

  it('ends in `default` for what was deployed there, until that is gone', async () => {
    const ns = namespace();
    const [own, named] = [`${ns.name}-own`, `${ns.name}-named`];
    const config = (name: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });
    const checkout = (name: string, more = {}) =>
      clusterProject(
        { 'swage.yaml': { services: { app: { manifests: ['k8s'], ...more } } }, 'k8s/a.yaml': config(name) },
        { ns, environment: { namespace: undefined } },
      );
    const homesOf = (name: string) =>
      kubectl(['get', 'cm', '-A', `--field-selector=metadata.name=${name}`, '-o=jsonpath={..metadata.namespace}']);
    const swage = (p: ReturnType<typeof checkout>, command: string) => succeed(p, command, '--no-daemon');
    const p = checkout(own);
    ns.writeKubeconfig({ user: administrator() });
    await swage(p, 'up');
    await swage(checkout(named, { release: named }), 'up');

    ns.writeKubeconfig({ user: administrator(), namespace: ns.name });
    const another = checkout(named, { release: named });
    for (const each of [p, another]) await swage(each, 'up');
    expect([await homesOf(own), await homesOf(named)]).toEqual(['default', 'default']);
    expect((await p.swage(['doctor', '--no-daemon'])).output).toContain('but default is used');
    for (const each of [p, another]) await swage(each, 'down');
    await swage(p, 'up');
    expect([await homesOf(own), await homesOf(named)]).toEqual([ns.name, '']);
  });
});
