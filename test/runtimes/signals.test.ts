import { getEventListeners } from 'node:events';
import v8 from 'node:v8';
import vm from 'node:vm';
import { expect, it } from 'vitest';
import { sleep, withSignals } from '../../daemon/system/async';

it('a time limit fires after a garbage collection, and leaves nothing on a long-lived signal', async () => {
  v8.setFlagsFromString('--expose-gc');
  const { signal } = new AbortController();
  const limited = withSignals([signal, 50], (each) => sleep(60_000, each));
  setImmediate(vm.runInNewContext('gc'));
  await expect(limited).rejects.toThrow('no answer');
  expect(getEventListeners(signal, 'abort')).toEqual([]);
});
