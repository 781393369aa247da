// Changes that `kubectl apply` makes in place, made by it and by Swage.

import { expect, it } from 'vitest';
import { kubectl, namespace, succeed } from '../rigs/cluster';
import { config, documents, object, releaseProject } from '../rigs/release-project';
import { describeWith } from '../rigs/suites';

const selector = { matchLabels: { app: 'a' } };
const workload = (spec = {}, pod = {}, container = {}, kind = 'Deployment') => {
  const template = {
    metadata: { labels: { app: 'a' } },
    spec: { containers: [{ name: 'c', image: 'busybox', ...container }], ...pod },
  };
  return object(kind, '', { spec: { replicas: 0, selector, template, ...spec } }, 'apps/v1');
};
const container = (fields: object) => workload({}, {}, fields);
const volume = (source: object) => workload({}, { volumes: [{ name: 'v', ...source }] });
const service = (spec: object) => object('Service', '', { spec: { ports: [{ port: 80 }], ...spec } });
const budget = (spec: object) => object('PodDisruptionBudget', '', { spec: { selector, ...spec } }, 'policy/v1');
const variable = (rest: object) => container({ env: [{ name: 'A', ...rest }] });
const HTTP = { httpGet: { port: 80 } };

/** Before and after. In these, the new field rules out an old one. */
const SWITCHES = {
  recreate: [workload(), workload({ strategy: { type: 'Recreate' } })],
  'recreate-null': [workload(), workload({ strategy: { type: 'Recreate', rollingUpdate: null } })],
  'recreate-surge': [
    workload({ strategy: { rollingUpdate: { maxSurge: 1 } } }),
    workload({ strategy: { type: 'Recreate' } }),
  ],
  rolling: [workload({ strategy: { type: 'Recreate' } }), workload({ strategy: { type: 'RollingUpdate' } })],
  probe: [container({ livenessProbe: HTTP }), container({ livenessProbe: { tcpSocket: { port: 80 } } })],
  'pre-stop': [
    container({ lifecycle: { preStop: HTTP } }),
    container({ lifecycle: { preStop: { exec: { command: ['x'] } } } }),
  ],
  volume: [volume({ secret: { secretName: 's' } }), volume({ configMap: { name: 'c' } })],
  'default-volume': [volume({}), volume({ configMap: { name: 'c' } })],
  reference: [variable({ value: 'a' }), variable({ valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } })],
  source: [
    variable({ valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }),
    variable({ valueFrom: { secretKeyRef: { name: 's', key: 'k' } } }),
  ],
  budget: [budget({ minAvailable: 1 }), budget({ maxUnavailable: 1 })],
  'node-port': [service({ type: 'NodePort' }), service({ type: 'ClusterIP' })],
  balancer: [service({ type: 'LoadBalancer' }), service({ type: 'ClusterIP' })],
  external: [service({}), service({ type: 'ExternalName', externalName: 'a.test' })],
  affinity: [service({ sessionAffinity: 'ClientIP' }), service({ sessionAffinity: 'None' })],
};
const REMOVALS = {
  'no-probe': [container({ livenessProbe: HTTP }), workload()],
  'null-probe': [container({ livenessProbe: HTTP }), container({ livenessProbe: null })],
  'no-variable': [container({ env: [{ name: 'A' }, { name: 'B', value: 'b' }] }), variable({})],
  'no-ports': [container({ ports: [{ containerPort: 80 }] }), workload()],
  'no-type': [service({ type: 'NodePort', externalTrafficPolicy: 'Local' }), service({})],
  'no-key': [config('', { a: '1', b: '2' }), config('', { a: '1' })],
  port: [service({ ports: [{ name: 'web', port: 80 }] }), service({ ports: [{ name: 'web', port: 81 }] })],
};
const KINDS = 'deployments,services,poddisruptionbudgets,configmaps';
const ALLOCATED = /^(clusterIPs?|nodePort)$/;

describeWith('cluster', 'a change in place', () => {
  it('ends as with kubectl apply, whoever has made the object', async () => {
    const all = { ...SWITCHES, ...REMOVALS };
    const text = (version: 0 | 1, groups: Record<string, object>) =>
      documents(
        ...Object.entries(groups).flatMap(([prefix, cases]) =>
          Object.entries(cases).map(([name, pair]) => ({ ...pair[version], metadata: { name: `${prefix}-${name}` } })),
        ),
      );
    const apply = (ns, yaml: string) => kubectl(['-n', ns.name, 'apply', '--validate=false', '-f', '-'], yaml);
    const found = async (ns, prefix: string, cases: object) => {
      const objects = await ns.get(KINDS);
      const shown = Object.keys(cases).map((name) => {
        const { spec, data } = objects.find(({ metadata }) => metadata.name === `${prefix}-${name}`);
        return [name, JSON.parse(JSON.stringify(spec ?? data, (key, value) => (ALLOCATED.test(key) ? 'some' : value)))];
      });
      return Object.fromEntries(shown);
    };
    const reference = namespace();
    const p = releaseProject({ 'k8s/a.yaml': text(0, { own: all, taken: all }) });
    await Promise.all([apply(reference, text(0, { own: all })), apply(p.ns, text(0, { taken: all, late: SWITCHES }))]);
    await succeed(p, 'up', '--take-over');
    const generations = async () =>
      (await p.ns.get('deployments')).map(({ metadata }) => `${metadata.uid} ${metadata.generation}`);
    const before = await generations();

    p.write('k8s/a.yaml', text(1, { own: all, taken: all }));
    expect((await p.swage(['diff'])).stdout).toMatch(/taken-no-key.*\n.*\n.*\n- {2}b: "2"/);
    p.write('k8s/b.yaml', text(1, { late: SWITCHES }));
    await Promise.all([apply(reference, text(1, { own: all })), succeed(p, 'up', '--take-over')]);
    const expected = await found(reference, 'own', all);
    expect(await found(p.ns, 'own', all)).toEqual(expected);
    expect(await found(p.ns, 'taken', all)).toEqual(expected);
    expect(expected).toMatchObject(await found(p.ns, 'late', SWITCHES));
    expect(await generations()).toEqual(
      before.map((each) => each.replace(/\d+$/, (count) => String(Number(count) + 1))),
    );
    expect(await p.changes()).toEqual([]);
  });

  it('takes repeated variables, large integers and control characters, and still refuses what is wrong', async () => {
    const named = (manifest: object) => ({ ...manifest, metadata: { name: 'a' } });
    const env = [
      { name: 'A', value: 'first' },
      { name: 'A', value: 'last' },
    ];
    const write = (seconds: bigint, spec = {}) =>
      p.write('k8s/a.yaml', documents(named(workload(spec, { terminationGracePeriodSeconds: seconds }, { env }))));
    const p = releaseProject({
      'k8s/b.yaml': String.raw`{apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {a: "\x85\x7f"}}`,
    });
    for (const seconds of [9007199254740992n, 9007199254740993n]) {
      write(seconds);
      await succeed(p, 'up');
      expect(
        await p.ns.kubectl(
          'get',
          'deployment',
          'a',
          '-o',
          'jsonpath={..terminationGracePeriodSeconds} {..env[*].value}',
        ),
      ).toBe(`${seconds} last`);
    }
    expect([(await p.ns.get('configmaps'))[0].data, await p.changes()]).toEqual([{ a: '\x85\x7f' }, []]);
    write(1n, { strategy: { type: 'Recreate' }, minReadySeconds: -1 });
    expect(await p.swage(['diff'])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/a.yaml:\d+:3: .*minReadySeconds/),
    });
  });
});
