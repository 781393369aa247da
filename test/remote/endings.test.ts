import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, it } from 'vitest';
import { REDIS } from '../rigs/cluster';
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
    await emptied();
  });

  it('gives way to an older run when their workers fill the quota', async () => {
    const { ns, member } = await team();
    const p = await member({ 'swage.yaml': { tasks: { a: { image: 'busybox', cmds: ['true'] } } } });
    const limit = async (pods: number) => {
      await ns.apply({ apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'few' }, spec: { hard: { pods } } });
      await until(async () => (await ns.get('resourcequotas'))[0].status.hard?.pods === String(pods));
    };
    await limit(1);
    const older = await p.detach('a');
    await workerOf(ns, older);
    const younger = await p.detach('a');
    await limit(2);
    expect([(await p.ended(older)).phase, (await p.ended(younger)).phase]).toEqual(['succeeded', 'succeeded']);
  });
});
