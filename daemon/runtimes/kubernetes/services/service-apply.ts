import type { V1Deployment, V1OwnerReference, V1PodSpec, V1Service } from '@kubernetes/client-node';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { LABEL } from '../../container/labels';
import { hasStatus } from '../client/api';
import { type Cluster, UNIT_LABEL } from '../client/cluster';
import type { NamespaceRules } from '../client/namespace-rules';
import { ensureClaim, ensureOutputClaims, ensureVolumeClaim, inDataFolders, volumesWithFolder } from '../pods/claims';
import { withinLimits } from '../pods/limit-ranges';
import { removeOptional } from '../pods/removal';
import { applyNames, refuseHiddenName } from './peers';
import { deploymentOf, pinnedBy, routesOf, type ServiceParts, serviceOf } from './service-objects';
import { withServiceSetup } from './service-setup';

/** Writes all of a service's objects. Returns its pod as it was declared, and notes for the user. */
export async function applyService(
  cluster: Cluster,
  given: ServiceParts,
  {
    ownerReferences,
    replaces,
    rules,
  }: { ownerReferences?: V1OwnerReference[]; replaces: boolean; rules: NamespaceRules },
): Promise<{ pod: V1PodSpec; notes: string[] }> {
  const { api } = cluster;
  const parts = { ...given, metadata: { ...given.metadata, ownerReferences } };
  const { spec, form, placement, files, metadata } = parts;
  const routes = routesOf(parts);
  await refuseHiddenName(cluster, spec);

  // Many images start as root and then drop it, so a service is restricted only where the namespace insists.
  let isRestricted = false;
  const onWarning = (warning: string) => {
    isRestricted ||= /PodSecurity \\?"restricted/.test(warning);
  };
  await cluster.inNamespace(() =>
    api.apply(cluster.path('deployments'), deploymentOf(parts, undefined), {
      query: { dryRun: 'All' },
      onWarning,
    }),
  );

  for (const { name } of form.volumes) if (name) await ensureVolumeClaim(cluster, name, placement);
  if (!cluster.context.checkoutId) await ensureOutputClaims(cluster, spec.unexportedPaths, placement);
  if (files.roots.length) await ensureClaim(cluster, metadata, placement);
  if (Object.keys(files.secretData).length)
    await api.apply(cluster.path('secrets'), { apiVersion: 'v1', kind: 'Secret', metadata, data: files.secretData });
  const deployment = deploymentOf(parts, isRestricted ? rules.user : undefined);
  const { template } = deployment.spec;
  const withFolder = await volumesWithFolder(cluster, template.spec);
  const setup = { helperImage: parts.helperImage, withFolder, assignsIds: rules.assignsIds };
  const pod = withinLimits(withServiceSetup(inDataFolders(template.spec, withFolder), setup), rules.limits);
  template.spec = pod;
  await api.apply(cluster.path('deployments'), deployment);

  const wanted = serviceOf(parts);
  if (replaces) {
    // A Service cannot change between headless and not.
    const before = await api.get<V1Service>(cluster.path('services', metadata.name));
    if (before && (before.spec?.clusterIP === 'None') !== (wanted.spec?.clusterIP === 'None'))
      await api.delete(cluster.path('services', metadata.name));
    for (const resource of ['ingresses', 'httproutes'] as const)
      await removeOptional(cluster, resource, cluster.selector({ [UNIT_LABEL]: metadata.name }));
  }
  const isAnew = !replaces && !ownerReferences && !wanted.spec?.clusterIP;
  if (!(isAnew && (await applyAtFormerAddress(cluster, spec.service.name, wanted))))
    await api.apply(cluster.path('services'), wanted);
  for (const { resource, object } of routes) {
    await api.apply(cluster.path(resource), object).catch((error) => {
      throw hasStatus(error, 404)
        ? new TaskEnd('scheduling-failed', `the cluster does not serve ${resource}; the Gateway API is not installed`)
        : error;
    });
  }
  return { pod, notes: await applyNames(cluster, spec, metadata) };
}

/** Services that are up may still have the address from before a stop. False if none has, or it is taken by now. */
async function applyAtFormerAddress(cluster: Cluster, name: string, service: V1Service): Promise<boolean> {
  const standing = await cluster.list<V1Deployment>('deployments', { [LABEL.lifetime]: 'up' });
  const clusterIP = standing.map(pinnedBy).find((pinned) => Object.hasOwn(pinned, name))?.[name];
  if (!clusterIP) return false;
  return cluster.api.apply(cluster.path('services'), { ...service, spec: { ...service.spec, clusterIP } }).then(
    () => true,
    (error) => (hasStatus(error, 422) ? false : Promise.reject(error)),
  );
}

/** From here on, a service that is up counts as equal to its definition. */
export async function noteStarted(cluster: Cluster, { metadata, identity }: ServiceParts): Promise<void> {
  await cluster.api.call(cluster.path('deployments', metadata.name), {
    method: 'PATCH',
    contentType: 'application/merge-patch+json',
    body: { metadata: { labels: { [LABEL.identity]: identity } } },
  });
}
