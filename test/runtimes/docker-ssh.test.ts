import { execFileSync, spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { sshArguments } from '../../daemon/runtimes/docker/client/ssh';
import { leftovers } from '../rigs/docker';
import { writeFiles } from '../rigs/files';
import { findProgram } from '../rigs/programs';
import { phasesOf, project, tempFolder, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

it.each([
  ['ssh://builder', ['--', 'builder', 'docker system dial-stdio']],
  ['ssh://me%40corp@[::1]:2222/', ['-l', 'me@corp', '-p', '2222', '--', '::1', 'docker system dial-stdio']],
  ['ssh://b/run/my%20$x.sock', ['--', 'b', "docker --host 'unix:///run/my $x.sock' system dial-stdio"]],
  ['ssh://-oProxyCommand=x', undefined],
  ['ssh://-v@builder', undefined],
  ['ssh://$(x)', undefined],
  ['ssh://a%3Bb@builder', undefined],
  ['ssh://%ff@builder', undefined],
])('%s is given to ssh as %j', (url, expected) => {
  expect(sshArguments(new URL(url))?.slice(3)).toEqual(expected);
});

/** A real sshd with keys of its own, which the user's ssh config calls `builder`. `login` runs before each command. */
async function server({ login = ':' } = {}) {
  const folder = tempFolder();
  const at = (name: string) => path.join(folder, name);
  for (const name of ['host', 'other', 'user'])
    execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', at(name)]);
  if (!process.getuid()) fs.mkdirSync('/run/sshd', { recursive: true });
  const open = new Set<net.Socket>();
  // As under inetd, so that the port is ours from the start.
  const listener = net.createServer((socket) => {
    const sshd = spawn('/usr/sbin/sshd', ['-i', '-f', at('sshd_config')], { stdio: ['pipe', 'pipe', 'ignore'] });
    open.add(socket);
    socket.on('error', () => {}).pipe(sshd.stdin.on('error', () => {}));
    sshd.stdout.pipe(socket.setNoDelay());
    socket.on('close', () => open.delete(socket) && sshd.stdin.end());
    sshd.on('close', () => socket.resume());
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void listener.close());
  const { port } = listener.address();
  writeFiles(folder, {
    sshd_config: `HostKey ${at('host')}\nAuthorizedKeysFile ${at('user.pub')}\nStrictModes no\nUsePAM yes
      KexAlgorithms curve25519-sha256\nPermitUserRC no
      SetEnv DOCKER_HOST=${process.env.DOCKER_HOST} HOME=${folder}
      ForceCommand ${login}; eval "$SSH_ORIGINAL_COMMAND"\n`,
    config: `Host builder\nHostName 127.0.0.1\nPort ${port}\nUser ${os.userInfo().username}
      IdentityFile ${at('user')}\nIdentityAgent none\nUserKnownHostsFile ${at('known_hosts')}\n`,
    // ssh takes its home from the system's list of users, and not from HOME.
    'bin/ssh': `#!/bin/sh\nexec ${findProgram('ssh')} -F "$CALLERS_CONFIG" "$@"\n`,
  });
  fs.chmodSync(at('bin/ssh'), 0o755);
  const trust = (key: string) =>
    fs.writeFileSync(at('known_hosts'), `[127.0.0.1]:${port} ${fs.readFileSync(at(`${key}.pub`))}`);
  const env = { PATH: `${at('bin')}:${process.env.PATH}`, CALLERS_CONFIG: at('config'), DOCKER_HOST: 'ssh://builder' };
  return { env, trust, open };
}

describeWith(['docker', 'sshd'], 'an ssh:// engine', () => {
  const simple = { 'swage.yaml': { tasks: { a: { image: 'busybox', cmds: ['true'] } } } };

  it("builds and runs through the caller's ssh and its config, and leaves no connection", async () => {
    const { env, trust, open } = await server();
    trust('host');
    const [tags, data] = [`ssh-${randomBytes(8).toString('hex')}`, randomBytes(2 ** 20).toString('hex')];
    const p = project({
      'swage.yaml': {
        tasks: {
          image: { build: { context: 'app', tags } },
          a: { image: tags, deps: ['image'], src: ['in'], generates: ['out'], cmds: ['cat /text in > out'] },
          piped: { image: 'busybox', interactive: true, cmds: ['wc -c'] },
        },
      },
      'app/Dockerfile': 'FROM busybox\nCOPY text /\n',
      'app/text': 'built',
      in: data,
    });
    // The daemon starts without the variables that lead to the server.
    await p.swage(['ls']);
    expect(phasesOf(await p.json(['a'], { env }))).toEqual({ image: 'succeeded', a: 'succeeded' });
    expect(p.read('out') === `built${data}`).toBe(true);
    expect((await p.swage(['piped'], { env, input: '12345' })).stdout).toMatch(/\b5$/m);
    await p.swage(['daemon', 'stop']);
    await until(() => !open.size, 'the connections to end');
    expect(await leftovers(p.dir)).toEqual([]);
  });

  it('is refused with an unknown or a changed host key, in the words of ssh', async () => {
    const { env, trust } = await server();
    const p = project(simple, { env });
    const run = async () => (await p.json(['a'])).tasks[0];
    const refused = (error: RegExp) => ({ phase: 'scheduling-failed', error: expect.stringMatching(error) });
    expect(await run()).toMatchObject(refused(/ssh:\/\/builder: Host key verification failed. Connect once/));
    trust('other');
    expect(await run()).toMatchObject(refused(/REMOTE HOST IDENTIFICATION HAS CHANGED.*verification failed.$/s));
  });

  it.each([
    ['PATH=/nowhere', /docker: (command )?not found/],
    ['echo Welcome', /its login printed "Welcome"/],
  ])('says what is wrong with a login that does %s', async (login, error) => {
    const { env, trust } = await server({ login });
    trust('host');
    expect((await project(simple, { env }).json(['a'])).tasks[0].error).toMatch(error);
  });

  it('says that ssh is missing', async () => {
    const { tasks } = await project(simple, { env: { PATH: tempFolder(), DOCKER_HOST: 'ssh://builder' } }).json(['a']);
    expect(tasks[0].error).toContain('ssh was not found');
  });
});
