import { PassThrough } from 'node:stream';
import { expect, it, onTestFinished, vi } from 'vitest';
import { watchWorkloads } from '../../daemon/runtimes/docker/workloads';

it('asks for a look when the engine falls silent, and again when it is back', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const watching = new AbortController();
  onTestFinished(() => {
    watching.abort();
    vi.useRealTimers();
  });
  let awake: Promise<unknown> = Promise.resolve();
  const docker = { getEvents: () => awake.then(() => new PassThrough()), ping: () => awake.then(() => 'OK') };
  const onChange = vi.fn();
  const looksAfter = async (ms: number) => {
    onChange.mockClear();
    await vi.advanceTimersByTimeAsync(ms);
    return onChange.mock.calls.length;
  };
  watchWorkloads({ docker, filter: () => ({}) }, onChange, watching.signal);
  expect([await looksAfter(0), await looksAfter(60_000)]).toEqual([1, 0]);

  let wake: (value?: unknown) => void;
  awake = new Promise((resolve) => (wake = resolve));
  expect([await looksAfter(15_000), await looksAfter(60_000)]).toEqual([1, 0]);
  wake();
  expect(await looksAfter(0)).toBe(1);
});
