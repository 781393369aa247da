import { expect, it } from 'vitest';
import { clusterProject, kubectl, podGate } from '../rigs/cluster';
import { until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const image = 'busybox';
const ended = (phase: string, error: RegExp) => ({ phase, error: expect.stringMatching(error) });

describeWith('cluster', 'a failure on the cluster is named, and leaves nothing', () => {
  async function outcomeOf(p: ReturnType<typeof clusterProject>, fields: object = {}) {
    p.write('.env', 'TAG=marker');
    p.define({ tasks: { a: { image, cmds: ['true'], ...fields } } });
    const { tasks } = await p.json(['a']);
    expect(await p.ns.objects()).toEqual([]);
    return tasks[0];
  }

  it.each([
    ['an image pull', { image: 'absent' }, ended('scheduling-failed', /cannot pull the image absent/)],
    [
      'an image from a variable',
      { image: 'absent:${TAG}' },
      ended('scheduling-failed', /^(?!.*marker).*cannot pull the image absent:\$\{TAG\}/s),
    ],
    ['no node', { targets: [{ key: 'gpu' }] }, ended('scheduling-failed', /unschedulable.*affinity/)],
    ['a missing shell', { shell: '/bin/bash' }, ended('scheduling-failed', /needs the shell \/bin\/bash/)],
    [
      'Pod Security',
      { podSpec: { securityContext: { runAsUser: 0 } } },
      ended('scheduling-failed', /refuses its pod.*PodSecurity/),
    ],
    [
      'a volume for root only',
      { generates: [{ path: 'kept', export: false }] },
      ended('scheduling-failed', /only root may write/),
    ],
    ['a wrong overlay', { podSpec: { nodeNam: 'x' } }, ended('scheduling-failed', /nodeNam/)],
    [
      'too little memory',
      { resources: { limits: { memory: '32Mi' } }, cmds: ['dd if=/dev/zero of=/dev/null bs=200M count=1'] },
      ended('failed', /memory/),
    ],
  ])('%s', async (_, fields, outcome) => {
    expect(await outcomeOf(clusterProject({}), fields)).toMatchObject(outcome);
  });

  it('a quota, and a missing permission', async () => {
    const p = clusterProject({});
    await p.ns.kubectl('create', 'quota', 'none', '--hard', 'pods=0');
    expect(await outcomeOf(p)).toMatchObject(ended('scheduling-failed', /exceeded quota: none/));
    const elsewhere = clusterProject({}, { ns: p.ns, environment: { namespace: `${p.ns.name}-other` } });
    expect(await outcomeOf(elsewhere)).toMatchObject(ended('scheduling-failed', /403.*jobs.*role\.yaml/));
  });

  it('a volume whose provisioner never answers, while it waits', async () => {
    const p = clusterProject({});
    const storageClass = p.ns.name;
    const waiting = { provisioner: 'absent.test/disk', volumeBindingMode: 'WaitForFirstConsumer' };
    await p.ns.apply({
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata: { name: storageClass },
      ...waiting,
    });
    p.define({ tasks: { a: { image, cmds: ['true'], scratch: { storageClass } } } });
    const run = p.start(['a']);
    await until(async () => /its volume is not made.*absent.test/.test(JSON.stringify(await p.json(['runs']))));
    run.child.kill('SIGINT');
    expect([(await run.done).code, await p.ns.objects()]).toEqual([130, []]);
  });

  it('credentials that `down` is refused with, in a project without services', async () => {
    const p = clusterProject({ 'swage.yaml': { tasks: { a: { image, cmds: ['true'] } } } });
    p.ns.writeKubeconfig({ user: { token: 'expired' } });
    const { code, output } = await p.swage(['down']);
    expect([code, output]).toEqual([1, expect.stringMatching(/401/)]);
    p.ns.writeKubeconfig();
  });

  it('an eviction', async () => {
    const p = clusterProject({});
    const held = podGate(p.ns);
    const outcome = outcomeOf(p, { cmds: [held.hold] });
    const name = await held.reached();
    const eviction = JSON.stringify({ apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name } });
    await kubectl(['create', '--raw', `/api/v1/namespaces/${p.ns.name}/pods/${name}/eviction`, '-f', '-'], eviction);
    expect(await outcome).toMatchObject(ended('unknown', /evicted/));
  });

  it("a crash loop, with the init container's log", async () => {
    const securityContext = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };
    const migrate = { name: 'migrate', image, command: ['sh', '-c', 'echo no schema >&2; exit 3'], securityContext };
    const db = {
      image: 'redis:7',
      restarts: 1,
      podSpec: { initContainers: [{ ...migrate, imagePullPolicy: 'IfNotPresent' }] },
    };
    const p = clusterProject({ 'swage.yaml': { services: { db } } });
    const { code, output } = await p.swage(['up']);
    expect(output).toMatch(/init container migrate is in a crash loop.*code 3/);
    expect(output).toContain('no schema');
    expect([code, await p.ns.objects()]).toEqual([1, []]);
  });
});
