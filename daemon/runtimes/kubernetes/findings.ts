// What `swage doctor` says of a namespace.

import type { Check } from '../../../schema/reports';
import type { Cluster } from './client/cluster';
import { isAllowed } from './client/rights';

interface Use {
  needer: string;
  /** The verbs of each resource, which is written as kubectl takes it. */
  rights: Record<string, string>;
}

const WRITE = 'create patch deletecollection';

/** The first is what nothing works without. A test holds these equal to examples/cluster/role.yaml. */
export const USES: Use[] = [
  {
    needer: 'tasks and services in pods',
    rights: {
      'jobs.batch': 'list watch create patch delete',
      pods: 'get list watch deletecollection',
      'pods/exec': 'get create',
      'pods/log': 'get',
    },
  },
  { needer: 'ports that are forwarded', rights: { 'pods/portforward': 'get create' } },
  { needer: 'telling why a pod does not start, and waiting for an autoscaler', rights: { events: 'list' } },
  { needer: "fitting pods to the namespace's user ids and limits", rights: { namespaces: 'get', limitranges: 'list' } },
  {
    needer: 'services',
    rights: { 'deployments.apps': 'get list create patch delete', services: `get delete ${WRITE}` },
  },
  { needer: 'sharing a warm pod, and restarting a service in its pod', rights: { pods: 'patch' } },
  {
    needer: `volumes, a service's files, and outputs with "export: false"`,
    rights: { persistentvolumeclaims: `get list delete ${WRITE}` },
  },
  { needer: '"network" limits', rights: { 'networkpolicies.networking.k8s.io': WRITE } },
  { needer: '"secrets", and mounts of single files', rights: { secrets: WRITE } },
  { needer: '"ingresses"', rights: { 'ingresses.networking.k8s.io': WRITE } },
  { needer: '"httpRoutes"', rights: { 'httproutes.gateway.networking.k8s.io': WRITE } },
  { needer: '"manifests" and "helm"', rights: { configmaps: 'get list create patch delete' } },
  { needer: "Jobs in a release, such as a chart's hooks", rights: { 'jobs.batch': 'get' } },
  {
    needer: 'showing at once what changes in a service or a release',
    rights: { 'deployments.apps': 'watch', configmaps: 'watch' },
  },
];

export async function findingsOn(cluster: Cluster): Promise<Check[]> {
  const { namespace, api } = cluster;
  const lacks = await Promise.all(USES.map((use) => missingOf(cluster, use)));
  const remedy = `An administrator can apply Swage's examples/cluster/role.yaml in ${namespace} and bind it to you`;
  const findings = USES.flatMap(({ needer }, index): Check[] => {
    const message = `you may not ${lacks[index]}. That is needed for ${needer}. ${remedy}`;
    return lacks[index] ? [{ name: 'rights', status: index ? 'warning' : 'error', message }] : [];
  });
  if (cluster.staysInDefault)
    findings.push({
      name: 'namespace',
      status: 'warning',
      message:
        `the context names ${api.access.namespace}, but default is used: this checkout has services, claims or releases ` +
        'there, or you may run tasks only there. Write "namespace" in the environment to choose',
    });
  return findings;
}

/** Empty if nothing is. */
async function missingOf({ api, namespace }: Cluster, { rights }: Use): Promise<string> {
  const texts = await Promise.all(
    Object.entries(rights).map(async ([name, listed]) => {
      const [resource = '', ...group] = name.split('.');
      const verbs = listed.split(' ');
      const answers = await Promise.all(
        verbs.map((verb) => isAllowed(api, namespace, { verb, resource, group: group.join('.') })),
      );
      const missing = verbs.filter((_, index) => !answers[index]);
      return missing.length ? `${missing.join(', ')} ${name}` : [];
    }),
  );
  return texts.flat().join('; ');
}
