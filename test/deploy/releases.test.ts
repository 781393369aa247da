import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { kubectl, namespace, succeed } from '../rigs/cluster';
import { example, freePort, gate, project, STACK_TRACE, until } from '../rigs/project';
import { CLAIM, config, deployment, documents, object, podOf, releaseProject } from '../rigs/release-project';
import { describeWith } from '../rigs/suites';

describeWith(['cluster', 'helm'], 'the deploy example', () => {
  it('builds, pushes, deploys and tests, and redeploys an edit in watch mode', async () => {
    const ns = namespace({ level: 'baseline' });
    const p = project(example('deploy'), { env: { NAMESPACE: ns.name }, usesDocker: false });
    const watch = p.start(['test', '--watch']);
    await watch.waitFor(/Hello from the cluster[\s\S]*Watching/);
    const [{ metadata }] = await ns.get('deployments');
    expect((await ns.get('greetings')).map(({ spec }) => spec.text)).toEqual(['Hello']);

    p.write('chart/values.yaml', 'replicas: many');
    await watch.waitFor(/chart\/templates\/deployment.yaml \(as rendered\):6:3: Deployment\/site: .*replicas/);
    p.write('chart/values.yaml', 'replicas: 1');
    p.write('site/index.html', 'Hello again\n');
    await watch.waitFor(/\| Hello again[\s\S]*Watching/);
    expect((await ns.get('deployments'))[0].metadata.uid).toBe(metadata.uid);
    expect((await p.swage(['shell', 'site', '--', 'ls', '/site'])).stdout).toBe('index.html\n');

    watch.child.kill('SIGINT');
    await watch.done;
    expect(await ns.get('deployments,services,greetings')).toEqual([]);
    await succeed(p, 'down', '--prune-all');
    expect(await kubectl(['get', 'crd', '-o', 'name'])).not.toContain('greetings');
  });
});

describeWith(['cluster', 'helm'], 'a chart', () => {
  it('comes from a local registry, sees the kinds that are served, and keeps what it marks as kept', async () => {
    const registry = `oci://127.0.0.1:5000/${randomUUID()}`;
    const annotations = { 'helm.sh/resource-policy': 'keep' };
    const kept = stringify({ ...config('kept'), metadata: { name: 'kept', annotations } });
    const files = {
      'c/Chart.yaml': { apiVersion: 'v2', name: 'c', version: '1.0.0' },
      'c/templates/a.yaml': `{{ if .Capabilities.APIVersions.Has "batch/v1/Job" }}\n${kept}{{ end }}`,
      'c/templates/b.yaml': config('plain'),
    };
    const p = releaseProject(files, { manifests: undefined, helm: { chart: `${registry}/c`, version: '1.0.0' } });
    execFileSync('helm', ['package', 'c'], { cwd: p.dir, stdio: 'pipe' });
    execFileSync('helm', ['push', 'c-1.0.0.tgz', registry, '--plain-http'], { cwd: p.dir, stdio: 'pipe' });
    await succeed(p, 'up');
    await succeed(p, 'down');
    expect(await p.names()).toEqual(['kept']);
  });
});

describeWith('cluster', 'a release', () => {
  it('changes nothing twice, shows and mends a hand edit, and hides Secret data', async () => {
    const port = await freePort();
    const secret = (stringData) => {
      const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify({ stringData }) };
      return object('Secret', 'login', { metadata: { name: 'login', annotations }, stringData });
    };
    const service = object('Service', 'web', { spec: { selector: { app: 'web' }, ports: [{ port: 80 }] } });
    const web = deployment(
      podOf('mkdir /w; echo served > /w/index.html; httpd -f -h /w', { resources: { limits: { cpu: 0.5 } } }),
    );
    const files = {
      'k8s/a.yaml': documents(web, service, config('settings')),
      'k8s/deep/b.yml': secret({ a: 'first-secret', b: 'x' }),
      'k8s/README.md': '#',
    };
    const p = releaseProject(files, { ports: [`${port}:80`] });
    await succeed(p, 'up');
    expect(await (await fetch(`http://127.0.0.1:${port}`)).text()).toBe('served\n');
    const versions = async () =>
      (await p.ns.get('configmaps,secrets,services,deployments')).map(({ metadata }) => metadata.resourceVersion);
    const before = await versions();
    expect((await p.swage(['up'])).stderr).toContain('nothing changed');
    expect(await versions()).toEqual(before);

    await p.ns.kubectl('patch', 'configmap', 'settings', '-p', '{"data":{"theirs":"x"}}');
    expect((await p.swage(['diff'])).code).toBe(0);
    await p.ns.kubectl('patch', 'configmap', 'settings', '-p', '{"data":{"key":"by hand"}}');
    p.write('k8s/deep/b.yml', secret({ a: 'second-secret' }));
    expect(await p.changes()).toEqual(['update ConfigMap/settings drifted', 'update Secret/login']);
    const { code, output } = await p.swage(['diff']);
    expect([code, output]).toEqual([
      1,
      expect.stringMatching(/- {2}key: by hand\n\+ {2}key: value[\s\S]*\+ {2}a: \(hidden, changed\)/),
    ]);
    expect(output + JSON.stringify(await p.json(['diff']))).not.toMatch(/theirs|-secret|Zmlyc3Qt|c2Vjb25k/);

    await succeed(p, 'up');
    expect(await p.changes()).toEqual([]);
    const dataOf = async (kind, name) => JSON.parse(await p.ns.kubectl('get', kind, name, '-o', 'json')).data;
    expect([await dataOf('configmap', 'settings'), await dataOf('secret', 'login')]).toEqual([
      { key: 'value', theirs: 'x' },
      { a: btoa('second-secret') },
    ]);
    expect(await (await fetch(`http://127.0.0.1:${port}`)).text()).toBe('served\n');
    await succeed(p, 'down');
    expect([await p.ns.objects(), (await p.ns.get('configmaps')).length]).toEqual([[], 1]);
  });

  it("prunes what left the files, but neither a claim nor a neighbour's object without a flag", async () => {
    const p = releaseProject({ 'k8s/a.yaml': documents(config('stays'), config('leaves'), config('taken'), CLAIM) });
    await p.ns.apply(config('neighbour'));
    await succeed(p, 'up');
    await p.ns.kubectl('delete', 'configmap', 'taken');
    await p.ns.apply(config('taken'));
    p.write('k8s/a.yaml', config('stays'));
    expect(await p.changes()).toEqual(['prune ConfigMap/leaves', 'keep PersistentVolumeClaim/data']);
    await succeed(p, 'up');
    expect(await p.names('configmaps,pvc')).toEqual(['neighbour', 'stays', 'taken', 'data']);

    p.write('k8s/b.yaml', documents(config('new'), config('neighbour', { key: 'ours' })));
    expect((await p.swage(['up'])).stderr).toMatch(/k8s\/b.yaml:8:1: ConfigMap\/neighbour: .*--take-over/);
    expect(await p.names()).not.toContain('new');
    await succeed(p, 'up', '--take-over');
    p.remove('k8s');
    expect((await p.swage(['up'])).stderr).toContain('"k8s" does not exist');
    p.define({});
    await succeed(p, 'down');
    expect(await p.names('configmaps,pvc')).toEqual(['taken', 'data']);
    await succeed(p, 'down', '--volumes');
    expect(await p.names('pvc')).toEqual([]);
  });

  it('is managed from another checkout when it has a name, and is out of its reach otherwise', async () => {
    const ns = namespace();
    const files = { 'k8s/a.yaml': documents(config('one'), config('two')) };
    await succeed(releaseProject(files, { release: 'shop' }, { ns }), 'up');
    const stranger = releaseProject(files, {}, { ns });
    expect([(await stranger.swage(['up'])).code, (await stranger.json(['down'])).stopped]).toEqual([1, []]);
    const other = releaseProject({ 'k8s/a.yaml': config('one') }, { release: 'shop' }, { ns });
    await succeed(other, 'up');
    expect(await other.names()).toEqual(['one']);
    await succeed(other, 'down');
    expect(await other.names()).toEqual([]);
  });

  it('runs its init until that has passed', async () => {
    const tasks = { seed: { cmds: ['echo >> tries; test -e ok'] } };
    const p = releaseProject({ 'k8s/a.yaml': config('one') }, { init: 'seed' }, { tasks });
    expect((await p.swage(['up'])).code).toBe(1);
    p.write('ok', '');
    await succeed(p, 'up');
    await succeed(p, 'up');
    expect(p.read('tries')).toBe('\n\n');
  });

  it('does not share a new object with another that makes it at the same moment', async () => {
    const p = releaseProject({ 'k8s/a.yaml': config('one') });
    p.define({ services: { a: { manifests: ['k8s'] }, b: { manifests: ['k8s'] } } });
    expect(await p.swage(['up'])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/ConfigMap\/one: .*another release/),
    });
  });

  it('reports every invalid manifest with its line, and applies nothing', async () => {
    const fresh = `fresh-${randomUUID().slice(0, 8)}`;
    const p = releaseProject({
      'k8s/a.yaml': documents(config('good'), object('Namespace', fresh), object('Nonesuch', 'x')),
      'k8s/b.yaml': deployment(podOf('true', { imagee: 'x' })),
      'k8s/c.yaml': {
        ...object('Service', 's', { spec: { ports: [{ port: 99999 }] } }),
        metadata: { name: 's', namespace: fresh },
      },
      'k8s/d.yaml': object('Secret', 's', { data: { pin: 31415926 } }),
      'k8s/e.yaml': object('Pod', 'root', { spec: podOf('true', { securityContext: { privileged: true } }) }),
      'k8s/f.yaml': object('ResourceQuota', 'q', { spec: { hard: { memory: '1GB' } } }),
    });
    const { code, stderr } = await p.swage(['up']);
    expect([code, stderr.match(/^k8s\/\S+?:\d+/gm).sort()]).toEqual([
      1,
      ['k8s/a.yaml:13', 'k8s/b.yaml:22', 'k8s/c.yaml:8', 'k8s/d.yaml:6', 'k8s/e.yaml:1', 'k8s/f.yaml:1'],
    ]);
    expect(stderr).toContain('allowPrivileged');
    expect(stderr).not.toMatch(/31415926/);
    expect(stderr).not.toMatch(STACK_TRACE);
    expect([await p.names(), await kubectl(['get', 'namespace', fresh, '--ignore-not-found'])]).toEqual([[], '']);
    p.write('k8s/f.yaml', Buffer.from('# caf\xe9', 'latin1'));
    expect(await p.swage(['diff'])).toMatchObject({ code: 2, stderr: expect.stringContaining('f.yaml is not UTF-8') });
  });

  it('names a workload that cannot get ready, and replaces a Job that failed or changed', async () => {
    const job = (script, more = {}) =>
      object(
        'Job',
        'seed',
        { spec: { ...more, backoffLimit: 0, template: { spec: { ...podOf(script), restartPolicy: 'Never' } } } },
        'batch/v1',
      );
    const p = releaseProject({ 'k8s/a.yaml': job('printf "no\\\\ntable\\\\n"; exit 3') });
    expect((await p.swage(['up'])).stderr).toMatch(
      /Job\/seed: its container main exited with code 3\nDone before that: created Job\/seed[\s\S]*seed\/main: no\n.*seed\/main: table/,
    );
    expect(await p.changes()).toEqual(['update Job/seed']);
    p.write('k8s/a.yaml', job('true', { ttlSecondsAfterFinished: 0 }));
    expect((await p.swage(['diff'])).stdout).toContain('+  ttlSecondsAfterFinished: 0');
    expect((await p.swage(['up'])).stderr).toMatch(/replaced Job\/seed\n.*ready/);
    p.write('k8s/a.yaml', job('exit 4', { ttlSecondsAfterFinished: 0 }));
    expect((await p.swage(['up'])).code).toBe(1);
    await until(async () => !(await p.names('jobs')).length);
    expect(await p.changes()).toEqual(['create Job/seed']);
    p.write('k8s/a.yaml', deployment(podOf('true', { image: 'nonesuch' })));
    expect((await p.swage(['up'])).stderr).toContain('Deployment/web: the cluster cannot pull the image nonesuch');
  });

  it('is mended by an edit after the cluster has refused its pods', async () => {
    const p = releaseProject({ 'k8s/a.yaml': deployment({ ...podOf('sleep 300'), priorityClassName: 'absent' }) });
    expect((await p.swage(['up'])).stderr).toMatch(/Deployment\/web: .*no PriorityClass/);
    p.write('k8s/a.yaml', deployment(podOf('sleep 300')));
    await succeed(p, 'up');
  });

  it('does not take a namespace that Swage made for another checkout', async () => {
    const name = `made-${randomUUID().slice(0, 8)}`;
    await succeed(releaseProject({ 'k8s/a.yaml': config('one') }, { namespace: name }), 'up');
    const other = releaseProject({ 'k8s/a.yaml': object('Namespace', name) });
    expect((await other.swage(['up'])).stderr).toContain('--take-over');
  });

  it('outlasts the watch that deployed it for as long as a run needs it', async () => {
    const held = gate();
    const tasks = { quick: { needs: ['app'], cmds: ['true'] }, slow: { needs: ['app'], cmds: [held.hold] } };
    const p = releaseProject({ 'k8s/a.yaml': config('one') }, {}, { tasks });
    const watch = p.start(['quick', '--watch']);
    await watch.waitFor(/Watching/);
    const run = p.start(['slow']);
    await held.reached();
    watch.child.kill('SIGINT');
    await watch.done;
    expect(await p.names()).toEqual(['one']);
    held.release();
    expect([(await run.done).code, await p.names()]).toEqual([0, []]);
  });

  it('goes with the run that needed it, or with the next command if that run was killed', async () => {
    const held = gate();
    const p = releaseProject(
      { 'k8s/a.yaml': config('one') },
      {},
      { tasks: { test: { needs: ['app'], cmds: [held.hold] } } },
    );
    const killed = p.start(['test', '--no-daemon']);
    await held.reached();
    expect(await p.names()).toEqual(['one']);
    killed.child.kill('SIGKILL');
    await killed.done;
    await succeed(p, 'ls');
    expect(await p.names()).toEqual([]);
    held.release();
    await succeed(p, 'test');
    expect(await p.names()).toEqual([]);
  });
});
