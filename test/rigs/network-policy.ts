import { execFileSync } from 'node:child_process';
import { expect, onTestFinished } from 'vitest';
import type { Namespace } from './cluster';
import { until } from './wait';

/** Does for one pod what a network plug-in would do with its policy. */
function enforce(policy, pods): void {
  const selected = ({ matchLabels }) =>
    pods
      .filter(({ metadata }) => Object.entries(matchLabels).every(([key, value]) => metadata.labels[key] === value))
      .map(({ status }) => status.podIP);
  const [source, ...more] = selected(policy.spec.podSelector);
  expect([source, ...more]).toEqual([expect.stringMatching(/^[\d.]+$/)]);
  const accepted = policy.spec.egress.flatMap(({ to, ports }) =>
    selected(to[0].podSelector).map((address) => `-d ${address}${ports ? ` -p tcp --dport ${ports[0].port}` : ''}`),
  );
  // Each goes in at the top, so the drops come first.
  const rules = [
    ['INPUT', '-j DROP'],
    ['FORWARD', '-j DROP'],
    ...accepted.map((match) => ['FORWARD', `${match} -j ACCEPT`]),
  ];
  for (const [chain, rule] of rules) {
    const iptables = (action: string) =>
      void execFileSync('iptables', ['--wait', action, chain, '-s', source, ...rule.split(' ')]);
    iptables('-I');
    onTestFinished(() => iptables('-D'));
  }
}

const wait = {
  name: 'wait',
  image: 'busybox',
  command: ['sh', '-c', 'until [ -e /tmp/go ]; do sleep 0.05; done'],
  securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
};

/** A `podSpec` that holds a pod until its policy is enforced. */
export const WAITING_POD = { initContainers: [wait] };

export async function enforceOnWaitingPod(ns: Namespace, what: string | (() => string)): Promise<void> {
  const isWaiting = ({ status }) =>
    status.podIP && status.initContainerStatuses?.some(({ name, state }) => name === 'wait' && state.running);
  const pod = await until(async () => (await ns.get('pods')).find(isWaiting), what, 90_000);
  enforce((await ns.get('networkpolicies'))[0], await ns.get('pods'));
  // The container may end before `touch` has.
  await ns.kubectl('exec', pod.metadata.name, '-c', 'wait', '--', 'touch', '/tmp/go').catch(() => {});
}
