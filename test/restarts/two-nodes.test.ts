import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest';
import { clusterProject, kubectl, type Namespace, namespace, succeed } from '../rigs/cluster';
import { tempFolder } from '../rigs/files';
import { describeWith } from '../rigs/suites';

const TESTBED = path.join(import.meta.dirname, '../testbed/testbed');
const image = 'busybox';
const WEB = { image, shell: 'sh', cmd: 'trap exit TERM; httpd -f -p 8080 & wait', healthcheck: { cmd: 'pidof httpd' } };
const EITHER = [{ key: 'testbed/second', mode: 'accepted' }];
const on = (value: string, mode?: string) => [...EITHER, { key: 'kubernetes.io/hostname', value, mode }];

async function nodesOf(ns: Namespace, name: string): Promise<string[]> {
  const pods = (await ns.get('pods')).filter(({ metadata }) => metadata.annotations['swage.dev/name'] === name);
  return pods.map(({ spec }) => spec.nodeName).sort();
}

describeWith('cluster', 'on two nodes', () => {
  let leave: () => Promise<void>;
  beforeAll(async () => {
    const child = spawn(TESTBED, ['second-node', 'sh', '-c', 'echo joined; cat'], {
      stdio: ['pipe', 'pipe', 'inherit'],
    });
    const exited = once(child, 'exit');
    leave = async () => {
      child.stdin.end();
      expect((await exited)[0]).toBe(0);
    };
    expect(String(await Promise.race([once(child.stdout, 'data'), exited]))).toBe('joined\n');
  });
  afterAll(async () => {
    await leave();
    expect(await kubectl(['get', 'nodes', '-o', 'name'])).toBe('node/testbed\n');
  });

  it('tasks go where they are placed, pass files on, and reach a service that is spread', async () => {
    const ask = 'wget -qO- web:8080/etc/group | grep -c ^root:';
    const far = { image, needs: ['web'], src: ['in'], generates: ['out'], cmds: [`{ cat in; ${ask}; } >out`] };
    const near = { image, needs: ['web'], deps: ['far'], cmds: ['cat out', ask] };
    const web = { ...WEB, ports: ['8080'], replicas: 2, spread: true, targets: EITHER };
    const build = { services: { web }, tasks: { far: { ...far, pool: 'far' }, near } };
    const p = clusterProject({ 'swage.yaml': build, in: 'sent\n' }, { environment: { pools: { far: on('second') } } });
    await succeed(p, 'up');
    expect(await succeed(p, 'near')).toEqual(['sent', '1', '1']);
    const nodes = await Promise.all(['far', 'near', 'web'].map((name) => nodesOf(p.ns, name)));
    expect(nodes).toEqual([['second'], ['testbed'], ['second', 'testbed']]);
    await succeed(p, 'down');
  });

  it("a service follows its volume to that disk's node, and replicas with a claim stay together", async () => {
    const ns = namespace({ level: 'baseline' });
    const metadata = { name: ns.name };
    const onSecond = { key: 'kubernetes.io/hostname', operator: 'In', values: ['second'] };
    await ns.apply({
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata,
      spec: {
        storageClassName: ns.name,
        capacity: { storage: '1Gi' },
        accessModes: ['ReadWriteOnce'],
        local: { path: tempFolder() },
        nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [onSecond] }] } },
      },
    });
    onTestFinished(async () => void (await kubectl(['delete', 'pv', ns.name, '--wait=false'])));
    const db = {
      ...WEB,
      cmd: `echo start >>/data/log; ${WEB.cmd}`,
      volumes: ['data:/data'],
      storageClass: ns.name,
      targets: on('testbed', 'preferred'),
    };
    // The testbed's own class ties a claim to no node, though each node has its own folder for it.
    const site = { ...WEB, src: ['page'], replicas: 2, spread: true, targets: EITHER };
    const a = { image, needs: ['db', 'site'], cmds: ['wget -qO- db:8080/data/log site:8080/page'] };
    const p = clusterProject({ 'swage.yaml': { services: { db, site }, tasks: { a } }, page: 'page\n' }, { ns });
    await succeed(p, 'up');
    await succeed(p, 'down', 'db');
    await succeed(p, 'up', 'db');
    expect(await succeed(p, 'a')).toEqual(['start', 'start', 'page']);
    const [one, other] = await nodesOf(ns, 'site');
    expect([await nodesOf(ns, 'db'), other]).toEqual([['second'], one]);
    await succeed(p, 'down', '--volumes');
  });
});
