import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { addressOf } from '../../daemon/client/address';
import { connectIfRunning } from '../../daemon/client/connect';
import { team } from '../remote/rig';
import { clusterProject, linesOf, ping, podGate, REDIS, succeed } from '../rigs/cluster';
import { leftovers } from '../rigs/docker';
import { freePort, gate, project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const TESTBED = path.join(import.meta.dirname, '../testbed/testbed');

/** Stops a part of the testbed. The result starts it again. */
async function stop(part: 'docker' | 'apiserver'): Promise<() => Promise<void>> {
  const child = spawn(TESTBED, ['restart', part, 'sh', '-c', 'echo down; cat'], { stdio: ['pipe', 'pipe', 'inherit'] });
  const exited = once(child, 'exit');
  async function start() {
    child.stdin.end();
    expect((await exited)[0]).toBe(0);
  }
  onTestFinished(start);
  await Promise.race([once(child.stdout, 'data'), exited]);
  return start;
}

/** Watches workloads as an editor does. The result runs an action and waits for the change that it makes. */
async function watchWorkloads(p: ReturnType<typeof project>) {
  const { connection } = await connectIfRunning(addressOf(p.dir, p.env));
  onTestFinished(() => connection.close());
  let changes = 0;
  connection.on('workloads.changed', () => void changes++);
  await connection.call('workloads.watch', { caller: { file: `${p.dir}/swage.yaml`, env: p.env, home: p.home } });
  return async (action: () => Promise<unknown>) => {
    const before = changes;
    await action();
    await until(() => changes > before, 'workloads.changed');
  };
}

describeWith('docker', 'a restart of Docker', () => {
  it('ends a run with its cause, and leaves nothing of it and nothing to reset', async () => {
    const [held, port] = [gate(), await freePort()];
    const secrets = [{ from: 'env:PATH', env: 'S' }];
    const p = project({
      'swage.yaml': {
        services: { db: { ...REDIS, ports: [`${port}:6379`] }, cache: REDIS },
        tasks: {
          plain: { image: 'busybox', mounts: [held.mount], cmds: ['echo plain-in', held.hold] },
          limited: {
            image: 'busybox',
            needs: ['cache'],
            network: { allow: ['example.test'] },
            secrets,
            mounts: [held.mount],
            cmds: ['echo limited-in', held.hold],
          },
        },
      },
    });
    await succeed(p, 'up', 'db');
    const { pid } = await p.json(['daemon', 'status']);
    const isNoticed = await watchWorkloads(p);
    const standing = await leftovers(p.dir);
    const runs = ['plain', 'limited'].map((name) => p.start([name]));
    for (const run of runs) await run.waitFor(/\| \w+-in/);

    const start = await stop('docker');
    const [plain, limited] = await Promise.all(runs.map(({ done }) => done));
    expect([plain.code, limited.code]).toEqual([1, 1]);
    expect(plain.stderr).toMatch(/plain +unknown.*\nplain: .*(Docker|container was stopped)/);
    expect(limited.stderr).toMatch(/^limited: .*(Docker|container was stopped|service cache)/m);
    expect((await p.swage(['plain'])).stderr).toContain('cannot reach Docker');
    await start();

    await until(async () => (await leftovers(p.dir)).join() === standing.join());
    held.release();
    await succeed(p, 'plain', 'limited');
    await succeed(p, 'up', 'db');
    expect([await ping(port), (await p.json(['daemon', 'status'])).pid]).toEqual(['+PONG', pid]);
    await isNoticed(() => succeed(p, 'down'));
    expect(await leftovers(p.dir)).toEqual([]);
  });
});

describeWith('cluster', 'a restart of the API server', () => {
  it('is outlasted by a running task, a warm pod, a service and its forward, and by a remote run', async () => {
    const { ns, member, emptied } = await team();
    const remoteGate = podGate(ns);
    const starter = await member({
      'swage.yaml': {
        tasks: {
          a: { image: 'busybox', generates: ['out'], cmds: ['echo before', remoteGate.hold, 'echo after | tee out'] },
        },
      },
    });
    const remote = starter.start(['a', '--remote', '--env', 'team']);

    const p = clusterProject({});
    const [held, port] = [podGate(p.ns), await freePort()];
    p.define({
      services: { db: { ...REDIS, ports: [`${port}:6379`] } },
      tasks: {
        warm: { image: 'busybox', cmds: ['hostname'] },
        a: { image: 'redis:7', needs: ['db'], cmds: ['echo before', held.hold, 'redis-cli -h db incr n'] },
      },
    });
    const [pod] = await Promise.all([succeed(p, 'warm'), succeed(p, 'up')]);
    const { pid } = await p.json(['daemon', 'status']);
    const isNoticed = await watchWorkloads(p);
    const run = p.start(['a']);
    await run.waitFor('| before');
    await remote.waitFor('| before');

    const start = await stop('apiserver');
    const meanwhile = p.start(['warm']);
    await start();
    await Promise.all([held.release(), remoteGate.release()]);
    const { code, stdout, output } = await run.done;
    expect([code, linesOf(stdout)], output).toEqual([0, ['before', '1']]);
    expect(linesOf((await meanwhile.done).stdout), meanwhile.output()).toEqual(pod);
    expect([await ping(port), (await p.json(['daemon', 'status'])).pid]).toEqual(['+PONG', pid]);
    await isNoticed(() => p.ns.kubectl('label', 'pods', '--all', 'seen=yes'));
    await succeed(p, 'down');
    expect(await p.ns.objects()).toEqual([]);
    expect(await remote.done).toMatchObject({ code: 0, stdout: 'a | before\na | after\n' });
    expect(starter.read('out')).toBe('after\n');
    await emptied();
  });
});
