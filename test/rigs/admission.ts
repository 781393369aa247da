// Stand-ins for what managed clusters add to admission. Each is bound to one test's namespace.

import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import https from 'node:https';
import type net from 'node:net';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { kubectl, type Namespace } from './cluster';
import { until } from './wait';

const apiVersion = 'admissionregistration.k8s.io/v1';
const NEW_PODS = [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }];

export const LOCKED = { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } };

const onlyIn = ({ name }: Namespace) => ({ matchLabels: { 'kubernetes.io/metadata.name': name } });

/** The server takes a moment to learn of them, so a pod is tried until the answer holds `sign`. */
async function install(ns: Namespace, items: object[], sign: string): Promise<void> {
  const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
  await kubectl(['create', '--validate=false', '-f', '-'], list);
  onTestFinished(async () => void (await kubectl(['delete', '-f', '-'], list)));
  const securityContext = { runAsNonRoot: true, runAsUser: 1, seccompProfile: { type: 'RuntimeDefault' } };
  const spec = { securityContext, containers: [{ name: 'a', image: 'busybox', securityContext: LOCKED }] };
  const pod = JSON.stringify({ apiVersion: 'v1', kind: 'Pod', metadata: { name: 'a' }, spec });
  const tryPod = ['-n', ns.name, 'create', '--validate=false', '--dry-run=server', '-o=json', '-f', '-'];
  await until(async () => (await kubectl(tryPod, pod).catch(String)).includes(sign), 'admission to change');
}

/** As OpenShift's `restricted-v2`, it refuses ids outside the namespace's range. Unlike that, it fills in none. */
export async function confineIds(ns: Namespace, first: number, more: string[] = []): Promise<void> {
  const ranges = ['uid-range', 'supplemental-groups'].map((key) => `openshift.io/sa.scc.${key}=${first}/10000`);
  await kubectl(['annotate', 'namespace', ns.name, ...ranges]);
  const isInRange = (of: string) => `${of}.?securityContext.?runAsUser.orValue(${first}) / 10000 == ${first / 10_000}`;
  const expressions = [
    isInRange('object.spec'),
    `object.spec.?securityContext.?fsGroup.orValue(${first}) == ${first}`,
    `(object.spec.containers + object.spec.?initContainers.orValue([])).all(each, ${isInRange('each')})`,
    ...more,
  ];
  const metadata = { name: ns.name };
  const policy = {
    matchConstraints: { namespaceSelector: onlyIn(ns), resourceRules: NEW_PODS },
    validations: expressions.map((expression) => ({ expression })),
  };
  const binding = { policyName: ns.name, validationActions: ['Deny'] };
  const items = [
    { apiVersion, kind: 'ValidatingAdmissionPolicy', metadata, spec: policy },
    { apiVersion, kind: 'ValidatingAdmissionPolicyBinding', metadata, spec: binding },
  ];
  await install(ns, items, 'ValidatingAdmissionPolicy');
}

/** As a service mesh does, a webhook puts these before each pod's own containers. */
export async function inject(ns: Namespace, added: { containers: object[]; initContainers: object[] }): Promise<void> {
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=webhook -keyout -';
  const pem = execFileSync('openssl', [...request.split(' '), '-addext', 'subjectAltName=IP:127.0.0.1'], {
    encoding: 'utf8',
    stdio: 'pipe',
  });
  const server = https.createServer({ key: pem, cert: pem }, async (incoming, outgoing) => {
    const { request: review, ...envelope } = (await json(incoming)) as Record<string, { uid: string; object }>;
    const patch = Object.entries(added).map(([key, containers]) => ({
      op: 'add',
      path: `/spec/${key}`,
      value: [...containers, ...(review.object.spec[key] ?? [])],
    }));
    const response = { uid: review.uid, allowed: true, patchType: 'JSONPatch', patch: btoa(JSON.stringify(patch)) };
    outgoing.setHeader('content-type', 'application/json').end(JSON.stringify({ ...envelope, response }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const webhook = {
    name: 'inject.swage.test',
    clientConfig: {
      url: `https://127.0.0.1:${(server.address() as net.AddressInfo).port}`,
      caBundle: btoa(pem.slice(pem.indexOf('-----BEGIN CERTIFICATE'))),
    },
    namespaceSelector: onlyIn(ns),
    rules: NEW_PODS,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    timeoutSeconds: 30,
  };
  const items = [
    { apiVersion, kind: 'MutatingWebhookConfiguration', metadata: { name: ns.name }, webhooks: [webhook] },
  ];
  await install(ns, items, 'initContainers');
}
