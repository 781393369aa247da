// The set-ups that users' engines have. test/testbed/engine runs these on Podman, on Docker 26 and without root too.

import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { configuredProxies } from '../../daemon/runtimes/docker/client/proxies';
import { containersOf, docker, ENGINE, leftovers, relayedEngine, remoteEngine } from '../rigs/docker';
import type { Files } from '../rigs/files';
import { removeAtOnce } from '../rigs/files';
import { CLI, gate, project, tempFolder } from '../rigs/project';
import { watchServices } from '../rigs/services';
import { describeWith } from '../rigs/suites';

const image = 'busybox';
const SLEEP = `sh -c "trap exit TERM; sleep 300 & wait"`;
const secrets = [
  { from: 'env:PLANTED', env: 'TOKEN' },
  { from: 'env:PLANTED', path: '/run/secrets/token' },
];
const env = { PLANTED: 'planted' };

type Project = ReturnType<typeof project>;

async function succeed(p: Pick<Project, 'swage'>, ...args: string[]): Promise<string> {
  const { code, output, stdout } = await p.swage(args);
  expect(code, output).toBe(0);
  return stdout;
}

const findingsOf = async (p: Project, options = {}) =>
  (await p.json(['doctor'], options)).checks.filter(({ name }) => !/^(swage|home|settings|build file)$/.test(name));

/** A project whose Swage runs as a user who is not root, whom no image knows, and who may use the engine. */
function usersProject(files: Files) {
  const p = project(files, { env });
  if (process.getuid() !== 0) return { ...p, uid: process.getuid() };
  const [root, uid] = [path.dirname(p.dir), 4242];
  const { gid } = fs.statSync(process.env.DOCKER_HOST.replace('unix://', ''));
  // The checkout may be closed to others, and the compiled code is shared with other tests.
  fs.cpSync(path.dirname(CLI), `${root}/dist`, { recursive: true, filter: (file) => !file.endsWith('.map') });
  removeAtOnce(p.env.SWAGE_RUNTIME_DIR);
  const become = `process.setgroups([${gid}]); process.setgid(${uid}); process.setuid(${uid});`;
  p.write(`${root}/user.cjs`, `${become} require('./dist/swage.js');`);
  execFileSync('chown', ['-R', `${uid}:${uid}`, root]);
  const options = { cli: `${root}/user.cjs` };
  const swage: Project['swage'] = ([first, ...rest], more) =>
    p.swage([first, '--no-daemon', ...rest], { ...options, env: { HOME: root, ...more?.env } });
  return { ...p, uid, swage };
}

describeWith('docker', 'a user who is not root, on Docker', () => {
  it('has a name and a home, writes to mounts and reads secrets', async () => {
    const userInfo = `node -p 'const u = os.userInfo(); fs.accessSync(u.homedir, 2); u.username + " " + u.homedir'`;
    const cmds = [
      `echo $(whoami) $(id -gn) $(${userInfo}) $TOKEN $(cat /run/secrets/token) $(id -u) > shared/said`,
      'echo made > out',
    ];
    const a = { image: 'node:20', mounts: ['shared'], secrets, generates: ['out'], cmds };
    const endless = { image, continuous: true, src: ['shared'], cmds: ['whoami > shared/endless'] };
    const p = usersProject({ 'swage.yaml': { tasks: { a, endless } }, 'shared/kept': '' });
    await succeed(p, 'a');
    await p.swage(['endless']);
    const [name, home, id] = ENGINE.isRootless ? ['root', '/root', 0] : ['swage', '/tmp', p.uid];
    expect(p.read('shared/said')).toBe(`${name} ${name} ${name} ${home} planted planted ${id}\n`);
    expect(p.read('shared/endless')).toBe(`${name}\n`);
    expect(['shared/said', 'out'].map((file) => fs.statSync(`${p.dir}/${file}`).uid)).toEqual([p.uid, p.uid]);
  });

  it('is not added to a mounted /etc/passwd', async () => {
    const a = { image, mounts: ['passwd.txt:/etc/passwd'], cmds: ['true'] };
    const p = usersProject({ 'swage.yaml': { tasks: { a } }, 'passwd.txt': 'root:x:0:0::/:/bin/sh\n' });
    await succeed(p, 'a');
    expect(p.read('passwd.txt')).toBe('root:x:0:0::/:/bin/sh\n');
  });

  it('is told how to get the right to the socket', async () => {
    const p = usersProject({ 'swage.yaml': { tasks: { a: { image } } } });
    const socket = path.join(p.dir, 'closed.sock');
    const server = net.createServer().listen(socket);
    onTestFinished(() => void server.close());
    await once(server, 'listening');
    fs.chmodSync(socket, 0);
    const { code, stdout } = await p.swage(['doctor'], { env: { DOCKER_HOST: `unix://${socket}` } });
    expect([code, stdout]).toEqual([1, expect.stringMatching(/EACCES.*usermod -aG docker/)]);
  });
});

describe("the proxies of Docker's config.json", () => {
  function proxiesOf(proxies: unknown) {
    const configFolder = tempFolder();
    fs.writeFileSync(`${configFolder}/config.json`, JSON.stringify({ proxies }));
    return configuredProxies({ url: 'tcp://engine:2376', configFolder });
  }

  it("come from the engine's own entry alone, if it has one", () => {
    const own = { FTPProxy: 'own', allProxy: '' };
    const proxies = { default: { httpProxy: 'usual' }, 'tcp://engine:2376': own };
    expect(proxiesOf(proxies)).toEqual({ FTP_PROXY: 'own', ftp_proxy: 'own' });
  });

  it('must be text', () => {
    expect(() => proxiesOf({ default: { noProxy: ['a'] } })).toThrow(/config.json: "noProxy" of "default"/);
  });
});

describeWith('docker', 'configured proxies on Docker', () => {
  it('reach tasks and services, under their own variables, but none with a network limit', async () => {
    const url = 'http://proxy.invalid:3128';
    const print = (name: string) => `echo "$HTTPS_PROXY|$https_proxy|$no_proxy" > said/${name}`;
    const task = (name: string, more: object) => ({
      [name]: { image, mounts: ['said'], cmds: [print(name)], ...more },
    });
    const healthcheck = { cmd: 'test -s /said/db' };
    const db = { image, shell: 'sh', mounts: ['said:/said'], cmd: `cd /; ${print('db')}; ${SLEEP}`, healthcheck };
    const tasks = {
      ...task('plain', {}),
      ...task('own', { envs: { HTTPS_PROXY: 'mine' }, needs: ['db'] }),
      ...task('limited', { network: 'none' }),
    };
    const p = project({ 'swage.yaml': { services: { db }, tasks } });
    const proxies = { default: { httpsProxy: url, noProxy: '.corp' } };
    p.write(`${p.env.DOCKER_CONFIG}/config.json`, JSON.stringify({ proxies }));
    await succeed(p, ...Object.keys(tasks));
    expect([...Object.keys(tasks), 'db'].map((name) => p.read(`said/${name}`).trim())).toEqual([
      `${url}|${url}|.corp`,
      `mine|${url}|.corp,db`,
      '||',
      `${url}|${url}|.corp,localhost,127.0.0.1`,
    ]);
  });
});

describeWith('docker', 'set-ups on Docker', () => {
  it('are named by the doctor', async () => {
    const p = project({ 'swage.yaml': { tasks: { a: { image } } } });
    const usual = ['Docker', ...(ENGINE.isPodman ? ['Podman'] : []), ...(ENGINE.isRootless ? ['rootless'] : [])];
    expect((await findingsOf(p)).map(({ name }) => name)).toEqual(usual);
    expect((await findingsOf(p, { env: { DOCKER_HOST: await remoteEngine() } })).at(-1)).toMatchObject({
      name: 'disk',
    });
    expect(await leftovers(p.dir)).toEqual([]);
  });

  it('under SELinux, lift its confinement only from containers with mounts', async () => {
    const DOCKER_HOST = await relayedEngine({ answer: (text) => text.replace('"name=seccomp', '"name=selinux') });
    const held = gate();
    const db = { image, cmd: SLEEP };
    const first = { image, secrets, cmds: ['! grep secrets /proc/mounts | grep token', 'test -s /run/secrets/token'] };
    const a = { image, deps: ['first'], needs: ['db'], mounts: [held.mount], cmds: [held.hold] };
    const p = project({ 'swage.yaml': { services: { db }, tasks: { first, a } } }, { env: { ...env, DOCKER_HOST } });
    const run = p.start(['a']);
    await held.reached();
    const format = '{{index .Config.Labels "swage.dev/name"}} {{.HostConfig.SecurityOpt}}';
    const shown = await docker('inspect', '--format', format, ...(await containersOf(p.dir)));
    expect(shown.sort()).toEqual(['a [label=disable]', 'db []']);
    held.release();
    expect((await run.done).code).toBe(0);
    expect(await findingsOf(p)).toContainEqual(expect.objectContaining({ name: 'SELinux', status: 'warning' }));
  });

  it('that would leave the host open refuse a network limit', async () => {
    const request = (text: string) =>
      text.replaceAll('inhibit_ipv4', 'unknown_name').replace('"dns_enabled":false', '"dns_enabled": true');
    const p = project(
      { 'swage.yaml': { tasks: { a: { image, network: 'none', cmds: ['true'] } } } },
      { env: { DOCKER_HOST: await relayedEngine({ request }) } },
    );
    expect((await p.json(['a'])).tasks).toMatchObject([
      { phase: 'scheduling-failed', error: expect.stringContaining('would leave the host open') },
    ]);
    expect(await leftovers(p.dir)).toEqual([]);
  });

  it('give a limited container no IPv6 address, at which it could reach the bridge', async () => {
    const cmds = ['ip address show eth0 > said', '! grep inet6 said'];
    await succeed(project({ 'swage.yaml': { tasks: { a: { image, network: 'none', cmds } } } }), 'a');
  });

  it('show a service that ends or is removed behind their back', async () => {
    const db = { image, shell: 'sh', cmd: 'trap "exit 7" TERM; touch /tmp/up; sleep 300 & wait' };
    const p = project({ 'swage.yaml': { services: { db: { ...db, healthcheck: { cmd: 'test -e /tmp/up' } } } } });
    await succeed(p, 'up');
    const seen = await watchServices(p);
    const [container] = (await seen.until('db', { state: 'ready' })).pods;
    await docker('stop', container);
    await seen.until('db', { state: 'exited', exitCode: 7 });
    await docker('rm', container);
    await seen.until('db', { state: 'missing' });
  });

  it('take a project whose path has a comma and a quote', async () => {
    const a = { image, mounts: ['in:/in:ro'], generates: ['out'], cmds: ['cat /in/file > out', '! touch /in/new'] };
    const b = { image, secrets, deps: ['a'], generates: ['copy'], cmds: ['cp out copy'] };
    const p = project({ 'swage.yaml': { tasks: { a, b } }, 'in/file': 'text' }, { folder: 'a,ro "b"', env });
    await succeed(p, 'b');
    expect(p.read('copy')).toBe('text');
  });
});

// Only the engines of test/testbed/engine have a folder that they do not see.
if (ENGINE.hidden) {
  describeWith('docker', 'files that the engine does not see, on Docker', () => {
    function hiddenProject(files: Files) {
      vi.stubEnv('TMPDIR', ENGINE.hidden);
      try {
        return project(files, { env });
      } finally {
        vi.unstubAllEnvs();
      }
    }

    it('are copied, secrets too, while what it sees is mounted', async () => {
      const held = gate();
      const cmds = ['echo $TOKEN $(cat /run/secrets/token) $(cat /conf/file) > out', held.hold];
      const a = { image, secrets, needs: ['db'], mounts: ['conf:/conf', held.mount], generates: ['out'], cmds };
      const healthcheck = { cmd: 'grep -q set /conf/file', timeout: '1m' };
      const db = { image, mounts: ['conf:/conf'], cmd: SLEEP, healthcheck };
      const endless = { image, continuous: true, src: ['conf'], cmds: ['cat conf/file'] };
      const p = hiddenProject({ 'swage.yaml': { services: { db }, tasks: { a, endless } }, 'conf/file': 'set' });
      const run = p.start(['a']);
      await held.reached();
      held.release();
      const { code, output } = await run.done;
      expect([code, p.read('out')], output).toEqual([0, 'planted planted set\n']);
      expect((await p.swage(['endless'])).stdout).toContain('set');
      expect((await findingsOf(p)).at(-1)).toMatchObject({ name: 'disk', message: expect.stringContaining(p.dir) });
      expect(await leftovers(p.dir)).toEqual([]);
    });

    it('are not mistaken for a folder of the same name that the engine has', async () => {
      const file = path.join(ENGINE.hidden, `${crypto.randomUUID()}.txt`);
      const mounts = [`${ENGINE.hidden}/${crypto.randomUUID()}`];
      fs.mkdirSync(mounts[0]);
      // This makes the engine create the folder on its own disk.
      await docker('run', '--rm', '--volume', `${mounts[0]}:/made`, image, 'true');
      fs.writeFileSync(`${mounts[0]}/file`, 'here');
      fs.writeFileSync(file, ' too');
      const a = { image, mounts: [`${mounts[0]}:/in`, `${file}:/one`], cmds: ['cat /in/file /one'] };
      expect(await succeed(project({ 'swage.yaml': { tasks: { a } } }), 'a')).toContain('here too');
    });
  });
}
