// A Compose file's services on real engines.
import { expect, it } from 'vitest';
import { clusterProject, namespace, ping, succeed } from '../rigs/cluster';
import { DOCKER, describeContainers } from '../rigs/contract';
import { docker } from '../rigs/docker';
import { freePort } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const IDLE = ['sh', '-c', 'trap exit TERM; sleep 600 & wait'];
const redis = { image: 'redis:7', command: 'redis-server --protected-mode no --dir /tmp' };
const files = (compose: object, others = {}) => ({
  'swage.yaml': { imports: ['compose.yaml'] },
  'compose.yaml': compose,
  ...others,
});
const inside = async (p, name: string, script: string) =>
  (await p.swage(['shell', name, '--', 'sh', '-c', script])).output.trim();

describeContainers('Compose services', ({ kind }) => {
  const project = (content) =>
    kind === 'docker' ? DOCKER.project(content) : clusterProject(content, { ns: namespace({ level: 'baseline' }) });

  it('reach each other by name whichever started first, and wait for a migration', async () => {
    const port = await freePort();
    const p = project(
      files(
        {
          services: {
            early: {
              image: 'redis:7',
              entrypoint: IDLE,
              user: 'nobody',
              volumes: ['./conf:/conf', '/conf/own'],
              secrets: ['key'],
              cap_drop: ['ALL'],
            },
            db: {
              ...redis,
              container_name: 'store',
              ports: [`${port}:6379`, '53/udp'],
              healthcheck: { test: 'redis-cli ping' },
            },
            migrate: {
              image: 'redis:7',
              command: 'redis-cli -h db incr runs',
              depends_on: { db: { condition: 'service_healthy' } },
            },
            late: {
              image: 'redis:7',
              entrypoint: IDLE,
              read_only: true,
              tmpfs: '/scratch',
              depends_on: { migrate: { condition: 'service_completed_successfully' } },
            },
          },
          secrets: { key: { file: 'key.txt' } },
        },
        { 'conf/a.txt': 'mounted\n', 'conf/own/hidden.txt': '', 'key.txt': 'opens' },
      ),
    );
    await succeed(p, 'up', 'early');
    await succeed(p, 'up');
    const look =
      'redis-cli -h db --raw get runs; redis-cli -h store ping; id -u; cat /conf/a.txt; ls /conf/own; wc -c </run/secrets/key';
    expect((await inside(p, 'early', look)).split(/\s+/)).toEqual(['1', 'PONG', '65534', 'mounted', '5']);
    expect(await inside(p, 'late', 'touch /scratch/a && touch /a')).toContain('Read-only file system');
    expect(await ping(port)).toContain('PONG');
    const { services } = await p.json(['ps']);
    expect(services.map(({ name, state }) => `${name} ${state}`).sort()).toEqual([
      'db ready',
      'early ready',
      'late ready',
      'migrate stopped',
    ]);
    if (kind === 'docker')
      expect(services.find(({ name }) => name === 'db').ports).toContainEqual({
        container: 53,
        host: expect.any(Number),
        protocol: 'udp',
      });
    await succeed(p, 'down');
    expect(await p.leftovers()).toEqual([]);
  }, 180_000);

  it('do not start after a migration that fails', async () => {
    const services = {
      migrate: { image: 'busybox', command: ['sh', '-c', 'echo no table; exit 3'] },
      app: { ...redis, depends_on: { migrate: { condition: 'service_completed_successfully' } } },
    };
    const p = project(files({ services }));
    const { code, output } = await p.swage(['up']);
    expect([code, output]).toEqual([
      1,
      expect.stringMatching(/migrate did not start: it exited with code 3.*no table/s),
    ]);
    expect(await p.leftovers()).toEqual([]);
  });
});

describeWith('docker', 'Compose services', () => {
  it("are built to their target, and waited for by their image's healthcheck", async () => {
    const Dockerfile = `FROM busybox AS dev
ARG WORD
RUN mkdir -p /app/modules && echo $WORD > /app/modules/word
HEALTHCHECK CMD test -e /tmp/ready
CMD trap exit TERM; sleep 1; touch /tmp/ready; httpd -h /tmp; sleep 600 & wait
FROM dev
RUN false`;
    const services = {
      web: {
        build: { context: 'web', target: 'dev', args: { WORD: '${WORD:-built}' } },
        volumes: ['./web:/app', '/app/modules'],
      },
      check: {
        image: 'busybox',
        entrypoint: [],
        command: 'wget -q web/ready',
        depends_on: { web: { condition: 'service_healthy' } },
      },
    };
    const p = DOCKER.project(
      files(
        { name: `t${await freePort()}`, services },
        {
          'swage.yaml': { imports: ['compose.yaml'], services: { check: { completes: true } } },
          'web/Dockerfile': Dockerfile,
          'web/modules/.keep': '',
        },
      ),
    );
    await succeed(p, 'up');
    expect(await inside(p, 'web', 'cat /app/modules/word')).toBe('built');
    await succeed(p, 'down');
    expect(await p.leftovers()).toEqual([]);
    await docker('rmi', (await p.json(['ls'])).services[0].image);
  }, 120_000);

  it.each([
    [{ privileged: true }, 'allowPrivileged'],
    [{ cap_add: ['ALL'] }, 'allowPrivileged'],
    [{ volumes: ['./docker.sock:/var/run/docker.sock'] }, 'allowDockerSocket'],
  ])('are refused %j without %s', async (keys, setting) => {
    const { code, output } = await DOCKER.project(files({ services: { a: { ...redis, ...keys } } })).swage(['up']);
    expect([code === 0, output]).toEqual([false, expect.stringContaining(setting)]);
  });
});
