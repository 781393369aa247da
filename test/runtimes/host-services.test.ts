import { once } from 'node:events';
import net from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import { CLUSTER, DOCKER, describeContainers, HOST } from '../rigs/contract';
import { freePort, isAlive, isListening, STACK_TRACE, until } from '../rigs/project';
import { watchServices } from '../rigs/services';
import { describeWith } from '../rigs/suites';
import { terminalIn } from '../rigs/terminal';

/** Answers with `src/text` as it was at its start, and with its pid. It leaves when its input ends, as watchers do. */
const SERVER = `
const text = require('fs').readFileSync('src/text', 'utf8');
if (text === 'broken') { console.log('\\x1b[31mno good\\x1b[0m'); process.exit(3); }
process.stdin.on('data', (typed) => console.log('got ' + String(typed).trim())).on('end', () => process.exit(0));
require('http').createServer((request, answer) => {
  answer.statusCode = request.url === '/bad' ? 503 : 200;
  answer.end(text + ' ' + process.pid);
}).listen(process.argv[2], '127.0.0.1', () => console.log('\\x1b[32mlistening\\x1b[0m now, tty ' + !!process.stdout.isTTY));`;

async function withApi(more: object = {}, { tasks = {}, services = {}, on = HOST } = {}) {
  const port = await freePort();
  const api = { cmd: `node server.cjs ${port}`, src: ['src'], ports: [port], ...more };
  const p = on.project({
    'swage.yaml': { services: { api, ...services }, tasks },
    'server.cjs': SERVER,
    'src/text': 'one',
  });
  const ask = async () => {
    const answer = await fetch(`http://127.0.0.1:${port}`).catch(() => undefined);
    const [text, pid] = (await answer?.text())?.split(' ') ?? [];
    return { text, pid: Number(pid) };
  };
  return { ...p, port, ask, says: (text: string) => until(async () => (await ask()).text === text, `"${text}"`) };
}

const ASK = `node -e "fetch('http://$HAMMERKIT_API_HOST:$HAMMERKIT_API_PORT').then((r) => r.text()).then(console.log)"`;

describe('a service on the host', () => {
  it('starts after its deps for a task that needs it, and is gone afterwards', async () => {
    const tasks = { make: { cmds: ['printf made > src/text'] }, e2e: { needs: ['api'], cmds: [ASK] } };
    const p = await withApi({ deps: ['make'], src: [] }, { tasks });
    const { code, stdout } = await p.swage(['e2e']);
    expect(stdout).toMatch(/^e2e +\| made \d+$/m);
    expect([code, await p.leftovers(), await isListening(p.port)]).toEqual([0, [], false]);
  });

  it('stays from up to down, with a status, a log, a shell and a restart', async () => {
    const p = await withApi({ envs: { OWN: 'its own' }, healthcheck: { log: 'listening now' } });
    expect((await p.swage(['up'])).code).toBe(0);
    const { pid } = await p.ask();
    expect(await p.json(['ps'])).toMatchObject({
      workloads: [{ name: 'api', lifetime: 'up', ready: true }],
      services: [{ name: 'api', state: 'ready', ports: [{ host: p.port }] }],
    });
    expect((await p.swage(['logs', 'api'])).stdout).toContain('now, tty false');
    expect((await p.swage(['shell', 'api', '--', 'printenv', 'OWN'])).stdout).toBe('its own\n');
    expect(await p.json(['restart', 'api'])).toMatchObject({ kind: 'service', name: 'api' });
    expect([isAlive(pid), (await p.ask()).text]).toEqual([false, 'one']);
    expect((await p.json(['down'])).stopped).toEqual(['api']);
    expect([await p.leftovers(), await isListening(p.port)]).toEqual([[], false]);
  });

  it('has a terminal and an input that clients find by its name, also after a restart, and tells of its crash', async () => {
    const p = await withApi();
    await p.swage(['ps']);
    const services = await watchServices(p);
    await services.call('run.start', { up: true, terminal: { columns: 90, rows: 30 } });
    await services.until('api', { state: 'ready' });
    await p.swage(['restart', 'api']);
    const { log, ...connected } = await services.call('terminal.find', { name: 'api' });
    expect(connected).toEqual({ terminal: { columns: 90, rows: 30 }, input: 'open' });
    await services.call('terminal.write', { log, data: btoa('hello\r') });
    const printed = async () => atob((await services.call('log.read', { log, offset: 0 })).data);
    await until(async () => /tty true.*got hello/s.test(await printed()));

    await services.until('api', { state: 'ready' });
    process.kill((await p.ask()).pid, 'SIGKILL');
    await until(() => services.alerts.length);
    expect(services.tracker.services.get('api').text).toContain('137');
    await until(() => services.call('terminal.find', { name: 'api' }).then(() => false, Boolean));
  });

  it.each([
    [{ healthcheck: { http: '/bad', timeout: '2s' } }, /"http" healthcheck did not pass within 2.*HTTP 503/],
    [{ cmd: 'sleep 300', healthcheck: { log: 'ready', timeout: '1s' } }, /did not print "ready" within 1/],
    [{ healthcheck: { cmd: 'echo not yet; false', timeout: '1s' } }, /did not pass.*last said: not yet/],
    [{ cmd: 'printf "1%%\\r\\033[31mno good\\033[0m\\n"; exit 3' }, /exited with code 3\s+Its last lines:\s+no good\n/],
  ])('with %j does not start, and says why', async (api, message) => {
    const p = await withApi(api);
    const { code, stderr } = await p.swage(['up']);
    expect(stderr).toMatch(message);
    expect(stderr).not.toMatch(STACK_TRACE);
    expect([code, await p.leftovers()]).toEqual([1, []]);
  });

  it('still has its log after an up that failed', async () => {
    const p = await withApi({ cmd: 'echo no good; exit 3' });
    expect((await p.swage(['up'])).code).toBe(1);
    await p.swage(['daemon', 'stop']);
    expect(await p.swage(['logs', 'api'])).toMatchObject({ code: 0, stdout: 'no good\n' });
  });

  it('does not take a stranger on its port for itself, nor stay up without a daemon', async () => {
    const p = await withApi();
    expect((await p.swage(['up', '--no-daemon'])).stderr).toContain('without a daemon');
    const taken = net.createServer().listen(p.port, '127.0.0.1');
    await once(taken, 'listening');
    onTestFinished(() => void taken.close());
    expect((await p.swage(['up'])).stderr).toContain(`port ${p.port} is already in use`);
  });

  it.each([
    ['SIGINT', []],
    ['SIGHUP', []],
    ['SIGKILL', []],
    ['SIGKILL', ['--no-daemon']],
    ['SIGKILL to the daemon', []],
  ])('leaves no process or port after %s %j', async (signal, flags) => {
    const p = await withApi();
    const api = { cmd: `sleep 300 & node server.cjs ${p.port}; true`, ports: [p.port] };
    p.write('swage.yaml', { services: { api } });
    const watch = p.start(['up', '--watch', ...flags]);
    await watch.waitFor('service api: ready');
    if (signal.endsWith('daemon')) process.kill((await p.json(['daemon', 'status'])).pid, 'SIGKILL');
    else watch.child.kill(signal);
    await watch.done;
    await until(async () => !(await p.leftovers()).length && !(await isListening(p.port)));
  });

  it("is typed to in the CLI's list and with attach, and is stopped and restarted there", async () => {
    const p = await withApi({}, { services: { other: { cmd: 'sleep 300' } } });
    const [terminal, second] = [terminalIn(p), terminalIn(p)];
    const run = await terminal.run('swage up --watch');
    await terminal.waitFor(/✓ api +ready/);
    await terminal.waitFor('tty true');
    terminal.type('\rfirst\r');
    await terminal.waitFor('got first');
    await second.run('swage attach api');
    await second.waitFor('got first');
    second.type('again\r');
    await terminal.waitFor('got again');
    terminal.type('\x1as');
    await terminal.waitFor(/api +stopped/);
    expect(await isListening(p.port)).toBe(false);
    terminal.type('r');
    await terminal.waitFor(/✓ api +ready/);
    process.kill((await p.ask()).pid);
    await terminal.waitFor('api: exited with code 143');
    terminal.type('q');
    expect([await run.ended(), await isListening(p.port)]).toEqual([0, false]);
  });

  it('that is continuous is left alone by an edit, until it has crashed', async () => {
    const cmd = 'echo >> starts; until grep -q bad src/text; do sleep 0.05; done; exit 1';
    const seer = { src: ['src'], cmd: 'cp src/text seen; sleep 300' };
    const p = await withApi({ continuous: true, cmd, ports: [] }, { services: { seer } });
    const watch = p.start(['up', '--watch']);
    await watch.waitFor('Watching for changes');
    p.write('src/text', 'two');
    await until(() => p.exists('seen') && p.exists('starts') && p.read('seen') === 'two');
    expect(p.read('starts')).toBe('\n');
    p.write('src/text', 'bad');
    await watch.waitFor('service api exited with code 1');
    await until(() => p.read('seen') === 'bad');
    const starts = p.read('starts');
    p.write('src/text', 'two');
    await until(() => p.read('starts') !== starts);
    await until(async () => (await p.json(['ps'])).services[0].state === 'ready');
  });

  it('in a watch restarts on an edit, tells of a crash, comes back with the undo, and stops alone', async () => {
    const p = await withApi({}, { services: { other: { cmd: 'echo >> starts; sleep 300' } } });
    const watch = p.start(['up', '--watch']);
    await watch.waitFor('Watching for changes');
    p.write('src/text', 'broken');
    await watch.waitFor('exited with code 3');
    p.write('src/text', 'one');
    await p.says('one');
    process.kill((await p.ask()).pid);
    await watch.waitFor('exited with code 143');
    p.write('src/text', 'two');
    await p.says('two');
    expect(await p.json(['cancel', '--alone', 'api'])).toEqual({ stopped: ['api'] });
    expect(await isListening(p.port)).toBe(false);
    await watch.waitFor('"swage restart api" starts it again');
    expect((await p.swage(['restart', 'api'])).code).toBe(0);
    expect([(await p.ask()).text, p.read('starts')]).toEqual(['two', '\n']);
  });
});

it('restart and attach still run a task of that name, and restart says what it cannot restart', async () => {
  const p = HOST.project({
    'swage.yaml': {
      tasks: {
        restart: { cmds: ['echo own'] },
        attach: { cmds: ['echo own'] },
        serve: { continuous: true, cmds: ['true'] },
      },
    },
  });
  for (const name of ['restart', 'attach']) expect((await p.swage([name])).stdout).toMatch(/\| own$/m);
  expect((await p.swage(['restart', 'serve'])).stderr).toContain('serve is not running');
  expect(await p.swage(['restart', 'serv'])).toMatchObject({ code: 127, stderr: expect.stringContaining('"serve"') });
});

describeWith('docker', 'a service on the host and Docker', () => {
  it('is reached by name from a task and a service, also after its restart', async () => {
    const p = await withApi({}, { on: DOCKER });
    const get = `wget -qO- http://api:${p.port}`;
    const api = { cmd: `node server.cjs ${p.port}`, ports: [p.port] };
    const proxy = { image: 'busybox', needs: ['api'], cmd: 'sleep 300', healthcheck: { cmd: get } };
    p.write('swage.yaml', {
      services: { api, proxy },
      tasks: { a: { image: 'busybox', needs: ['api'], cmds: [get] } },
    });
    expect((await p.swage(['a'])).stdout).toMatch(/^a +\| one \d+$/m);
    expect((await p.swage(['up'])).code).toBe(0);
    p.write('src/text', 'two');
    await p.swage(['restart', 'api']);
    expect((await p.swage(['shell', 'proxy', '--', ...get.split(' ')])).stdout).toMatch(/^two \d+$/);
    await p.swage(['down']);
    expect([await p.leftovers(), await isListening(p.port)]).toEqual([[], false]);
  });
});

describeWith('cluster', 'a service on the host and a cluster', () => {
  it('is refused to a pod before it starts', async () => {
    const tasks = { a: { image: 'busybox', needs: ['api'], cmds: ['true'] } };
    const p = await withApi({ cmd: 'touch started' }, { tasks, on: CLUSTER });
    const { code, stderr } = await p.swage(['a']);
    expect(stderr).toContain('it needs api, which runs on this machine, where a pod cannot reach it');
    expect([code, p.exists('started')]).toEqual([1, false]);
  });
});

describeContainers('healthchecks', ({ project }) => {
  const cmd = 'sleep 1; echo ok > /tmp/health; httpd -p 8080 -h /tmp; echo serving now; sleep 300';
  const serviceWith = (healthcheck: object) => ({ image: 'busybox', shell: 'sh', cmd, healthcheck });

  it('wait for HTTP, a port or a line, and a restart makes a new container', async () => {
    const services = {
      h: serviceWith({ http: 'http://localhost:8080/health' }),
      p: serviceWith({ port: 8080 }),
      l: serviceWith({ log: 'serving now' }),
    };
    const p = project({ 'swage.yaml': { services } });
    const inL = (script: string) => p.swage(['shell', 'l', '--', 'sh', '-c', script]);
    expect((await p.swage(['up'])).stderr).toContain('They keep running');
    expect((await inL('touch /tmp/old; cat /tmp/health')).stdout).toBe('ok\n');
    expect((await p.swage(['restart', 'l'])).stderr).toContain('Restarted l.');
    expect((await inL('ls /tmp/old /tmp/health 2>/dev/null')).stdout).toBe('/tmp/health\n');
    await p.swage(['down']);
    expect(await p.leftovers()).toEqual([]);
  });

  it('fail on a wrong path or port', async () => {
    const services = {
      h: serviceWith({ http: 'http://localhost:8080/absent', timeout: '4s' }),
      p: serviceWith({ port: 8081, timeout: '4s' }),
    };
    const tasks = { a: { needs: ['h'], cmds: ['true'] }, b: { needs: ['p'], cmds: ['true'] } };
    const p = project({ 'swage.yaml': { services, tasks } });
    expect((await p.json(['a', 'b', '--keep-going'])).tasks.map(({ error }) => error)).toEqual([
      expect.stringContaining('its "http" healthcheck did not pass'),
      expect.stringContaining('its port did not accept a connection'),
    ]);
    expect(await p.leftovers()).toEqual([]);
  });
});
