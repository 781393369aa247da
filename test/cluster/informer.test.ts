import { expect, it, onTestFinished } from 'vitest';
import type { Api } from '../../daemon/runtimes/kubernetes/client/api';
import { Informer } from '../../daemon/runtimes/kubernetes/client/informer';

it('an informer whose first list failed lists again for the next to listen', async () => {
  const listed = { items: [{ metadata: { uid: 'a' } }], metadata: { resourceVersion: '1' } };
  let calls = 0;
  const call = async () => (calls++ ? listed : Promise.reject(new Error('away')));
  const informer = new Informer({ call, retry: () => new Promise(() => {}) } as unknown as Api, '', undefined);
  const watching = new AbortController();
  onTestFinished(() => watching.abort());
  await expect(informer.listen(() => {}, watching.signal)).rejects.toThrow('away');
  await informer.listen(() => {}, watching.signal);
  expect(informer.all).toEqual(listed.items);
});
