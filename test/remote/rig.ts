import path from 'node:path';
import { gunzipSync } from 'node:zlib';
import { type Namespace, namespace, storageClassOf, testbedCluster } from '../rigs/cluster';
import { type Files, tempFolder } from '../rigs/files';
import { project, until } from '../rigs/project';

const ROLES = path.join(import.meta.dirname, '../../examples/cluster/remote.yaml');

/** A `restricted` namespace with the shipped Roles, and people with checkouts and accounts of their own. */
export async function team({ ns = namespace(), storeMode = 0o777, hasAccount = true } = {}) {
  const store = tempFolder();
  const storageClass = storageClassOf([store], storeMode);
  if (hasAccount) await ns.kubectl('create', '--validate=false', '-f', ROLES);

  async function tokenOf(name: string, role: string): Promise<string> {
    const binding = {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'RoleBinding',
      metadata: { name },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: role },
      subjects: [{ kind: 'ServiceAccount', name }],
    };
    await ns.apply({
      apiVersion: 'v1',
      kind: 'List',
      items: [{ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name } }, binding],
    });
    return (await ns.kubectl('create', 'token', name)).trim();
  }

  /** `swage.yaml` is given as an object, and gets the environment `team`. */
  async function member(files: Files, { name = 'user', role = 'swage', environment = {}, env = {} } = {}) {
    const kubeconfig = path.join(tempFolder(), 'kubeconfig');
    const p = project({}, { env: { KUBECONFIG: kubeconfig, ...env }, usesDocker: false });
    p.write(kubeconfig, {
      clusters: [{ name: 'testbed', cluster: testbedCluster() }],
      users: [{ name, user: { token: name === 'user' ? ns.token : await tokenOf(name, role) } }],
      contexts: [{ name: 'testbed', context: { cluster: 'testbed', user: name } }],
    });
    const kubernetes = {
      context: 'testbed',
      namespace: ns.name,
      storageClass,
      worker: { storeSize: '1Gi' },
      ...environment,
    };
    kubernetes.worker = { storeSize: '1Gi', ...kubernetes.worker };
    for (const [file, content] of Object.entries(files))
      p.write(
        file,
        file === 'swage.yaml' ? { environments: { team: { kubernetes } }, ...(content as object) } : content,
      );
    const on = (args: string[]) => [...args, '--env', 'team'];
    const show = (id: string) => p.json(on(['runs', id]));
    return {
      ...p,
      show,
      run: (...args: string[]) => p.json(on(['run', ...args, '--remote'])),
      ask: (...args: string[]) => p.swage(on(args)),
      detach: async (...args: string[]): Promise<string> =>
        (await p.json(on(['run', ...args, '--remote', '--detach']))).id,
      /** Waits for the run's end. */
      ended: async (id: string) => (await p.swage(on(['logs', '-f', id]))) && show(id),
    };
  }

  return { ns, store, member, emptied: () => untilEmpty(ns) };
}

/** Nothing is left but records, logs and the store. */
function untilEmpty(ns: Namespace): Promise<unknown> {
  let left: string[] = [];
  return until(
    async () => {
      left = await ns.objects();
      return !left.length;
    },
    () => `the removal of ${left.join(', ')}`,
  );
}

export async function workerOf(ns: Namespace, id: string) {
  const isIts = ({ metadata, status }) => metadata.labels['swage.dev/run'] === id && status.phase === 'Running';
  return until(async () => (await ns.get('pods')).find(isIts), `the worker of ${id}`);
}

/** An object as text, with what it holds in compressed form. */
export function textOf(object): string {
  const packed = Object.values<string>(object.binaryData ?? {}).map((data) => Buffer.from(data, 'base64'));
  return [
    JSON.stringify(object),
    ...packed.map((data) => (data[0] === 0x1f && data[1] === 0x8b ? gunzipSync(data) : data)),
  ].join('\n');
}
