import { expect, it, onTestFinished, vi } from 'vitest';
import { Access } from '../../daemon/runtimes/kubernetes/client/access';
import { Api } from '../../daemon/runtimes/kubernetes/client/api';
import { Watches } from '../../daemon/runtimes/kubernetes/client/watches';
import { namespace } from '../rigs/cluster';
import { describeWith } from '../rigs/suites';
import { until } from '../rigs/wait';

function watchesOf(api) {
  const watching = new AbortController();
  onTestFinished(() => watching.abort());
  const onChange = vi.fn();
  return { watches: new Watches(api, onChange, watching.signal), onChange };
}

function withMovedClock(call) {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => void vi.useRealTimers());
  const { watches, onChange } = watchesOf({ call, retry: () => new Promise(() => {}) });
  return async (interests, ms = 0) => {
    onChange.mockClear();
    watches.keep(interests);
    await vi.advanceTimersByTimeAsync(ms);
    return onChange.mock.calls.length;
  };
}

describeWith(['cluster'], 'a watch on the cluster', () => {
  it('follows a collection that is empty at first', async () => {
    const ns = namespace();
    const { watches, onChange } = watchesOf(new Api(new Access([ns.kubeconfig], 'testbed', {})));
    watches.keep([{ path: `/api/v1/namespaces/${ns.name}/configmaps`, labels: 'watched' }]);
    await until(() => onChange.mock.calls.length === 1);
    await ns.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'first', labels: { watched: 'yes' } } });
    await until(() => onChange.mock.calls.length > 1);
    expect(onChange).toHaveBeenCalledTimes(2);
  });
});

it('a watch that cannot start asks for the next look only after a pause', async () => {
  const changesAfter = withMovedClock(() => Promise.reject(new Error('refused')));
  const pods = [{ path: '/pods' }];
  expect([await changesAfter(pods, 1000), await changesAfter(pods, 60_000)]).toEqual([0, 1]);
});

it('a name that is new to a watch asks for one more look, since it may have gone after the last', async () => {
  const changesAfter = withMovedClock(async () => ({ items: [], metadata: {} }));
  const [a, b] = ['a', 'b'].map((name) => ({ path: '/pods', name }));
  expect([await changesAfter([a]), await changesAfter([a, b]), await changesAfter([b, a])]).toEqual([1, 1, 0]);
});
