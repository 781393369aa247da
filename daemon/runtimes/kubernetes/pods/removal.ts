import type { KubernetesObject } from '@kubernetes/client-node';
import { ignore, sleep } from '../../../system/async';
import { isOrphan, LABEL } from '../../container/labels';
import { hasStatus } from '../client/api';
import { type Cluster, PEERS_LABEL, type Resource, UNIT_LABEL } from '../client/cluster';

const GONE_TIMEOUT_MS = 60_000;
const BESIDE_A_SERVICE: Resource[] = ['services', 'secrets', 'ingresses', 'httproutes', 'persistentvolumeclaims'];

/** Without a grace period the pod's object goes at once, and its processes a moment later. */
export async function removeTaskUnit(cluster: Cluster, unit: string, gracePeriodSeconds = 0): Promise<void> {
  const labelSelector = cluster.selector({ [UNIT_LABEL]: unit });
  await cluster.api.delete(cluster.path('jobs', unit));
  await Promise.all([
    cluster.api.delete(cluster.path('pods'), { labelSelector, gracePeriodSeconds }),
    removeOptional(cluster, 'secrets', labelSelector),
  ]);
  await untilGone(cluster, unit, ['pods'], { gracePeriodSeconds });
}

/** Lasting claims are units of their own, and stay. */
export async function removeServiceUnit(cluster: Cluster, unit: string): Promise<void> {
  const labelSelector = cluster.selector({ [UNIT_LABEL]: unit });
  const deployment = await cluster.api.get<KubernetesObject>(cluster.path('deployments', unit));
  const subdomain = deployment?.metadata?.labels?.[PEERS_LABEL];
  await cluster.api.delete(cluster.path('deployments', unit));
  await Promise.all([
    cluster.api.delete(cluster.path('jobs', unit)),
    ...BESIDE_A_SERVICE.map((resource) => removeOptional(cluster, resource, labelSelector)),
  ]);
  if (subdomain) await removeIfUnused(cluster, subdomain);
  await untilGone(cluster, unit, ['pods', 'persistentvolumeclaims']);
}

async function removeIfUnused(cluster: Cluster, subdomain: string): Promise<void> {
  const users = await cluster.list<KubernetesObject>('deployments', { [PEERS_LABEL]: subdomain });
  if (users.every(({ metadata }) => metadata?.deletionTimestamp))
    await removeOptional(cluster, 'services', cluster.selector({ [UNIT_LABEL]: subdomain }));
}

/** Units are found by their Deployments, so this is for the rest of one whose Deployment something else has deleted. */
export async function removeServiceLeftovers(cluster: Cluster): Promise<void> {
  if ((await cluster.list('deployments')).length) return;
  const selectorOf = (kind: string) => cluster.selector({ [LABEL.kind]: kind, [LABEL.lifetime]: 'up' });
  await Promise.all([
    ...BESIDE_A_SERVICE.map((resource) => removeOptional(cluster, resource, selectorOf('service'))),
    removeOptional(cluster, 'services', selectorOf('peers')),
  ]);
}

export async function removeOrphans(cluster: Cluster): Promise<void> {
  const [jobs = [], deployments = []] = await Promise.all(
    (['jobs', 'deployments'] as const).map((resource) => cluster.list<KubernetesObject>(resource)),
  );
  const unitsOf = (objects: KubernetesObject[]) =>
    objects.filter(({ metadata }) => isOrphan(metadata?.labels)).map(({ metadata }) => metadata?.name ?? '');
  const services = unitsOf(deployments);
  const tasks = unitsOf(jobs).filter((unit) => !services.includes(unit));
  await Promise.all([
    ...services.map((unit) => removeServiceUnit(cluster, unit)),
    // A limited task may still be running, and must have ended before its policy goes.
    ...tasks.map((unit) => removeTaskUnit(cluster, unit, tasks.includes(`${unit}-proxy`) ? 1 : 0)),
  ]);
  // Last, so that no pod outlives its limit.
  for (const unit of tasks.filter((name) => name.endsWith('-proxy')))
    await removeOptional(cluster, 'networkpolicies', cluster.selector({ [UNIT_LABEL]: unit }));
}

/** A Role may leave out the kinds that its project does not use. */
export async function removeOptional(cluster: Cluster, resource: Resource, labelSelector: string): Promise<void> {
  await cluster.api
    .delete(cluster.path(resource), { labelSelector })
    .catch((error) => hasStatus(error, 403) || Promise.reject(error));
}

/** Asks the server itself: a controller may make one more pod just as its owner is deleted. */
async function untilGone(
  cluster: Cluster,
  unit: string,
  resources: Resource[],
  again?: { gracePeriodSeconds: number },
): Promise<void> {
  const labels = { [UNIT_LABEL]: unit };
  const deadline = Date.now() + GONE_TIMEOUT_MS;
  for (const resource of resources) {
    while (Date.now() < deadline && (await cluster.list(resource, labels).catch(ignore))?.length) {
      if (again)
        await cluster.api.delete(cluster.path(resource), { labelSelector: cluster.selector(labels), ...again });
      await sleep(again ? 50 : 200);
    }
  }
}
