import { expect, it } from 'vitest';
import { namespace, podGate, succeed } from '../rigs/cluster';
import { until } from '../rigs/project';
import { config, documents, job, releaseProject } from '../rigs/release-project';
import { describeWith } from '../rigs/suites';

const LOCK = 'swage-release-shop.lock';
const checkout = (ns, ...objects: object[]) =>
  releaseProject({ 'k8s/a.yaml': documents(...objects) }, { release: 'shop' }, { ns });
const isWaiting = async (p) =>
  /waiting for .* on .*, who is changing this release/.test(JSON.stringify(await p.json(['runs'])));

describeWith('cluster', 'the lock on a named release', () => {
  it('has a second update wait for the first, and then prune what that has made', async () => {
    const ns = namespace({ level: 'baseline' });
    const held = podGate(ns);
    const [first, second] = [checkout(ns, config('one'), job('slow', held.hold)), checkout(ns, config('two'))];
    const running = first.start(['up']);
    await held.reached();
    const waiting = second.start(['up']);
    await until(() => isWaiting(second));
    expect(await first.names()).toEqual(['one']);
    await held.release();
    expect(await Promise.all([running.done, waiting.done])).toMatchObject([{ code: 0 }, { code: 0 }]);
    expect(await first.names('configmaps,jobs')).toEqual(['two']);
    expect(await ns.kubectl('get', 'configmap', LOCK, '--ignore-not-found')).toBe('');
  });

  it('is taken from a holder that has fallen silent, which writes nothing more if it wakes', async () => {
    const ns = namespace({ level: 'baseline' });
    const held = podGate(ns);
    const [first, second] = [
      checkout(ns, config('one'), job('slow', held.hold)),
      checkout(ns, config('two'), job('slow', held.hold)),
    ];
    const sleeper = first.start(['up', '--no-daemon']);
    await held.reached();
    sleeper.child.kill('SIGSTOP');
    try {
      await held.release();
      // Shorter than the holder's own, but beyond the time for which it trusts a renewal.
      await ns.kubectl('patch', 'configmap', LOCK, '-p', '{"data":{"seconds":"8"}}');
      await succeed(second, 'up');
    } finally {
      sleeper.child.kill('SIGCONT');
    }
    expect(await sleeper.done).toMatchObject({ code: 1, stderr: expect.stringContaining('lost its lock') });
    expect([await second.names(), await second.changes()]).toEqual([['two'], []]);
  });
});
