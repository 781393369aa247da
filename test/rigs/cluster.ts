import { execFile, execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import https from 'node:https';
import net from 'node:net';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';
import WebSocket from 'ws';
import { parse } from 'yaml';
import { type Files, tempFolder, writeFiles } from './files';
import { project, until } from './project';

const ROLE = path.join(import.meta.dirname, '../../examples/cluster/role.yaml');
const KINDS = 'jobs,pods,deployments,services,secrets,ingresses';
const STDOUT = 1;
const GROUPS = {
  '/api/v1': ['configmaps', 'events', 'persistentvolumeclaims', 'pods', 'secrets', 'services'],
  '/apis/apps/v1': ['deployments', 'replicasets'],
  '/apis/batch/v1': ['jobs'],
  '/apis/networking.k8s.io/v1': ['ingresses', 'networkpolicies'],
};

function requireTestbed(): void {
  if (process.env.SWAGE_TESTBED !== '1') throw new Error('A cluster is used only inside the testbed');
}

/** Runs kubectl as the testbed's administrator. */
export async function kubectl(args: string[], input = ''): Promise<string> {
  requireTestbed();
  const running = promisify(execFile)('kubectl', args, { maxBuffer: 2 ** 26 });
  running.child.stdin?.on('error', () => {}).end(input);
  return (await running).stdout;
}

function kubectlNow(args: string[], input?: string): string {
  requireTestbed();
  return execFileSync('kubectl', args, { input, encoding: 'utf8' });
}

let known: { cluster: { server: string; 'certificate-authority-data': string }; token: string } | undefined;

function testbed() {
  requireTestbed();
  if (!known) {
    const { clusters, users } = parse(fs.readFileSync(process.env.KUBECONFIG, 'utf8'));
    known = { cluster: clusters[0].cluster, token: users[0].user.token };
  }
  return known;
}

export const testbedCluster = () => testbed().cluster;

export const administrator = () => ({ token: testbed().token });

const asAdministrator = () => ({
  ca: atob(testbedCluster()['certificate-authority-data']),
  headers: { authorization: `Bearer ${testbed().token}` },
});

/** For what every test asks, or asks again and again: kubectl takes far longer to start than the server to answer. */
async function ask(method: 'GET' | 'DELETE', path: string) {
  const request = https.request(testbedCluster().server + path, { method, ...asAdministrator() });
  const [response] = await once(request.end(), 'response');
  const body = await text(response);
  if (response.statusCode >= 300) throw new Error(`${method} ${path}: ${body}`);
  return JSON.parse(body);
}

/** Undefined for a kind that only kubectl can find. */
function pathOf(namespace: string, kind: string): string | undefined {
  const plural = kind === 'pvc' ? 'persistentvolumeclaims' : kind;
  const group = Object.keys(GROUPS).find((prefix) => GROUPS[prefix].includes(plural));
  return group && `${group}/namespaces/${namespace}/${plural}`;
}

async function list(namespace: string, kind: string) {
  const path = pathOf(namespace, kind);
  if (!path) return JSON.parse(await kubectl(['-n', namespace, 'get', kind, '-o', 'json'])).items;
  const found = await ask('GET', path);
  return found.items.map((item) => ({ apiVersion: found.apiVersion, kind: found.kind.replace(/List$/, ''), ...item }));
}

/** What a command prints in a pod's main container, which is nothing if it cannot run. */
function outputIn(namespace: string, pod: string, ...command: string[]): Promise<string> {
  const query = new URLSearchParams([
    ['container', 'main'],
    ['stdout', '1'],
    ...command.map((word) => ['command', word]),
  ]);
  const url = `${testbedCluster().server}${pathOf(namespace, 'pods')}/${pod}/exec?${query}`;
  const socket = new WebSocket(url, 'v4.channel.k8s.io', asAdministrator()).on('error', () => {});
  let output = '';
  socket.on('message', (message: Buffer) => {
    if (message[0] === STDOUT) output += message.subarray(1);
  });
  return new Promise((resolve) => socket.on('close', () => resolve(output)));
}

/** A namespace that enforces `restricted`, and a kubeconfig whose user has only the shipped Role in it. */
export function namespace({ level = 'restricted' } = {}) {
  const name = `test-${randomUUID().slice(0, 8)}`;
  const labels = { 'pod-security.kubernetes.io/enforce': level };
  const objects = [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } },
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'user' } },
    {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'RoleBinding',
      metadata: { name: 'user' },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'swage' },
      subjects: [{ kind: 'ServiceAccount', name: 'user', namespace: name }],
    },
  ];
  const documents = [...objects.map((object) => JSON.stringify(object)), fs.readFileSync(ROLE, 'utf8')];
  kubectlNow(['-n', name, 'create', '--validate=false', '-f', '-'], `---\n${documents.join('\n---\n')}`);
  // Deleting a namespace costs the cluster more than most tests do, so only what runs in it goes.
  onTestFinished(async () => {
    for (const kind of ['deployments', 'jobs', 'pods', 'pvc'])
      await ask('DELETE', `${pathOf(name, kind)}?propagationPolicy=Background`);
  });

  const kubeconfig = path.join(tempFolder(), 'kubeconfig');
  const token = kubectlNow(['-n', name, 'create', 'token', 'user']).trim();
  function writeKubeconfig({
    cluster = testbedCluster() as object,
    user = { token } as object,
    namespace = '',
  } = {}): void {
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'testbed', cluster }],
      users: [{ name: 'user', user }],
      contexts: [{ name: 'testbed', context: { cluster: 'testbed', user: 'user', namespace } }],
    };
    writeFiles('/', { [kubeconfig]: config });
  }
  writeKubeconfig();

  const run = (...args: string[]) => kubectl(['-n', name, ...args]);
  // biome-ignore lint/suspicious/noExplicitAny: tests look into objects of every kind.
  const get = async (kinds: string): Promise<any[]> =>
    (await Promise.all(kinds.split(',').map((kind) => list(name, kind)))).flat();
  return {
    name,
    kubeconfig,
    token,
    writeKubeconfig,
    kubectl: run,
    get,
    apply: (object: object) => kubectl(['-n', name, 'apply', '--validate=false', '-f', '-'], JSON.stringify(object)),
    /** All but claims, which are meant to stay. */
    objects: async () => (await get(KINDS)).map(({ kind, metadata }) => `${kind.toLowerCase()}/${metadata.name}`),
  };
}

export type Namespace = ReturnType<typeof namespace>;

/** The testbed's own class makes volumes that only root may write, which no `restricted` pod can mend. */
function openStorageClass(count: number): string {
  return storageClassOf(
    Array.from({ length: count }, () => tempFolder()),
    0o777,
  );
}

/** A class with one volume for each folder. */
export function storageClassOf(folders: string[], mode: number): string {
  const storageClassName = `open-${randomUUID().slice(0, 8)}`;
  const items = folders.map((folder, index) => {
    fs.chmodSync(folder, mode);
    const spec = {
      storageClassName,
      capacity: { storage: '2Gi' },
      accessModes: ['ReadWriteOnce'],
      hostPath: { path: folder },
    };
    return { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name: `${storageClassName}-${index}` }, spec };
  });
  kubectlNow(['create', '--validate=false', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  onTestFinished(async () => {
    for (const { metadata } of items) await ask('DELETE', `/api/v1/persistentvolumes/${metadata.name}`);
  });
  return storageClassName;
}

/**
 * A project whose `swage.yaml`, given as an object, gets the namespace as its default environment.
 * `claims` is how many writable volumes it needs.
 */
export function clusterProject(files: Files, { ns = namespace(), environment = {}, claims = 0 } = {}) {
  const storage = claims ? { storageClass: openStorageClass(claims) } : {};
  const p = project({}, { env: { KUBECONFIG: ns.kubeconfig }, usesDocker: false });
  // The testbed has no autoscaler to wait for.
  p.write(path.join(p.home, 'settings.yaml'), { unschedulableWait: '3s' });
  const kubernetes = { context: 'testbed', namespace: ns.name, ...storage, ...environment };
  const define = (build: object) => p.write('swage.yaml', { environments: { default: { kubernetes } }, ...build });
  for (const [name, content] of Object.entries(files))
    if (name === 'swage.yaml') define(content as object);
    else p.write(name, content);

  /** What is in the namespace, apart from pods that are kept warm. */
  async function leftovers(): Promise<string[]> {
    const objects = await ns.objects();
    if (!objects.length) return [];
    const warm = (await p.json(['ps'])).workloads.filter(({ lifetime }) => lifetime === 'warm');
    return objects.filter((object) => !warm.some(({ id }) => id.startsWith(object.split('/')[1])));
  }
  return { ...p, ns, define, leftovers };
}

/** A gate for a pod, which cannot see the test's disk. It is a file in the pod, reached through an exec. */
export function podGate(ns: Namespace) {
  const file = `/tmp/gate-${randomUUID()}`;
  let holder: string | undefined;
  async function find() {
    for (const { metadata, status } of await ns.get('pods'))
      if (status.phase === 'Running' && (await outputIn(ns.name, metadata.name, 'ls', file))) return metadata.name;
  }
  /** Waits for a task to arrive, and gives the name of its pod. */
  async function reached(): Promise<string> {
    holder ??= await until(find, 'a pod to reach the gate');
    return holder;
  }
  return {
    hold: `: > ${file}; while [ -e ${file} ]; do sleep 0.05; done`,
    reached,
    release: async () => void (await outputIn(ns.name, await reached(), 'rm', file)),
  };
}

/** Runs a command that must succeed, and returns what its tasks printed, without their names. */
export async function succeed(p: Pick<ReturnType<typeof project>, 'swage'>, ...args: string[]): Promise<string[]> {
  const { code, stdout, output } = await p.swage(args);
  if (code !== 0) throw new Error(`swage ${args.join(' ')} exited with ${code}:\n${output}`);
  return linesOf(stdout);
}

export function linesOf(stdout: string): string[] {
  return stdout.match(/(?<=^\S+ +\| ).*/gm) ?? [];
}

// Redis refuses to stop while it cannot save.
export const REDIS = {
  image: 'redis:7',
  cmd: 'redis-server --protected-mode no --dir /tmp',
  healthcheck: { cmd: 'redis-cli ping' },
};

export async function ping(port: number): Promise<string> {
  const socket = net.connect(port, '127.0.0.1');
  socket.write('PING\r\n');
  const [reply] = await Promise.race([once(socket, 'data'), once(socket, 'close')]).catch(() => []);
  socket.destroy();
  return String(reply).trim();
}
