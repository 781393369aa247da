import { expect, it } from 'vitest';
import { clusterProject, kubectl, namespace, ping, REDIS, succeed } from '../rigs/cluster';
import { freePort, gate, project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const image = 'busybox';
const WEB = { image, shell: 'sh', cmd: 'trap exit TERM; httpd -f -p 8080 & wait', healthcheck: { cmd: 'pidof httpd' } };

/** Just enough of the Gateway API for the server to store a route. */
const HTTP_ROUTES = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: {
    name: 'httproutes.gateway.networking.k8s.io',
    annotations: { 'api-approved.kubernetes.io': 'unapproved, for tests' },
  },
  spec: {
    group: 'gateway.networking.k8s.io',
    scope: 'Namespaced',
    names: { kind: 'HTTPRoute', plural: 'httproutes' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
};

describeWith('cluster', 'a service on the cluster', () => {
  it('has replicas, files, routes and a claim, and is replaced when it changes', async () => {
    await kubectl(['apply', '-f', '-'], JSON.stringify(HTTP_ROUTES));
    await kubectl(['wait', '--for', 'condition=Established', `crd/${HTTP_ROUTES.metadata.name}`]);
    const environment = {
      ingresses: [{ host: 'a.test', service: 'web', path: '/api' }],
      httpRoutes: [{ host: 'b.test', service: 'web', gateway: 'edge', gatewayNamespace: 'infra' }],
    };
    const p = clusterProject({ 'site/page': 'one\n' }, { environment, claims: 2 });
    const web = { ...WEB, ports: [`${await freePort()}:8080`], src: ['site'], volumes: ['data:/data'] };
    const tasks = { a: { image, needs: ['web'], cmds: ['wget -qO- web:8080/site/page'] } };
    p.define({ services: { web: { ...web, replicas: 2, volumeSize: '2Gi' } }, tasks });
    await succeed(p, 'up');
    expect(await succeed(p, 'a')).toEqual(['one']);
    const [deployment, service, ingress, route] = await p.ns.get('deployments,services,ingresses,httproutes');
    const { name } = service.metadata;
    expect(deployment.spec).toMatchObject({ replicas: 2, template: { spec: { affinity: { podAffinity: {} } } } });
    expect(ingress.spec.rules).toMatchObject([
      { host: 'a.test', http: { paths: [{ path: '/api', backend: { service: { name, port: { number: 8080 } } } }] } },
    ]);
    expect(route.spec).toMatchObject({
      hostnames: ['b.test'],
      parentRefs: [{ name: 'edge', namespace: 'infra' }],
      rules: [{ backendRefs: [{ name, port: 8080 }] }],
    });

    await succeed(p, 'daemon', 'stop');
    p.write('site/page', 'two\n');
    p.define({ services: { web: { ...web, volumeSize: '1Gi' } }, tasks });
    expect(await succeed(p, 'a')).toEqual(['two']);
    expect(await p.ns.get('deployments')).toMatchObject([{ metadata: { name }, spec: { replicas: 1 } }]);
    await succeed(p, 'down');
    expect(await p.ns.objects()).toEqual([]);
    expect(await p.ns.get('pvc,httproutes')).toMatchObject([{ spec: { resources: { requests: { storage: '2Gi' } } } }]);
    await succeed(p, 'down', '--volumes');
    await until(async () => !(await p.ns.get('pvc')).length);
  });

  it('leaves nothing after a down, also when something else has deleted its Deployment', async () => {
    const web = { image, command: ['sh', '-c', WEB.cmd] };
    const p = clusterProject({ 'compose.yaml': { services: { web } }, 'swage.yaml': { imports: ['compose.yaml'] } });
    await succeed(p, 'up');
    await succeed(p, 'daemon', 'stop');
    await p.ns.kubectl('delete', 'deployments', '--all', '--cascade=foreground');
    expect(await p.ns.get('services')).toHaveLength(2);
    await succeed(p, 'down');
    expect(await p.ns.objects()).toEqual([]);
  });

  it('has a claim that grows, or says why it cannot', async () => {
    const p = clusterProject({}, { claims: 1 });
    const define = (volumeSize: string) =>
      p.define({ services: { web: { ...WEB, volumes: ['data:/data'], volumeSize } } });
    define('1Gi');
    await succeed(p, 'up');
    define('1.5Gi');
    const { code, output } = await p.swage(['up']);
    expect([code, output]).toEqual([1, expect.stringMatching(/claim \S+ cannot grow from 1Gi to 1.5Gi.*resize/)]);

    const [claim] = await p.ns.get('pvc');
    await p.ns.apply({
      apiVersion: 'storage.k8s.io/v1',
      kind: 'StorageClass',
      metadata: { name: claim.spec.storageClassName },
      provisioner: 'absent.test/disk',
      allowVolumeExpansion: true,
    });
    await succeed(p, 'up');
    expect(await p.ns.get('pvc')).toMatchObject([
      { metadata: { uid: claim.metadata.uid }, spec: { resources: { requests: { storage: '1536Mi' } } } },
    ]);
    await succeed(p, 'down');
  });

  it('that is up is finished after a kill, outlasts a lost pod, and follows an edit to what it needs', async () => {
    const [held, port, dbPort] = [gate(), await freePort(), await freePort()];
    const p = clusterProject({ 'site/page': 'one\n' }, { claims: 1 });
    const define = (version: number) =>
      p.define({
        services: {
          db: { ...WEB, envs: { VERSION: version }, spread: true, ports: [`${dbPort}:8080`] },
          web: { ...WEB, needs: ['db'], src: ['site'], ports: [`${port}:8080`], init: 'seed' },
        },
        tasks: { seed: { cmds: [held.hold, 'echo >> inits'] }, a: { needs: ['web'], cmds: ['true'] } },
      });
    const podsOf = async (name: string) =>
      (await p.ns.get('pods')).filter(({ metadata }) => metadata.name.startsWith(`swage-${name}-`));
    define(1);
    const killed = p.start(['up']);
    await held.reached();
    process.kill((await p.json(['daemon', 'status'])).pid, 'SIGKILL');
    await killed.done;
    held.release();
    await succeed(p, 'up');
    expect(p.read('inits')).toBe('\n');

    define(2);
    await succeed(p, 'a');
    const [db] = await podsOf('db');
    expect(db.spec).toMatchObject({ affinity: { podAntiAffinity: {} } });
    expect(db.spec.containers[0].env).toContainEqual({ name: 'VERSION', value: '2' });
    expect(await (await fetch(`http://127.0.0.1:${port}/site/page`)).text()).toBe('one\n');

    await succeed(p, 'up', 'db', '--pull');
    const [{ metadata: pulled }] = await podsOf('db');
    await succeed(p, 'daemon', 'stop');
    await p.ns.kubectl('patch', 'pod', pulled.name, '-p', '{"metadata":{"finalizers":["swage.dev/test"]}}');
    await p.ns.kubectl('delete', 'pod', pulled.name, '--wait=false');
    await succeed(p, 'a');
    await p.ns.kubectl('patch', 'pod', pulled.name, '-p', '{"metadata":{"finalizers":null}}');
    expect(pulled.uid).not.toBe(db.metadata.uid);
    expect((await podsOf('db')).at(-1).metadata.generateName).toBe(pulled.generateName);
    expect(p.read('inits')).toBe('\n');
  });

  it('is forwarded to this machine, also after its pod was replaced, and through a `selector`', async () => {
    const [port, other] = [await freePort(), await freePort()];
    const ns = namespace();
    const p = clusterProject({ 'swage.yaml': { services: { db: { ...REDIS, ports: [`${port}:6379`] } } } }, { ns });
    await succeed(p, 'up');
    expect(await ping(port)).toBe('+PONG');
    await ns.kubectl('delete', 'pods', '--all');
    await until(async () => (await ping(port)) === '+PONG');

    const [{ metadata }] = await ns.get('services');
    const forward = (type: string) => ({
      selector: { type, name: metadata.name },
      context: 'testbed',
      namespace: ns.name,
      ports: [`${other}:6379`],
    });
    const a = { image: 'redis:7', needs: ['db'], cmds: [`redis-cli -h db -p ${other} incr n`] };
    const onDocker = project(
      { 'swage.yaml': { services: { db: forward('deployment') }, tasks: { a } } },
      { env: { KUBECONFIG: ns.kubeconfig } },
    );
    expect(await succeed(onDocker, 'a')).toEqual(['1']);
    const inPod = { ...a, cmds: ['redis-cli -h db incr n'] };
    const onCluster = clusterProject(
      { 'swage.yaml': { services: { db: forward('service') }, tasks: { a: inPod } } },
      { ns },
    );
    expect(await succeed(onCluster, 'a', '--no-daemon')).toEqual(['2']);
    expect(await ping(port)).toBe('+PONG');
  });
});
