import { expect, it, onTestFinished, vi } from 'vitest';
import type { Access } from '../../daemon/runtimes/kubernetes/client/access';
import { Api, ApiError, ConnectionLost } from '../../daemon/runtimes/kubernetes/client/api';

async function answeredApi(): Promise<Api> {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const api = new Api({} as Access);
  await api.check({ statusCode: 200 } as Parameters<Api['check']>[0]);
  return api;
}

it('all that waited through a long outage ends as unknown, not only the first to give up', async () => {
  const api = await answeredApi();
  const ends = [1, 2].map(() =>
    api.retry(() => Promise.reject(new ConnectionLost('away'))).catch(({ phase }) => phase),
  );
  await vi.runAllTimersAsync();
  expect(await Promise.all(ends)).toEqual(['unknown', 'unknown']);
});

it('a 403 is retried just after a lost connection, and not otherwise', async () => {
  const api = await answeredApi();
  const after = (...errors: Error[]) => api.retry(async () => (errors.length ? Promise.reject(errors.shift()) : 'ok'));
  await expect(after(new ApiError(403, ''))).rejects.toThrow('403');
  const result = after(new ConnectionLost('away'), new ApiError(403, ''));
  await vi.runAllTimersAsync();
  expect(await result).toBe('ok');
});
