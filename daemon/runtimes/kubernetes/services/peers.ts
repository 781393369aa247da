// How services with `hostNames` find each other. Their pods share a subdomain, which each has on its search list, so two
// checkouts in one namespace stay apart. A pod has one name there, and its others are Services of the namespace.
import type { V1Deployment, V1PodSpec, V1Service } from '@kubernetes/client-node';
import type { ServiceSpec } from '../../../engine/runtime/services';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { LABEL, objectName } from '../../container/labels';
import { type Cluster, PEERS_LABEL, UNIT_LABEL } from '../client/cluster';

const DNS_LABEL = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

type Named = Pick<ServiceSpec, 'service'>;

function hostNamesOf({ service: { form } }: Named): string[] {
  return ((form.type === 'container' && form.options?.hostNames) || []).map((name) => name.toLowerCase());
}

/** Undefined for a service without `hostNames`. */
export function subdomainOf(spec: Named, workspaceId: string): string | undefined {
  return hostNamesOf(spec).length
    ? objectName('peers', workspaceId + spec.service.definition.instance.prefix)
    : undefined;
}

/** The needs that it is given an address for. DNS follows the others to their next pod. */
export function pinnedNeedsOf(spec: ServiceSpec): ServiceSpec['needs'] {
  const { definition, allowedHosts } = spec.service;
  const isInDns = (need: ServiceSpec['needs'][number]) =>
    need.service.definition.instance.prefix === definition.instance.prefix &&
    hostNamesOf(need)[0] === need.hostName &&
    DNS_LABEL.test(need.hostName);
  return hostNamesOf(spec).length && !allowedHosts ? spec.needs.filter((need) => !isInDns(need)) : spec.needs;
}

export function peerPodSpec(spec: Named, subdomain: string, namespace: string): Partial<V1PodSpec> {
  const [hostname = ''] = hostNamesOf(spec);
  return {
    ...(DNS_LABEL.test(hostname) && { hostname, subdomain }),
    dnsConfig: { searches: [`${subdomain}.${namespace}.svc.cluster.local`] },
  };
}

/** A pod looks in its namespace first, so its peers would send their data to a stranger of the same name. */
export async function refuseHiddenName(cluster: Cluster, spec: Named): Promise<void> {
  const [name] = hostNamesOf(spec);
  const other = name && DNS_LABEL.test(name) && (await cluster.api.get<V1Service>(cluster.path('services', name)));
  if (other && other.metadata?.labels?.[LABEL.workspace] !== cluster.context.workspaceId)
    throw new TaskEnd(
      'scheduling-failed',
      `the namespace ${cluster.namespace} has a Service "${name}", which would answer in its place. Use another namespace`,
    );
}

/** After its Deployment, which keeps the subdomain from being removed. Returns notes for the user. */
export async function applyNames(cluster: Cluster, spec: Named, metadata: V1Deployment['metadata']): Promise<string[]> {
  const subdomain = subdomainOf(spec, cluster.context.workspaceId);
  if (!subdomain) return [];
  const apply = (own: V1Service['metadata'], selector: Record<string, string>) =>
    cluster.api.apply(cluster.path('services'), {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: own,
      spec: { selector, clusterIP: 'None', publishNotReadyAddresses: true },
    } as V1Service);
  await apply(cluster.metadata(subdomain, { kind: 'peers', name: 'peers', lifetime: 'up' }), {
    [PEERS_LABEL]: subdomain,
  });

  const [first = '', ...others] = hostNamesOf(spec);
  const notes = DNS_LABEL.test(first)
    ? []
    : [`"${first}" is no DNS label, so only what needs it can reach it by that name`];
  const unit = metadata?.name ?? '';
  for (const name of others) {
    const isValid = DNS_LABEL.test(name) && /^[a-z]/.test(name);
    const standing = isValid ? await cluster.api.get<V1Service>(cluster.path('services', name)) : undefined;
    if (standing && standing.metadata?.labels?.[UNIT_LABEL] !== unit)
      throw new TaskEnd(
        'scheduling-failed',
        `one of its other names is taken by a Service of the namespace ${cluster.namespace}. Use another namespace`,
      );
    if (isValid) await apply({ ...metadata, name }, { [UNIT_LABEL]: unit });
    else notes.push('one of its other names is no DNS label, and does not work on a cluster');
  }
  return notes;
}
