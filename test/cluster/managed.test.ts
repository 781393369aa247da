// What clusters in a cloud have and the testbed lacks, each as a stand-in.

import fs from 'node:fs';
import path from 'node:path';
import { expect, it, onTestFinished, vi } from 'vitest';
import { ApiError } from '../../daemon/runtimes/kubernetes/client/api';
import type { Cluster } from '../../daemon/runtimes/kubernetes/client/cluster';
import { rulesOf } from '../../daemon/runtimes/kubernetes/client/namespace-rules';
import { awaitStartup } from '../../daemon/runtimes/kubernetes/pods/startup';
import { DEFAULT_SETTINGS } from '../../schema/settings';
import { confineIds, inject, LOCKED } from '../rigs/admission';
import { clusterProject, namespace, storageClassOf, succeed } from '../rigs/cluster';
import { tempFolder } from '../rigs/files';
import { describeWith } from '../rigs/suites';
import { until } from '../rigs/wait';

const image = 'busybox';
const SERVE = 'trap exit TERM; httpd -f -p 8080 -h /tmp & wait';
const READ = { image, needs: ['db'], cmds: ['wget -qO- db:8080/told'] };

/** A service that tells what a script has printed at its start. */
const telling = (script: string, more = {}) => ({
  image,
  shell: 'sh',
  cmd: `echo $(${script}) >/tmp/told; ${SERVE}`,
  healthcheck: { cmd: 'wget -qO- 127.0.0.1:8080/told' },
  ...more,
});

describeWith('cluster', 'a volume on a formatted disk', () => {
  // The kubelet applies no `fsGroup` to these volumes, so under `restricted` the disk is as open as that would make it.
  it.each([
    ['baseline', 0o755],
    ['restricted', 0o777],
  ])('starts empty, belongs to the user, and keeps its mode: %s', async (level, mode) => {
    const disk = tempFolder();
    fs.mkdirSync(path.join(disk, 'lost+found'), 0o700);
    const script = 'ls -A /data; [ -e /data/base ] || { chmod 700 /data && mkdir /data/base; }; stat -c %a:%u /data';
    const db = telling(script, { image: 'uid1000', volumes: ['data:/data'] });
    const environment = { storageClass: storageClassOf([disk], mode) };
    const files = { 'swage.yaml': { services: { db }, tasks: { a: READ } } };
    const p = clusterProject(files, { ns: namespace({ level }), environment });
    const owner = (level === 'restricted' && process.getuid()) || 1000;
    expect(await succeed(p, 'a')).toEqual([`700:${owner}`]);

    const [{ metadata }] = await p.ns.get('pvc');
    const look = { ...READ, claims: [{ name: metadata.name, path: '/look' }], cmds: [...READ.cmds, 'ls -A /look'] };
    p.define({ services: { db }, tasks: { a: look } });
    expect(await succeed(p, 'a')).toEqual([`base 700:${owner}`, 'base']);
  });
});

describeWith('cluster', "a pod's user", () => {
  it("has a name and a home beside the image's users, also in a warm pod and in a service", async () => {
    const ask = 'id -un; id -gn; echo $HOME; grep -c "^root:\\|^nobody:\\|^swage:.*:/tmp:" /etc/passwd';
    const cmds = [`echo $(${ask}) $(hostname)`, '! (echo >>/etc/passwd) 2>/dev/null'];
    const tasks = { a: { image, cmds }, b: READ, bare: { image: 'shell-only', cmds: ['cd ~swage && pwd'] } };
    const p = clusterProject({ 'swage.yaml': { services: { db: telling(ask) }, tasks } });
    const [first] = await succeed(p, 'a');
    expect(first).toMatch(/^swage swage \/tmp 3 swage-a-/);
    expect((await succeed(p, 'a', 'b', 'bare')).sort()).toEqual(['/tmp', 'swage swage /tmp 3', first]);
  });
});

describeWith('cluster', 'a namespace with rules', () => {
  it("gets pods with its own ids and within its LimitRange, and the proxy's takes the overlay", async () => {
    const ns = namespace();
    const first = 1_000_850_000;
    await confineIds(ns, first, ['has(object.spec.nodeSelector)', "object.metadata.annotations.team == 'a'"]);
    const bounds = {
      min: { cpu: '20m', memory: '32Mi' },
      max: { cpu: '900m', memory: '100Mi' },
      defaultRequest: { cpu: '60m', memory: '70Mi' },
      maxLimitRequestRatio: { cpu: '15', memory: '1.5' },
    };
    const spec = { limits: [{ type: 'Container', ...bounds }] };
    await ns.apply({ apiVersion: 'v1', kind: 'LimitRange', metadata: { name: 'bounds' }, spec });
    const environment = { podSpec: { nodeSelector: { 'kubernetes.io/os': 'linux' } }, podAnnotations: { team: 'a' } };
    const tasks = {
      a: { ...READ, podAnnotations: { 'karpenter.sh/do-not-disrupt': 'false' }, cmds: [...READ.cmds, 'id -un'] },
      limited: { image, network: 'none', cmds: ['true'] },
    };
    const db = telling('id -u; touch /data/a && echo written', { volumes: ['data:/data'] });
    const p = clusterProject({ 'swage.yaml': { services: { db }, tasks } }, { ns, environment, claims: 1 });
    expect(await succeed(p, 'a')).toEqual([`${first} written`, 'swage']);
    const annotations = {
      'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false',
      'karpenter.sh/do-not-disrupt': 'false',
    };
    expect(await ns.get('pods')).toMatchObject([{ metadata: { annotations } }]);

    const run = p.start(['limited']);
    const proxy = await until(async () =>
      (await ns.get('pods')).find(({ metadata }) => metadata.labels['swage.dev/kind'] === 'fence'),
    );
    expect(proxy.metadata.annotations).toMatchObject({ 'karpenter.sh/do-not-disrupt': 'true' });
    run.child.kill('SIGINT');
    await run.done;
  });

  it('may add containers: a task waits for them, and their ends are not its own', async () => {
    const ns = namespace();
    const added = (name: string, script: string, more = {}) => ({
      name,
      image,
      imagePullPolicy: 'IfNotPresent',
      command: ['sh', '-c', script],
      securityContext: LOCKED,
      ...more,
    });
    // It is ready at its third probe. /dev/shm is the pod's.
    const probe = ['sh', '-c', 'echo >>/dev/shm/probes; [ $(wc -l </dev/shm/probes) -ge 3 ] && : >/dev/shm/ready'];
    const readinessProbe = { exec: { command: probe }, periodSeconds: 1, timeoutSeconds: 30 };
    const mesh = added('mesh', 'trap exit TERM; sleep 300 & wait', { readinessProbe });
    const crashOnce = 'trap exit TERM; mkdir /dev/shm/crashed && exit 3; sleep 300 & wait';
    await inject(ns, {
      initContainers: [added('mesh-init', 'true'), added('agent', crashOnce, { restartPolicy: 'Always' })],
      containers: [mesh],
    });
    const db = telling('echo $PATH', { restarts: 0, envs: { PATH: '/more:$PATH' } });
    const a = { ...READ, cmds: ['ls /dev/shm/ready', ...READ.cmds] };
    const p = clusterProject({ 'swage.yaml': { services: { db }, tasks: { a } } }, { ns });
    expect(await succeed(p, 'a')).toEqual(['/dev/shm/ready', '/more:/usr/bin:/bin']);
  });
});

it('ids are left to an OpenShift whose namespace cannot be read', async () => {
  const get = async (asked: string) => asked === '/apis/security.openshift.io' || Promise.reject(new ApiError(403, ''));
  const cluster = { api: { get }, namespace: 'a', path: String } as unknown as Cluster;
  expect(await rulesOf(cluster, AbortSignal.any([]))).toEqual({ user: {}, assignsIds: true, limits: [] });
});

it.each([
  ['TriggeredScaleUp', 'started'],
  ['Nominated', 'started'],
  ['NotTriggerScaleUp', expect.stringContaining('unschedulable')],
])('a pod waits for an autoscaler that says %s after 13 s', async (reason, outcome) => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const begun = Date.now();
  const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: '0/1 nodes' }];
  const cluster = {
    api: { list: async () => (Date.now() - begun < 13_000 ? [] : [{ reason }]) },
    path: String,
    context: { settings: () => DEFAULT_SETTINGS },
    pods: { until: () => new Promise((resolve) => setTimeout(resolve, 180_000, 'started')) },
  } as unknown as Cluster;
  const ended = awaitStartup(cluster, {
    owner: { resource: 'jobs', name: 'a' },
    signal: AbortSignal.any([]),
    activity() {},
    makeRoom: () => false,
    pods: () => [{ status: { conditions } }],
    result: () => undefined,
  }).catch(String);
  await vi.advanceTimersByTimeAsync(180_000);
  expect(await ended).toEqual(outcome);
});
