import { spawn } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import type net from 'node:net';
import { createInterface } from 'node:readline';
import { expect, it, onTestFinished } from 'vitest';
import { clusterProject, linesOf, type Namespace, succeed } from '../rigs/cluster';
import { docker, leftovers, networksOf } from '../rigs/docker';
import { enforceOnWaitingPod, WAITING_POD } from '../rigs/network-policy';
import { freePort, gate, isListening, project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

/** Tries each `way=host:port` at once, and prints what came of it. */
const PROBE = `
const http = require('http');
const proxy = process.env.http_proxy && new URL(process.env.http_proxy);
const attempt = (way, target) => new Promise((resolve) => {
  const read = (response) => response.statusCode === 200 ? response.on('data', (body) => resolve(String(body))) : resolve(response.statusCode);
  const get = (options) => http.get('http://' + target, options, read).on('error', () => resolve('unreachable'));
  if (way === 'direct') return get({ agent: new http.Agent() });
  if (way === 'closed') return get({ agent: new http.Agent(), timeout: 1000 }).on('timeout', () => resolve('unreachable'));
  const via = { hostname: proxy.hostname, port: proxy.port, agent: new http.Agent() };
  if (way === 'plain') return get({ ...via, path: 'http://' + target });
  http.request({ ...via, method: 'CONNECT', path: target }).on('connect', ({ statusCode }, socket) =>
    statusCode === 200 ? get({ createConnection: () => socket }) : resolve(statusCode)).end();
});
Promise.all(process.argv.slice(2).map(async (each) => console.log(each, await attempt(...each.split('='))))).then(() => process.exit());
`;

/** A task that probes the keys of `expected`, and the lines that it should print. */
function probing(expected: Record<string, string | number>, keys: object = {}) {
  const command = `node probe.cjs ${Object.keys(expected).join(' ')}`;
  const lines = Object.entries(expected).map((entry) => entry.join(' '));
  return { task: { image: 'node:20', src: ['probe.cjs'], cmds: [command], ...keys }, command, lines };
}

const WEB = {
  image: 'busybox',
  cmd: `sh -c "printf web > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait"`,
  healthcheck: { cmd: 'wget -q -O /dev/null -Y off http://127.0.0.1:8080' },
};

/** On every address of the testbed's host. */
async function serve(answer: string) {
  const seen = { connections: 0 };
  const server = http.createServer((_, response) => response.end(answer)).on('connection', () => seen.connections++);
  await once(server.listen(0, '0.0.0.0'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { port: (server.address() as net.AddressInfo).port, seen };
}

const answerAt = (port: number) => fetch(`http://127.0.0.1:${port}`).then((response) => response.text());
const refusal = (target: string) => `swage: refused ${target}, which "network" does not allow`;

describeWith('docker', 'network limits on Docker', () => {
  /** Where a container without a limit finds the host. */
  async function gatewayOf(network = 'bridge'): Promise<string> {
    const [subnet] = await docker('network', 'inspect', network, '--format', '{{(index .IPAM.Config 0).Subnet}}');
    return subnet.replace(/0\/\d+$/, '1');
  }

  it('let through what is allowed, and name what is not', async () => {
    const [host, allowed, other, held] = [await gatewayOf(), await serve('hello'), await serve('other'), gate()];
    const open = [`${host}:${allowed.port}`, `exact.test:${allowed.port}`, `a.wild.test:${allowed.port}`];
    const shut = [`${host}:${other.port}`, `other.test:${other.port}`, `notwild.test:${other.port}`];
    const ways = (targets: string[], result: string | number) =>
      targets.flatMap((target) => ['plain', 'tunnel'].map((way) => [`${way}=${target}`, result]));
    const { task, command, lines } = probing({
      ...Object.fromEntries([...ways(open, 'hello'), ...ways(shut, 403)]),
      [`closed=${host}:${other.port}`]: 'unreachable',
    });
    const network = { allow: [open[0], 'Exact.test', '*.wild.test'] };
    const a = { ...task, network, mounts: [held.mount], cmds: [held.hold, command] };
    const p = project({ 'swage.yaml': { tasks: { a } }, 'probe.cjs': PROBE });
    const run = p.start(['a']);
    await held.reached();
    // The testbed has no DNS, so the proxy learns the names from its hosts file.
    const labels = [`swage.dev/workspace-path=${p.dir}`, 'swage.dev/kind=fence'];
    const [proxy] = await docker('ps', '--quiet', ...labels.map((label) => `--filter=label=${label}`));
    const entry = `${host} exact.test a.wild.test other.test notwild.test`;
    await docker('exec', '--user', '0', proxy, 'sh', '-c', `echo ${entry} >> /etc/hosts`);
    held.release();

    expect(linesOf((await run.done).stdout)).toEqual(expect.arrayContaining([...lines, ...shut.map(refusal)]));
    expect(other.seen.connections).toBe(0);
    expect(await leftovers(p.dir)).toEqual([]);
  });

  it('with none, leave only needs and published ports: not the host, even at the gateway', async () => {
    const [host, server, port, held] = [await gatewayOf(), await serve('host'), await freePort(), gate()];
    const { task, command, lines } = probing({
      'direct=web:8080': 'web',
      [`closed=${host}:${server.port}`]: 'unreachable',
    });
    const cmds = [
      `printf task > /tmp/index.html; httpd -p 8081 -h /tmp; ${held.hold}`,
      `${command} closed=$(cat ${held.mount}/gateway):${server.port}`,
    ];
    const a = { ...task, network: 'none', needs: ['web'], ports: [`${port}:8081`], mounts: [held.mount], cmds };
    const p = project({ 'swage.yaml': { services: { web: WEB }, tasks: { a } }, 'probe.cjs': PROBE });
    const run = p.start(['a']);
    await held.reached();
    expect(await answerAt(port)).toBe('task');
    const internal = '{{if .Internal}}{{.Id}}{{end}}';
    const [fence] = await docker('network', 'inspect', '--format', internal, ...(await networksOf(p.dir)));
    const gateway = await gatewayOf(fence);
    p.write(`${held.mount}/gateway`, gateway);
    held.release();

    const expected = [...lines, `closed=${gateway}:${server.port} unreachable`];
    expect(linesOf((await run.done).stdout)).toEqual(expect.arrayContaining(expected));
    expect(server.seen.connections).toBe(0);
    expect(await leftovers(p.dir)).toEqual([]);
  });

  it('hold a service, in a run and from up to down, but not the task that needs it', async () => {
    const [host, server, port] = [await gatewayOf(), await serve('host'), await freePort()];
    const { task: a, lines } = probing(
      { 'direct=web:8080': 'web', [`direct=${host}:${server.port}`]: 'host' },
      { needs: ['web'] },
    );
    const build = (network: unknown) => ({
      services: { web: { ...WEB, network, ports: [`${port}:8080`] } },
      tasks: { a, b: { image: 'busybox', needs: ['web'], network: { allow: ['a.test'] } } },
    });
    const p = project({ 'swage.yaml': build('none'), 'probe.cjs': PROBE });
    const fromService = async () =>
      (await p.swage(['shell', 'web', '--', 'wget', '-qO-', `http://${host}:${server.port}`])).output;
    expect(await succeed(p, 'a')).toEqual(expect.arrayContaining(lines));
    expect(await leftovers(p.dir)).toEqual([]);

    await succeed(p, 'up');
    const standing = await leftovers(p.dir);
    await p.swage(['daemon', 'stop']);
    expect(await answerAt(port)).toBe('web');
    await succeed(p, 'up');
    expect(await leftovers(p.dir)).toEqual(standing);
    expect((await p.json(['ps'])).workloads).toMatchObject([{ name: 'web', ports: [{ host: port, container: 8080 }] }]);
    expect(await fromService()).toContain("can't connect");

    p.write('swage.yaml', build({ allow: [host] }));
    await succeed(p, 'up');
    expect((await fromService()).trim()).toBe('host');
    // BusyBox's wget ignores NO_PROXY, and so asks the proxy for the need.
    const sandbox = await p.swage(['shell', 'b', '--sandbox', '--', 'wget', '-qO-', 'http://web:8080']);
    expect(sandbox.output.trim()).toBe('web');
    await succeed(p, 'down');
    expect(await isListening(port)).toBe(false);
    expect(await leftovers(p.dir)).toEqual([]);
  });

  it('name the setting when the proxy cannot start', async () => {
    const p = project({
      'swage.yaml': { tasks: { a: { image: 'busybox', network: { allow: ['a.test'] }, cmds: ['true'] } } },
    });
    p.write(`${p.home}/settings.yaml`, { proxyImage: 'busybox' });
    expect((await p.json(['a'])).tasks).toMatchObject([
      { phase: 'scheduling-failed', error: expect.stringContaining('"proxyImage"') },
    ]);
    expect(await leftovers(p.dir)).toEqual([]);
  });
});

/** Collects every change from now on. */
async function watch(ns: Namespace, group: string, resource: string) {
  const path = `${group}/namespaces/${ns.name}/${resource}`;
  const { resourceVersion } = JSON.parse(await ns.kubectl('get', '--raw', path)).metadata;
  const child = spawn('kubectl', ['get', '--raw', `${path}?watch=1&resourceVersion=${resourceVersion}`]);
  onTestFinished(() => void child.kill());
  const events = [];
  createInterface(child.stdout).on('line', (line) => events.push(JSON.parse(line)));
  return async (type: string, kind: string) => {
    const isWanted = (event) => event.type === type && event.object.metadata.labels['swage.dev/kind'] === kind;
    return (await until(() => events.find(isWanted), `${resource} ${type}`)).object;
  };
}

describeWith('cluster', 'network limits on a cluster', () => {
  it('refuse to run where policies are not enforced, with a policy that outlasts the pod', async () => {
    const p = clusterProject({
      'swage.yaml': {
        services: { web: { ...WEB, network: 'none' } },
        tasks: { a: { image: 'busybox', network: 'none', cmds: ['echo ran'] } },
      },
    });
    const policies = await watch(p.ns, '/apis/networking.k8s.io/v1', 'networkpolicies');
    const pods = await watch(p.ns, '/api/v1', 'pods');
    const { code, stdout, output } = await p.swage(['a']);
    expect([code, linesOf(stdout)]).toEqual([1, []]);
    expect(output).toContain('the cluster does not enforce network policies');

    const [policy, pod, proxy] = [
      await policies('ADDED', 'fence'),
      await pods('ADDED', 'task'),
      await pods('ADDED', 'fence'),
    ];
    const only = ({ metadata }) => ({ matchLabels: { 'swage.dev/unit': metadata.labels['swage.dev/unit'] } });
    expect(policy.spec).toEqual({
      podSelector: only(pod),
      policyTypes: ['Egress'],
      egress: [{ to: [{ podSelector: only(proxy) }], ports: [{ protocol: 'TCP', port: 3128 }] }],
    });
    // The testbed has one etcd, whose revisions put all changes in order.
    const order = [policy, pod, await pods('DELETED', 'task'), await policies('DELETED', 'fence')].map(({ metadata }) =>
      Number(metadata.resourceVersion),
    );
    expect(order).toEqual(order.toSorted((a, b) => a - b));
    expect((await p.swage(['up'])).output).toContain('"network" on a service is not supported on Kubernetes');
    expect(await p.ns.objects()).toEqual([]);
  });

  it('run once the policy is in force', async () => {
    const p = clusterProject({ 'probe.cjs': PROBE });
    const host = (await p.ns.get('nodes'))[0].status.addresses.find(({ type }) => type === 'InternalIP').address;
    const [allowed, other] = [await serve('hello'), await serve('other')];
    // It keeps the pod, which has its address by then, from the gate until the rules are in.
    const { task: a, lines } = probing(
      {
        'direct=web:8080': 'web',
        'plain=web:8080': 'web',
        [`plain=${host}:${allowed.port}`]: 'hello',
        [`tunnel=${host}:${allowed.port}`]: 'hello',
        [`plain=${host}:${other.port}`]: 403,
        [`closed=${host}:${other.port}`]: 'unreachable',
      },
      { needs: ['web'], network: { allow: [`${host}:${allowed.port}`] }, podSpec: WAITING_POD },
    );
    p.define({ services: { web: { ...WEB, ports: [`${await freePort()}:8080`] } }, tasks: { a } });
    const run = p.start(['a']);
    await enforceOnWaitingPod(p.ns, run.output);

    const { code, stdout, output } = await run.done;
    expect(code, output).toBe(0);
    expect(linesOf(stdout)).toEqual(expect.arrayContaining([...lines, refusal(`${host}:${other.port}`)]));
    expect(other.seen.connections).toBe(0);
    expect([...(await p.ns.objects()), ...(await p.ns.get('networkpolicies'))]).toEqual([]);
  });
});
