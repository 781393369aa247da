import path from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { clusterProject, kubectl, namespace, succeed } from '../rigs/cluster';
import { describeWith } from '../rigs/suites';
import { until } from '../rigs/wait';

const image = 'busybox';

describeWith('cluster', 'placement', () => {
  it("reaches the pod, with a task's keys over its environment's", async () => {
    const environment = {
      pools: { linux: [{ key: 'kubernetes.io/os', value: 'linux' }] },
      pool: 'linux',
      resources: { limits: { memory: '1Gi' } },
      imagePullSecrets: ['registry'],
      serviceAccount: 'user',
      priorityClass: 'system-cluster-critical',
      podLabels: { team: 'a', tier: 'a' },
    };
    const a = {
      image,
      resources: { requests: { cpus: '50m' }, limits: { memory: '200Mi' } },
      nodeHeap: true,
      targets: [
        { key: 'fast', mode: 'preferred' },
        { key: 'scalar', value: 'yes', mode: 'accepted' },
      ],
      scratch: { size: '64Mi', memory: true },
      podLabels: { tier: 'b' },
      podSpec: { containers: [{ name: 'main', env: [{ name: 'LAID', value: 'over' }] }] },
      cmds: ['echo $LAID $NODE_OPTIONS', 'test ! -e /var/run/secrets'],
    };
    const p = clusterProject({ 'swage.yaml': { tasks: { a } } }, { environment });
    expect(await succeed(p, 'a')).toEqual(['over --max-old-space-size=180']);
    const [{ metadata, spec }] = await p.ns.get('pods');
    expect(metadata.labels).toMatchObject({ team: 'a', tier: 'b' });
    expect(spec).toMatchObject({
      serviceAccountName: 'user',
      priorityClassName: 'system-cluster-critical',
      imagePullSecrets: [{ name: 'registry' }],
      tolerations: expect.arrayContaining([{ key: 'scalar', operator: 'Equal', value: 'yes' }]),
      volumes: expect.arrayContaining([{ name: 'files', emptyDir: { medium: 'Memory', sizeLimit: '64Mi' } }]),
      containers: [{}, { resources: { requests: { cpu: '50m' }, limits: { memory: '200Mi' } } }],
    });
    expect(spec.affinity.nodeAffinity).toMatchObject({
      requiredDuringSchedulingIgnoredDuringExecution: {
        nodeSelectorTerms: [{ matchExpressions: [{ key: 'kubernetes.io/os', operator: 'In', values: ['linux'] }] }],
      },
      preferredDuringSchedulingIgnoredDuringExecution: [
        { preference: { matchExpressions: [{ key: 'fast', operator: 'Exists' }] } },
      ],
    });
  });

  it('mounts an existing claim, opens claims that only root may write, and gives a token when asked', async () => {
    const a = {
      image,
      claims: [{ name: 'shared', path: '/shared' }],
      scratch: { storageClass: 'standard' },
      serviceAccountToken: true,
      generates: [{ path: 'kept', export: false }],
      cmds: [
        'touch kept/f f /tmp/f',
        'grep -q /shared /proc/mounts',
        'test -s /var/run/secrets/kubernetes.io/serviceaccount/token',
      ],
    };
    const p = clusterProject({ 'swage.yaml': { tasks: { a } } }, { ns: namespace({ level: 'baseline' }) });
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } };
    await p.ns.apply({ apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata: { name: 'shared' }, spec });
    await succeed(p, 'a');
    expect(await p.ns.objects()).toEqual([]);
  });

  it('waits for a node for as long as `unschedulableWait` says', async () => {
    const ns = namespace();
    const files = { 'swage.yaml': { tasks: { a: { image, targets: [{ key: ns.name }], cmds: ['true'] } } } };
    const [patient, hasty] = [0, 1].map(() => clusterProject(files, { ns }));
    patient.write(path.join(patient.home, 'settings.yaml'), { unschedulableWait: '10m' });
    const run = patient.start(['a']);
    await until(async () => /waiting: its pod is unschedulable/.test(JSON.stringify(await patient.json(['runs']))));
    expect((await hasty.json(['a'])).tasks).toMatchObject([{ phase: 'scheduling-failed' }]);
    await kubectl(['label', 'nodes', '--all', `${ns.name}=`]);
    onTestFinished(async () => void (await kubectl(['label', 'nodes', '--all', `${ns.name}-`])));
    expect(await run.done).toMatchObject({ code: 0 });
  });

  it('keeps odd task names and two checkouts apart in one namespace', async () => {
    const ns = namespace();
    const names = ['Ü_ü', `${'Long.'.repeat(30)}name`];
    const tasks = Object.fromEntries(names.map((name) => [name, { image, cmds: ['hostname'] }]));
    const [one, two] = [0, 1].map(() => clusterProject({ 'swage.yaml': { tasks } }, { ns }));
    const [ones, twos] = await Promise.all([succeed(one, ...names), succeed(two, names[0])]);
    expect(new Set([...ones, ...twos]).size).toBe(3);
    await succeed(one, 'down');
    expect((await ns.get('pods')).map(({ metadata }) => metadata.name)).toEqual(twos);
  });

  it('makes a namespace for the workspace, if the user may', async () => {
    const files = { 'swage.yaml': { tasks: { a: { image, cmds: ['true'] } } } };
    const p = clusterProject(files, { environment: { namespacePerWorkspace: true } });
    const own = async () =>
      (await kubectl(['get', 'namespaces', '-o', 'name']))
        .split('\n')
        .filter((name) => name.includes(`-${p.ns.name}-`));
    onTestFinished(async () => {
      for (const name of await own()) await kubectl(['delete', name, '--wait=false']);
    });
    expect((await p.json(['a'])).tasks).toMatchObject([
      { phase: 'scheduling-failed', error: expect.stringContaining('403') },
    ]);
    const { code, output } = await p.swage(['a', '--no-daemon'], { env: { KUBECONFIG: process.env.KUBECONFIG } });
    expect(code, output).toBe(0);
    expect(await own()).toHaveLength(1);
  });
});
