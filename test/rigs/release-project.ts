import fs from 'node:fs';
import { stringify } from 'yaml';
import { clusterProject, namespace } from './cluster';

export const documents = (...objects: object[]) => objects.map((object) => stringify(object)).join('---\n');
export const object = (kind: string, name: string, rest = {}, apiVersion = 'v1') => ({
  apiVersion,
  kind,
  metadata: { name },
  ...rest,
});
export const config = (name: string, data: object = { key: 'value' }) => object('ConfigMap', name, { data });
export const CLAIM = object('PersistentVolumeClaim', 'data', {
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Mi' } } },
});
export const podOf = (script: string, more = {}) => ({
  terminationGracePeriodSeconds: 1,
  containers: [{ name: 'main', image: 'busybox', command: ['sh', '-c', script], ...more }],
});
export const deployment = (spec: object) =>
  object(
    'Deployment',
    'web',
    { spec: { selector: { matchLabels: { app: 'web' } }, template: { metadata: { labels: { app: 'web' } }, spec } } },
    'apps/v1',
  );

/** With the administrator's rights, since a release may hold any kind. */
export function releaseProject(files, service = {}, { ns = namespace({ level: 'baseline' }), tasks = {} } = {}) {
  fs.copyFileSync(process.env.KUBECONFIG, ns.kubeconfig);
  const p = clusterProject(
    { 'swage.yaml': { services: { app: { manifests: ['k8s'], ...service } }, tasks }, ...files },
    { ns },
  );
  const names = async (kinds = 'configmaps') =>
    (await ns.get(kinds)).map(({ metadata }) => metadata.name).filter((name) => !/^(swage-|kube-root)/.test(name));
  const changes = async () =>
    (await p.json(['diff'])).services[0].changes.map(
      (each) => `${each.action} ${each.object}${each.drifted ? ' drifted' : ''}`,
    );
  return { ...p, names, changes };
}

export const CHART = { apiVersion: 'v2', name: 'c', version: '1.0.0' };

export const job = (name: string, script: string) =>
  object(
    'Job',
    name,
    { spec: { backoffLimit: 0, template: { spec: { ...podOf(script), restartPolicy: 'Never' } } } },
    'batch/v1',
  );

export function hook<T extends { metadata: object }>(events: string, plain: T, { weight = '', policy = '' } = {}) {
  const annotations = {
    'helm.sh/hook': events,
    ...(weight && { 'helm.sh/hook-weight': weight }),
    ...(policy && { 'helm.sh/hook-delete-policy': policy }),
  };
  return { ...plain, metadata: { ...plain.metadata, annotations } };
}

/** A chart in the folder `c`, whose one template holds these objects and texts. */
export function chartProject(parts: (object | string)[], service = {}, options = {}) {
  const template = parts.map((part) =>
    typeof part === 'string' ? `${part}\n` : `---\n${stringify(part, { lineWidth: 0 })}`,
  );
  const files = {
    'c/Chart.yaml': CHART,
    'c/templates/all.yaml': template.join(''),
    'c/values.yaml': { v: 1, exit: 0 },
  };
  return releaseProject(files, { manifests: undefined, helm: { chart: 'c' }, ...service }, options);
}
