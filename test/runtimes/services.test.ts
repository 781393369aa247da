import { once } from 'node:events';
import net from 'node:net';
import { expect, it, onTestFinished } from 'vitest';
import { REDIS } from '../rigs/cluster';
import { describeContainers, HOST } from '../rigs/contract';
import { containersOf, docker, leftovers } from '../rigs/docker';
import { example, freePort, gate, isListening, project, STACK_TRACE } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const client = (...cmds: string[]) => ({ image: 'redis:7', needs: ['db'], cmds });
describeContainers('services', ({ kind, project, gate }) => {
  const withDb = (db: object, tasks = {}) =>
    project({ 'swage.yaml': { services: { db: { ...REDIS, ...db } }, tasks } });
  /** Cases that differ from their neighbours only in the engine, so that one runtime is enough. */
  const policy = (cases: unknown[][]) => (kind === 'docker' ? cases : []);

  it('start when needed, stay apart with one image, run their init first, and are reached by alias or variables', async () => {
    const port = await freePort();
    const services = { db: { ...REDIS, ports: [`${port}:6379`], init: 'seed' }, second: REDIS, unused: REDIS };
    const tasks = {
      seed: client('redis-cli -h db set n 5'),
      a: {
        ...client('redis-cli -h db incr n; redis-cli -h an_alias incr n'),
        needs: ['db', { service: 'second', name: 'an_alias' }],
      },
      host: {
        needs: [{ service: 'db', name: 'my-db' }],
        cmds: ['echo $HAMMERKIT_MY_DB_HOST $HAMMERKIT_MY_DB_PORT $HAMMERKIT_MY_DB_PORT_6379', 'node ping.cjs'],
      },
    };
    const p = project({
      'swage.yaml': { services, tasks },
      'ping.cjs': `require('net').connect(${port}, '127.0.0.1').on('data', (reply) => { console.log(String(reply)); process.exit(); }).write('PING\\r\\n');`,
    });
    const { stdout, stderr } = await p.swage(['a', 'host', '--json']);
    expect(stderr.match(/(?<=^a +\| )\d/gm), stderr).toEqual(['6', '1']);
    expect(stderr).toMatch(new RegExp(`^host +\\| 127.0.0.1 ${port} ${port}$`, 'm'));
    expect(stderr).toMatch(/^host +\| \+PONG/m);
    expect(
      JSON.parse(stdout)
        .services.map(({ name }) => name)
        .sort(),
    ).toEqual(['db', 'second']);
  });

  it('stay from up to down, on 127.0.0.1 only, through runs and a restart of the daemon', async () => {
    const port = await freePort();
    const p = withDb(
      { ports: [`${port}:6379`] },
      { a: client('redis-cli -h db incr n'), deploy: { cmds: ['touch ran'] } },
    );
    expect((await p.swage(['up'])).code).toBe(0);
    if (kind === 'docker')
      expect(await docker('port', ...(await containersOf(p.dir)))).toEqual([`6379/tcp -> 127.0.0.1:${port}`]);
    // Another address of this machine, which a port on all interfaces would answer.
    await expect(once(net.connect(port, '127.0.0.2'), 'connect')).rejects.toThrow('ECONNREFUSED');
    expect(await isListening(port)).toBe(true);
    await p.swage(['a']);
    await p.swage(['daemon', 'stop']);
    expect((await p.swage(['a'])).stdout).toMatch(/^a +\| 2$/m);
    expect((await p.json(['ps'])).workloads.filter(({ lifetime }) => lifetime !== 'warm')).toMatchObject([
      { kind: 'service', name: 'db', ready: true, ports: kind === 'docker' ? [{ container: 6379, host: port }] : [] },
    ]);
    expect((await p.swage(['down'])).code).toBe(0);
    expect([await p.leftovers(), await isListening(port), p.exists('ran')]).toEqual([[], false, false]);
  });

  it('name a port that is in use', async () => {
    const taken = net.createServer().listen(0, '127.0.0.1');
    await once(taken, 'listening');
    onTestFinished(() => void taken.close());
    const { port } = taken.address();
    const p = withDb({ ports: [`${port}:6379`] });
    const { code, stderr } = await p.swage(['up']);
    expect(stderr).toMatch(new RegExp(`${port}.* in use.*"${port + 1}:6379"`));
    expect(stderr).not.toMatch(STACK_TRACE);
    expect([code, await p.leftovers()]).toEqual([1, []]);
  });

  it.each([
    ['never get healthy', { healthcheck: { cmd: 'false', timeout: '1s' } }, /health/i],
    ['exit while starting', { shell: 'sh', cmd: 'echo last-$((1+1)); exit 7', restarts: 0 }, /last-2/],
    ...policy([['have a failing init task', { init: { cmds: ['exit 1'] } }, /init/]]),
  ])('fail the run when they %s', async (_, db, message) => {
    const p = withDb(db, { a: { needs: ['db'], cmds: ['touch ran'] } });
    const { code, stderr } = await p.swage(['a']);
    expect(stderr).toMatch(message);
    expect([code, p.exists('ran'), await p.leftovers()]).toEqual([1, false, []]);
  });

  it('fail a running dependent with their last lines when they crash', async () => {
    const [service, task] = [gate(), HOST.gate()];
    const db = {
      image: 'busybox',
      shell: 'sh',
      cmd: `${service.hold}; echo last-$((1+1)); exit 7`,
      ...service.fields,
    };
    const p = project({ 'swage.yaml': { services: { db }, tasks: { a: { needs: ['db'], cmds: [task.hold] } } } });
    const run = p.start(['a', '--json']);
    await task.reached();
    await service.reached();
    await service.release();
    const { code, stdout } = await run.done;
    expect(JSON.parse(stdout).tasks).toMatchObject([{ phase: 'failed', error: expect.stringContaining('last-2') }]);
    expect([code, await p.leftovers()]).toEqual([1, []]);
  });

  it.each([['a failure', { cmds: ['exit 1'] }], ...policy([['a timeout', { cmds: ['sleep 300'], timeout: '1s' }]])])(
    'are gone after %s',
    async (_, fields) => {
      const p = withDb({}, { a: { ...client(), ...fields } });
      expect((await p.json(['a'])).services).toMatchObject([{ phase: 'stopped' }]);
      expect(await p.leftovers()).toEqual([]);
    },
  );

  it('are gone after Ctrl-C while they start', async () => {
    const held = gate();
    const db = {
      image: 'busybox',
      shell: 'sh',
      cmd: `trap exit TERM; ${held.hold}`,
      ...held.fields,
      healthcheck: { cmd: 'false', timeout: '5m' },
    };
    const p = withDb(db, { a: client('true') });
    const run = p.start(['a']);
    await held.reached();
    run.child.kill('SIGINT');
    expect([(await run.done).code, await p.leftovers()]).toEqual([130, []]);
  });
});

describeWith('docker', 'services on Docker', () => {
  it('are mended by up after a kill during their init, and after the loss of a need behind a fence', async () => {
    const held = gate();
    const idle = { image: 'busybox', shell: 'sh', cmd: 'echo hi >index.html; trap exit TERM; httpd -f & wait' };
    const services = {
      db: { ...idle, init: 'seed' },
      app: { ...idle, network: 'none', needs: ['db'] },
    };
    const p = project({ 'swage.yaml': { services, tasks: { seed: { cmds: [held.hold, 'echo ran >> inits'] } } } });
    const killed = p.start(['up', 'db']);
    await held.reached();
    process.kill((await p.json(['daemon', 'status'])).pid, 'SIGKILL');
    await killed.done;
    held.release();
    await p.swage(['up']);
    await p.swage(['up']);
    expect(p.read('inits')).toBe('ran\n');

    await docker('kill', (await p.json(['ps'])).workloads.find(({ name }) => name === 'db').id);
    await p.swage(['up']);
    expect((await p.swage(['shell', 'app', '--', 'wget', '-qO-', 'db'])).output).toBe('hi\n');
  });

  it('are restarted by a watch when only another service needs them', async () => {
    const idle = { image: 'busybox', shell: 'sh', cmd: 'trap exit TERM; echo "is $VERSION"; sleep 300 & wait' };
    const build = (VERSION: string) => ({
      services: { db: { ...idle, envs: { VERSION } }, app: { ...idle, envs: { VERSION: 'app' }, needs: ['db'] } },
      tasks: { a: { needs: ['app'], cmds: ['true'] } },
    });
    const p = project({ 'swage.yaml': build('old') });
    const watch = p.start(['a', '--watch', '--verbose']);
    await watch.waitFor(/Watching/);
    p.write('swage.yaml', build('new'));
    await watch.waitFor(/is new/);
    watch.child.kill('SIGINT');
    await watch.done;
    expect(await leftovers(p.dir)).toEqual([]);
  });

  it('run the services example, and leave nothing', async () => {
    const p = project(example('services'));
    const { code, output } = await p.swage(['visit']);
    expect(code, output).toBe(0);
    expect([p.read('out/visits.txt'), await leftovers(p.dir)]).toEqual(['5\n', []]);
  });
});
