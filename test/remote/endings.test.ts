import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, it } from 'vitest';
import { podGate, REDIS } from '../rigs/cluster';
import { phasesOf, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';
import { team, workerOf } from './rig';

/** The testbed's node is this machine. A container's first process ignores a kill from inside. */
function killWorker(id: string): void {
  const isIt = (pid: string) => {
    try {
      return fs.readFileSync(`/proc/${pid}/environ`, 'latin1').includes(`SWAGE_JOB=swage-run-${id}\0`);
    } catch {
      return false;
    }
  };
  execFileSync('kill', ['-9', ...fs.readdirSync('/proc').filter(isIt)]);
}

describeWith('cluster', 'a remote run that is cut short', () => {
  it('ends as unknown when its worker is killed, as aborted when canceled, and leaves nothing', async () => {
    const { ns, member, emptied } = await team();
    const p = await member({
      'swage.yaml': {
        services: { db: REDIS },
        tasks: {
          long: { image: 'busybox', needs: ['db'], cmds: ['echo began; sleep 600'] },
          after: { image: 'busybox', deps: ['long'], cmds: ['true'] },
          other: { image: 'busybox', cmds: ['echo began; sleep 600'] },
        },
      },
    });
    const [lost, canceled] = ['after', 'other'].map((task) => p.start([task, '--remote', '--env', 'team', '--json']));
    const [id] = /r0\w+/.exec(await lost.waitFor('| began'));
    await workerOf(ns, id);
    killWorker(id);
    await canceled.waitFor('| began');
    canceled.child.kill('SIGINT');

    const [ofLost, ofCanceled] = [await lost.done, await canceled.done];
    expect([ofLost.code, ofCanceled.code]).toEqual([1, 130]);
    expect(JSON.parse(ofCanceled.stdout)).toMatchObject({
      phase: 'aborted',
      tasks: [{ error: expect.stringMatching(/^canceled by .*:user$/) }],
    });
    await emptied();
    for (const run of [JSON.parse(ofLost.stdout), await p.show(id)])
      expect([run.phase, phasesOf(run)]).toEqual(['unknown', { long: 'unknown', after: 'canceled' }]);
    await p.swage(['daemon', 'stop']);
    expect((await p.ask('logs', `${id}/long`)).stdout).toBe('began\n');
  });

  it('ends as timed-out, and its record goes after the retention', async () => {
    const { ns, member, emptied } = await team();
    const files = { 'swage.yaml': { tasks: { long: { image: 'busybox', cmds: ['sleep 600'] } } } };
    const hasty = await member(files, { environment: { worker: { timeout: '3s' } } });
    const run = await hasty.run('long');
    expect(run).toMatchObject({
      phase: 'timed-out',
      tasks: [{ phase: 'timed-out', error: expect.stringContaining('time was up') }],
    });
    await emptied();

    // As a week later.
    const name = `swage-run-${run.id}`;
    const record = (await ns.get('configmaps')).find(({ metadata }) => metadata.name === name);
    const stored = JSON.parse(gunzipSync(Buffer.from(record.binaryData['run.json.gz'], 'base64')).toString());
    expect(stored.expiresAt - run.startedAt).toBeGreaterThan(7 * 24 * 3600_000);
    const binaryData = {
      'run.json.gz': gzipSync(JSON.stringify({ ...stored, expiresAt: Date.now() })).toString('base64'),
    };
    await ns.kubectl('patch', 'configmap', name, '-p', JSON.stringify({ binaryData }));
    const patient = await member(files);
    expect((await patient.ask('runs', '--remote')).stderr).toBe('No runs yet.\n');
    expect(await patient.run('long', '--timeout', '1s')).toMatchObject({ phase: 'timed-out' });
    expect((await ns.get('configmaps')).map(({ metadata }) => metadata.name)).not.toContain(name);
  });

  it('says why its worker cannot start', async () => {
    const { member, emptied } = await team({ hasAccount: false });
    const p = await member({ 'swage.yaml': { tasks: { a: { image: 'busybox', cmds: ['true'] } } } });
    expect(await p.run('a')).toMatchObject({
      phase: 'scheduling-failed',
      tasks: [{ error: expect.stringContaining('examples/cluster/remote.yaml') }],
    });
    // Without a daemon, nobody would be left to see it.
    expect(await p.ask('a', '--remote', '--detach', '--no-daemon')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('remote.yaml'),
    });
    await emptied();
  });

  it('gives way to an older run when they fill the quota, and later goes on where it was', async () => {
    const { ns, member } = await team();
    const held = podGate(ns);
    const large = { image: 'busybox', resources: { requests: { memory: '600Mi' } } };
    const tasks = {
      build: { image: 'busybox', src: ['in'], generates: ['out'], cmds: [held.hold, 'echo built | tee out'] },
      test: { ...large, deps: ['build'], cmds: ['cat out'] },
      older: { ...large, cmds: ['true'] },
    };

    const worker = { resources: { requests: { memory: '300Mi' } } };
    const p = await member(
      { 'swage.yaml': { tasks }, in: '' },
      { environment: { worker, resources: { requests: { memory: '10Mi' } } } },
    );
    const limit = async (memory: string) => {
      await ns.apply({
        apiVersion: 'v1',
        kind: 'ResourceQuota',
        metadata: { name: 'few' },
        spec: { hard: { 'requests.memory': memory } },
      });
      await until(async () => (await ns.get('resourcequotas'))[0].status.hard?.['requests.memory'] === memory);
    };
    // Room for two workers and a small task, and later for one worker and a large one.
    await limit('700Mi');
    const [older, younger] = [await p.detach('older'), await p.detach('test')];
    await held.reached();
    await workerOf(ns, older);
    await limit('1000Mi');
    await held.release();
    expect((await p.ended(older)).phase).toBe('succeeded');
    expect(phasesOf(await p.ended(younger))).toEqual({ build: 'succeeded', test: 'succeeded' });
    expect((await p.ask('logs', younger)).stdout).toBe('build | built\ntest  | built\n');
  });
});
