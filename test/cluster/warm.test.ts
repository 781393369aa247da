import path from 'node:path';
import { expect, it } from 'vitest';
import { clusterProject, namespace, succeed } from '../rigs/cluster';
import { phasesOf, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const image = 'busybox';

describeWith('cluster', 'a warm pod', () => {
  it('looks like a fresh one, and is replaced when its spec changes or it is gone', async () => {
    const look = ['hostname', 'echo $(find . /tmp/x* /dev/shm -type f 2>/dev/null | sort) $(cat src/a) $(pidof tail)'];
    const litter = [
      'mkdir locked; touch stray locked/f /tmp/x /dev/shm/x; chmod 0 locked /tmp/x; echo spoilt > src/a',
      'setsid tail -f /dev/null >/dev/null 2>&1 &',
    ];
    const a = { image, src: ['src'], generates: ['out'], cmds: [...look, ...litter, 'touch out'] };
    const p = clusterProject({ 'swage.yaml': { tasks: { a } }, 'src/a': 'one', 'src/b': '' });
    const [first, fresh] = await succeed(p, 'a');
    expect(fresh).toBe('./src/a ./src/b one');
    p.write('src/a', 'one');
    p.remove('src/b');
    p.remove('out');
    expect(await succeed(p, 'a')).toEqual([first, './src/a one']);

    p.define({ tasks: { a: { image, envs: { A: '$$(B)' }, cmds: ['hostname; env | grep ^A= | cut -d= -f2'] } } });
    const [same, value] = await succeed(p, 'a');
    expect(same).toBe(first);

    p.define({
      tasks: {
        a: {
          image,
          envs: { 'a.b': '$$(B)' },
          cmds: ['hostname; xargs -0n1 </proc/1/environ | grep ^a.b= | cut -d= -f2'],
        },
      },
    });
    const [second, ofPod] = await succeed(p, 'a');
    expect([value, ofPod]).toEqual(['$$(B)', '$$(B)']);
    expect(second).not.toBe(first);
    expect((await p.ns.get('pods')).map(({ metadata }) => metadata.name)).toEqual([second]);

    await p.ns.kubectl('delete', 'pod', second, '--force');
    expect(await succeed(p, 'a')).not.toContain(second);
    await succeed(p, 'down');
    expect(await p.ns.objects()).toEqual([]);
  });

  it("is not kept once a task has changed the image's files", async () => {
    const a = { image, podSpec: { securityContext: { runAsUser: 0 } }, cache: 'none' };
    const look = 'hostname; stat -c %a /bin';
    const p = clusterProject(
      { 'swage.yaml': { tasks: { a: { ...a, cmds: [look] } } } },
      { ns: namespace({ level: 'baseline' }) },
    );
    const fresh = await succeed(p, 'a');
    p.define({ tasks: { a: { ...a, cmds: [look, 'chmod 700 /bin'] } } });
    expect(await succeed(p, 'a')).toEqual(fresh);
    const [pod, mode] = await succeed(p, 'a');
    expect([pod === fresh[0], mode]).toEqual([false, fresh[1]]);
  });

  it('is not kept with --no-daemon or `warmPods: false`, nor past its idle time', async () => {
    const p = clusterProject({ 'swage.yaml': { tasks: { a: { image, cmds: ['true'] } } } });
    await succeed(p, 'a', '--no-daemon');
    expect(await p.ns.objects()).toEqual([]);
    p.write(path.join(p.home, 'settings.yaml'), { warmPods: false });
    await succeed(p, 'a');
    expect(await p.ns.objects()).toEqual([]);
    p.write(path.join(p.home, 'settings.yaml'), { warmPodIdle: '100ms' });
    await succeed(p, 'a');
    await until(async () => !(await p.ns.objects()).length);
  });

  it('is not kept after `swage cancel`', async () => {
    const p = clusterProject({ 'swage.yaml': { tasks: { a: { image, cmds: ['echo started; sleep 300'] } } } });
    const run = p.start(['a']);
    await run.waitFor('| started');
    await succeed(p, 'cancel', (await p.json(['runs'])).runs[0].id);
    await run.done;
    expect(await p.ns.objects()).toEqual([]);
  });

  it("goes with a run's objects at the next command after kill -9 of the daemon", async () => {
    const p = clusterProject({});
    const db = { image: 'redis:7', cmd: 'redis-server --dir /tmp', volumes: ['data:/data'] };
    const b = {
      image,
      deps: ['a'],
      needs: ['db'],
      mounts: ['conf.txt:/etc/conf'],
      cmds: ['cat /etc/conf', 'sleep 300'],
    };
    p.write('conf.txt', 'mounted\n');
    const limited = { image, network: 'none', secrets: [{ from: 'env:PATH', env: 'S' }], cmds: ['true'] };
    p.define({ services: { db }, tasks: { a: { image, cmds: ['echo right'] }, b, c: limited, d: limited } });
    const run = p.start(['b']);
    await run.waitFor('| mounted');
    // This cluster enforces no policy, so they stay at the check that it does.
    await succeed(p, 'c', 'd', '-c', '4', '--detach');
    const policies = () => p.ns.get('networkpolicies');
    const isOfPod = ({ metadata }) => metadata.ownerReferences.some(({ kind }) => kind === 'Pod');
    await until(async () => (await policies()).filter(isOfPod).length === 2);
    expect(await p.ns.get('services')).toMatchObject([{ spec: { clusterIP: 'None' } }]);
    process.kill((await p.json(['daemon', 'status'])).pid, 'SIGKILL');
    await run.done;

    // As when their leases end before Swage comes back: a policy stays for as long as its pod, and no longer.
    const proxyJob = (await policies())[0].metadata.name;
    await p.ns.kubectl('delete', 'job', proxyJob, '--cascade=foreground');
    expect(await policies()).toHaveLength(2);
    await p.ns.kubectl('delete', 'job', proxyJob.replace(/-proxy$/, ''));
    await until(async () => (await policies()).length === 1);

    await succeed(p, 'ls');
    const { runs } = await p.json(['runs']);
    expect([phasesOf(runs[0]), phasesOf(runs[1])]).toEqual([
      { c: 'unknown', d: 'unknown' },
      { a: 'succeeded', b: 'unknown' },
    ]);
    await until(async () => !(await p.ns.objects()).length && !(await policies()).length);
    expect(await p.ns.get('pvc,replicasets')).toMatchObject([{ kind: 'PersistentVolumeClaim' }]);
    expect(await succeed(p, 'a')).toEqual(['right']);
  });
});
