import { randomUUID } from 'node:crypto';
import { expect, it, onTestFinished } from 'vitest';
import { docker } from '../rigs/docker';
import { describeWith } from '../rigs/suites';
import { COPY, cached } from './rig';

describeWith('docker', 'the cache on Docker', () => {
  it('reruns once an execution has seen another image under the same name', async () => {
    const image = `swage-test-${randomUUID()}`;
    const p = cached({ a: { ...COPY, image }, other: { image, cmds: ['true'] } });
    for (const name of ['busybox', 'redis:7']) await docker('pull', name);
    await docker('tag', 'busybox', image);
    onTestFinished(async () => void (await docker('rmi', '--force', image)));
    await p.run(['a']);
    await docker('tag', 'redis:7', image);
    expect(await p.ran(['a'])).toEqual([]);
    await p.run(['other']);
    expect(await p.last(['a'])).toMatchObject({ phase: 'succeeded', reason: `the image ${image} changed` });
  });
});
