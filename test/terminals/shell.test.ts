import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { expect, it, onTestFinished } from 'vitest';
import { addressOf } from '../../daemon/client/address';
import { connectIfRunning } from '../../daemon/client/connect';
import { readLog } from '../../daemon/client/follow';
import { REDIS } from '../rigs/cluster';
import { containersOf, docker } from '../rigs/docker';
import { project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const MOST_UNREAD_BYTES = 8 * 2 ** 20;

const kubectl = (...args: string[]) => execFileSync('kubectl', args, { encoding: 'utf8' });

/** A terminal over the protocol, as the extension opens it. */
async function terminalOf(p, name: string) {
  const { connection } = await connectIfRunning(addressOf(p.dir, p.env));
  onTestFinished(() => connection.close());
  const caller = { file: `${p.dir}/swage.yaml`, env: p.env, home: p.home };
  const { id, log } = await connection.call('stream.shell', { caller, name, terminal: { columns: 100, rows: 30 } });
  let screen = '';
  void (async () => {
    for await (const data of readLog(connection, log)) screen += data;
  })().catch(() => {});
  const type = (text: string) => connection.call('stream.write', { id, data: Buffer.from(text).toString('base64') });
  const shows = (text: string) =>
    until(
      () => screen.includes(text),
      () => `${text} in:\n${screen}`,
    );
  /** A resize travels apart from the input, so it may arrive after it. */
  const hasSize = (size: string) =>
    until(
      async () => (await type('stty size\n')) ?? screen.includes(size),
      () => `${size} in:\n${screen}`,
    );
  const ending = async (stream = id) => (await connection.call('stream.ending', { id: stream })).reason;
  return { connection, caller, id, type, shows, hasSize, ending };
}

async function tellOfTheirEnd(p, name: string, end: () => unknown, reason: RegExp) {
  const { connection, caller, hasSize, ending } = await terminalOf(p, name);
  const log = await connection.call('stream.log', { caller, name, follow: true });
  await hasSize('30 100');
  await end();
  for (const told of await Promise.all([ending(), ending(log.id)])) expect(told).toMatch(reason);
}

/** A command is held back while its reader is behind, and loses nothing, even if it ends in that state. */
async function waitsForItsReader(p, name: string) {
  const { connection } = await connectIfRunning(addressOf(p.dir, p.env));
  onTestFinished(() => connection.close());
  const caller = { file: `${p.dir}/swage.yaml`, env: p.env, home: p.home };
  const [container] = await containersOf(p.dir);
  const inside = async (script: string) => (await docker('exec', container, 'sh', '-c', script))[0];
  const WRITTEN = "awk '/^wchar/ { print $2 }' /proc/$(pidof dd)/io";
  // A pipe takes a block of this size whole or not at all, so the kernel's count is exact.
  const [block, blocks] = [4096, 10_000];

  async function heldBack() {
    const command = ['sh', '-c', `read _; exec dd if=/dev/zero bs=${block} count=${blocks} status=none`];
    const { id, log } = await connection.call('stream.shell', { caller, name, command });
    const size = async () => (await connection.call('log.read', { log, limit: 1 })).size;
    const first = connection.call('log.read', { log, wait: true });
    await connection.call('stream.write', { id, data: btoa('\n') });
    await first;
    await until(async () => (await size()) > MOST_UNREAD_BYTES);
    await until(async () => {
      const before = await inside(WRITTEN);
      return before === (await inside(WRITTEN));
    }, 'the command to be held back');
    expect(await size()).toBeLessThan(20_000_000);
    return { id, log, size };
  }

  const resumed = await heldBack();
  await connection.call('log.read', { log: resumed.log, offset: block * blocks - 1, wait: true });
  await connection.call('stream.wait', { id: resumed.id });
  expect(await resumed.size()).toBe(block * blocks);

  // The engine drops what is unread two seconds after a command's end, so this must not wait for the reader.
  const killed = await heldBack();
  const freeze = 'kill -STOP $(pidof dd); until grep -q stopped /proc/$(pidof dd)/status; do :; done';
  // The one signal that no shell remarks on.
  const written = Number(await inside(`${freeze}; ${WRITTEN}; kill -PIPE $(pidof dd); kill -CONT $(pidof dd)`));
  await connection.call('stream.wait', { id: killed.id });
  expect(await killed.size()).toBe(written);
}

it('a gap in output that is data is an error', async () => {
  const connection = { call: async () => ({ offset: 5, data: btoa('late'), size: 9, ended: false }) };
  await expect(readLog(connection, 'log', { isWhole: true }).next()).rejects.toThrow('incomplete');
});

for (const need of ['docker', 'cluster'] as const) {
  describeWith(need, `terminals on ${need}`, () => {
    function withFile(file: object, files = {}) {
      const namespace = `shell-${randomUUID().slice(0, 8)}`;
      if (need === 'cluster')
        onTestFinished(() => void kubectl('delete', 'namespace', namespace, '--wait=false', '--ignore-not-found'));
      const environments = need === 'cluster' ? { default: { kubernetes: { context: 'testbed', namespace } } } : {};
      return { ...project({ 'swage.yaml': { ...file, environments }, ...files }), namespace };
    }

    it('give a running task a TTY with resize, Ctrl-C and an exit code, end what they started on closing, and say why they end', async () => {
      const p = withFile({ tasks: { a: { image: 'busybox', cmds: ['echo started; sleep 300'] } } });
      await p.start(['a']).waitFor('| started');
      const { connection, id, type, shows, hasSize, ending } = await terminalOf(p, 'a');
      await hasSize('30 100');
      await connection.call('stream.resize', { id, columns: 61, rows: 17 });
      await hasSize('17 61');
      await type('sh -c "echo in-\\$((1+1)); exec sleep 200"\n');
      await shows('in-2');
      await type('\x03');
      await type('echo at-$PWD\n');
      await shows(`at-${p.dir}`);
      await type('exit 7\n');
      expect(await connection.call('stream.wait', { id })).toEqual({ exitCode: 7 });
      expect(await ending()).toBe('The shell exited with code 7.');

      const second = await terminalOf(p, 'a');
      await second.type('sh -c "echo in-\\$((2+2)); exec sleep 201"\n');
      await second.shows('in-4');
      second.connection.close();
      const processes = async () => (await p.swage(['shell', 'a', '--', 'ps'])).stdout;
      await until(async () => !(await processes()).includes('sleep 201'));
      expect(await processes()).toContain('sleep 300');

      const third = await terminalOf(p, 'a');
      await third.hasSize('30 100');
      await third.connection.call('run.cancel', { force: true });
      expect(await third.ending()).toContain('The container of task a has gone');
    });

    it("open a sandbox with the task's files, variables and services, and bring nothing back", async () => {
      const services = { db: REDIS };
      const a = {
        image: 'redis:7',
        needs: ['db'],
        src: ['in'],
        generates: ['out'],
        envs: { V: '$(x) $$' },
        cmds: ['touch out'],
      };
      const p = withFile({ services, tasks: { a } }, { in: 'file\n' });
      const { code, stdout } = await p.swage(['shell', 'a'], {
        input: 'cat in; echo "$V"; redis-cli -h db ping; touch out; exit 3\n',
      });
      expect([code, stdout, p.exists('out')]).toEqual([3, 'file\n$(x) $$\nPONG\n', false]);
      expect((await p.json(['ps'])).workloads).toEqual([]);
    });

    it('enter a failed task as it was left, for a limited time', async () => {
      const p = withFile({ tasks: { a: { image: 'busybox', cmds: ['echo clue > scratch; exit 1'] } } });
      expect((await p.swage(['a', '--keep-failed'])).stderr).toContain('swage shell a');
      expect(await p.swage(['shell', 'a', '--', 'cat', 'scratch'])).toMatchObject({ code: 0, stdout: 'clue\n' });
      p.write(`${p.home}/settings.yaml`, { keepFailed: '100ms' });
      await p.swage(['a', '--keep-failed']);
      await until(async () => (await p.json(['ps'])).workloads.length === 0);
    });

    it('enter a service that is up, pass input through to its end, and read its log', async () => {
      const p = withFile({
        services: { web: { image: 'busybox', shell: 'sh', cmd: 'echo hello; trap exit TERM; sleep 300 & wait' } },
      });
      expect((await p.swage(['shell', 'web'])).stderr).toContain('swage up web');
      await p.swage(['up']);
      expect((await p.swage(['shell', 'web', '--', 'wc', '-c'], { input: 'x'.repeat(300_000) })).stdout.trim()).toBe(
        '300000',
      );
      expect((await p.swage(['logs', 'web'])).stdout).toBe('hello\n');
      if (need !== 'cluster') {
        await waitsForItsReader(p, 'web');
        const [container] = await containersOf(p.dir);
        return tellOfTheirEnd(p, 'web', () => docker('kill', container), /^web .*(exited|stopped)/);
      }

      kubectl(
        'run',
        'guest',
        '-n',
        p.namespace,
        '--image=busybox',
        '--command',
        '--',
        'sh',
        '-c',
        'trap exit TERM; sleep 300 & wait',
      );
      kubectl('wait', '-n', p.namespace, '--for=condition=Ready', 'pod/guest');
      expect((await p.swage(['shell', 'guest', '--', 'hostname'])).stdout).toBe('guest\n');
      expect((await p.swage(['ps'])).stdout).toMatch(/^testbed +guest +other +Running +0 +10\./m);
      const remove = () => kubectl('delete', '-n', p.namespace, 'pod/guest', '--wait=false');
      await tellOfTheirEnd(p, 'guest', remove, /^guest was stopped or deleted/);
    });
  });
}
