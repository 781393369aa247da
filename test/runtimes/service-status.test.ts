import { once } from 'node:events';
import net from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { clusterProject, namespace, succeed, testbedCluster } from '../rigs/cluster';
import { describeContainers } from '../rigs/contract';
import { docker } from '../rigs/docker';
import { freePort, project, until } from '../rigs/project';
import { watchServices } from '../rigs/services';
import { describeWith } from '../rigs/suites';

const SERVE = 'cd /tmp; echo hi >index.html; trap "exit 7" TERM; httpd -f -p 8080 & wait';
const WEB = { image: 'busybox', shell: 'sh', cmd: SERVE, healthcheck: { cmd: 'test ! -e /tmp/ill' } };

describeContainers('the status of a service', ({ kind, project }) => {
  it('follows what is done behind its back, and a restart keeps it reachable', async () => {
    const port = await freePort();
    const services = {
      mail: { ...WEB, ports: [`${await freePort()}:8080`] },
      db: { ...WEB, ports: [`${port}:8080`] },
      web: { ...WEB, needs: [{ service: 'db', name: 'store' }] },
    };
    const p = project({ 'swage.yaml': { services } });
    await succeed(p, 'up');
    const seen = await watchServices(p);
    const db = await seen.until('db', { state: 'ready', ports: [{ host: port, container: 8080 }] });
    const web = await seen.until('web', { state: 'ready' });

    await succeed(p, 'down', 'mail', 'db');
    await seen.until('db', { state: 'stopped', ports: [] });
    // On Docker, db now gets the address that mail had.
    await succeed(p, 'up', 'db');
    const fetchFromDb = () => p.swage(['shell', 'web', '--', 'timeout', '3', 'wget', '-qO-', 'store:8080']);
    await until(async () => (await fetchFromDb()).output === 'hi\n', 'web to reach db');
    await seen.until('web', { tone: 'good', pods: web.pods });
    const [pod] = (await seen.until('db', { state: 'ready' })).pods;
    expect([pod === db.pods[0], seen.alerts]).toEqual([false, []]);

    await succeed(p, 'shell', 'web', '--', 'touch', '/tmp/ill');
    await seen.until('web', { state: 'unhealthy' });
    await p.swage(['shell', 'db', '--', 'kill', '1']);
    if (kind === 'docker') {
      await seen.until('db', { state: 'exited', exitCode: 7, ports: [] });
      expect((await p.swage(['ps'])).stdout).toMatch(/^db +exited with code 7/m);
      expect((await p.swage(['shell', 'db'])).stderr).toContain('no running container to open a shell in: exited');
      await docker('rm', pod);
    } else {
      await seen.until('db', { text: expect.stringContaining('1 restart') });
      const deployment = `deployment/${pod.replace(/(-\w+){2}$/, '')}`;
      await p.ns.kubectl('scale', deployment, '--replicas=0');
      await seen.until('db', { state: 'missing', text: expect.stringContaining('scaled to 0') });
      await succeed(p, 'up', 'db');
      await seen.until('db', { state: 'ready' });
      await p.ns.kubectl('delete', deployment);
    }
    await seen.until('db', { state: 'missing', text: expect.stringContaining('removed by something else') });
    expect(seen.alerts.slice(0, 2)).toEqual([
      'Service web: its healthcheck fails',
      expect.stringContaining('Service db: '),
    ]);

    p.write('swage.yaml', p.read('swage.yaml').replace(/\bweb\b/, 'site'));
    await seen.until('web', { isDeclared: false, isActive: true });
    p.write('swage.yaml', 'services: [');
    expect((await p.json(['ps'])).services).toContainEqual(expect.objectContaining({ name: 'web', isActive: true }));
    expect((await seen.call('services.stop', { name: 'web' })).stopped).toEqual(['web']);
    await succeed(p, 'down');
    expect(await p.leftovers()).toEqual([]);
  });

  it('is not "started" when it ends at once without a healthcheck', async () => {
    const p = project({
      'swage.yaml': { services: { db: { image: 'busybox', shell: 'sh', cmd: 'sleep 0.3; exit 7', restarts: 0 } } },
    });
    expect((await p.swage(['up'])).code).toBe(1);
    expect((await p.json(['ps'])).services).toMatchObject([
      { state: 'failed', text: expect.stringContaining('code 7') },
    ]);
    await succeed(p, 'down');
    expect((await p.json(['ps'])).services).toMatchObject([{ state: 'stopped' }]);
  });
});

describeWith('cluster', 'the status of a release', () => {
  const labels = { app: 'shop' };
  const manifests = (more = {}) => ({
    apiVersion: 'v1',
    kind: 'List',
    items: [
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'settings' }, data: { colour: 'green' } },
      {
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        metadata: { name: 'shop' },
        spec: {
          selector: { matchLabels: labels },
          template: {
            metadata: { labels },
            spec: {
              containers: [
                { name: 'app', image: 'busybox', imagePullPolicy: 'IfNotPresent', command: ['sh', '-c', SERVE] },
              ],
              ...more,
            },
          },
        },
      },
    ],
  });

  it('shows drift, a scale, a delete and a failed update, and is stopped after a stop', async () => {
    const ns = namespace({ level: 'baseline' });
    const p = clusterProject(
      {
        'swage.yaml': { services: { shop: { manifests: ['app.json'], restarts: 1 } } },
        'app.json': JSON.stringify(manifests()),
      },
      { ns },
    );
    await succeed(p, 'up');
    const seen = await watchServices(p);
    await seen.until('shop', { text: 'ready' });
    await ns.kubectl('patch', 'configmap/settings', '-p', '{"data":{"colour":"purple"}}');
    await seen.until('shop', { state: 'ready', drift: 'drifted' });
    await ns.kubectl('scale', 'deployment/shop', '--replicas=0');
    await seen.until('shop', { state: 'missing', text: expect.stringContaining('Deployment/shop is scaled to 0') });
    await ns.kubectl('delete', 'deployment/shop');
    await seen.until('shop', { text: expect.stringContaining('Deployment/shop is missing') });

    const setup = {
      name: 'setup',
      image: 'busybox',
      imagePullPolicy: 'IfNotPresent',
      command: ['sh', '-c', 'echo no-schema; exit 3'],
    };
    p.write('app.json', JSON.stringify(manifests({ initContainers: [setup] })));
    expect((await p.swage(['up'])).code).toBe(1);
    const { pods } = await seen.until('shop', { state: 'crash-loop', exitCode: 3 });
    expect((await p.swage(['shell', pods[0]])).stderr).toContain('init container setup exited with code 3');
    const { id, log } = await seen.call('stream.log', { name: pods[0] });
    await seen.call('stream.wait', { id });
    expect(atob((await seen.call('log.read', { log })).data)).toContain('no-schema');

    await succeed(p, 'down');
    await seen.until('shop', { state: 'stopped', isActive: false });
  });
});

describeWith(['docker', 'cluster'], 'a cluster that never answers', () => {
  it('leaves its services unknown, and holds up neither those on Docker nor their stop', async () => {
    const sockets: net.Socket[] = [];
    const silent = net.createServer((socket) => sockets.push(socket.on('error', () => {}))).listen(0, '127.0.0.1');
    await once(silent, 'listening');
    onTestFinished(() => {
      silent.close();
      for (const socket of sockets) socket.destroy();
    });
    const ns = namespace();
    ns.writeKubeconfig({ cluster: { ...testbedCluster(), server: `https://127.0.0.1:${silent.address().port}` } });
    const services = { db: WEB, shop: { manifests: ['app.yaml'], context: 'testbed' } };
    const p = project({ 'swage.yaml': { services }, 'app.yaml': '' }, { env: { KUBECONFIG: ns.kubeconfig } });
    await succeed(p, 'up', 'db');
    const seen = await watchServices(p);
    await seen.until('db', { state: 'ready' });
    await until(() => seen.tracker.surroundings.troubles.length);
    await seen.until('shop', { state: 'unknown', details: [expect.stringContaining('does not answer')] });
    expect(await succeed(p, 'shell', 'db', '--', 'true')).toEqual([]);
    await seen.call('services.stop', { name: 'db' });
    await seen.until('db', { state: 'stopped' });
  });
});
