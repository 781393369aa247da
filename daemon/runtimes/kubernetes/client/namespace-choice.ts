// A build file that names no namespace means its context's. An earlier release took `default` for that, and what it left
// there must not be lost from sight.

import type { Sought } from '../../../engine/runtime/target';
import { ifForbidden } from './api';
import { type Cluster, NAMESPACE_SOURCE_LABEL, type Resource } from './cluster';
import { isAllowed, type Right } from './rights';

/** Services that are up, claims and inventories. */
const LASTING: Resource[] = ['deployments', 'persistentvolumeclaims', 'configmaps'];
const TO_RUN: Right = { verb: 'create', group: 'batch', resource: 'jobs' };
const TO_DEPLOY: Right = { verb: 'patch', resource: 'configmaps' };
const TO_FORWARD: Right = { verb: 'get', resource: 'pods/portforward' };

/** The context's namespace, or `default`. */
export async function chooseNamespace(cluster: Cluster, ofContext: string, sought?: Sought): Promise<string> {
  const [own, former] = [cluster.at(ofContext), cluster.at('default')];
  const may = ({ api, namespace }: Cluster, right: Right) => isAllowed(api, namespace, right);
  if (sought) {
    const isRelease = sought.type === 'release';
    const has = (each: Cluster) =>
      each.api
        .get(
          sought.type === 'release'
            ? each.path('configmaps', `swage-release-${sought.name}`)
            : each.path(`${sought.type}s`, sought.name),
        )
        .catch(ifForbidden);
    if (await has(own)) return ofContext;
    if ((await has(former)) && (await may(former, isRelease ? TO_DEPLOY : TO_FORWARD))) return 'default';
  }
  const [wasLeft, mayRun] = await Promise.all([holds(former, `!${NAMESPACE_SOURCE_LABEL}`), may(own, TO_RUN)]);
  if (wasLeft) return (await holds(own, `${NAMESPACE_SOURCE_LABEL}=context`)) ? ofContext : 'default';
  return !mayRun && (await may(former, TO_RUN)) && !(await may(own, TO_DEPLOY)) ? 'default' : ofContext;
}

async function holds(cluster: Cluster, selector: string): Promise<boolean> {
  const labelSelector = `${cluster.selector()},${selector}`;
  const lists = await Promise.all(
    LASTING.map((resource) => cluster.api.list(cluster.path(resource), { labelSelector }).catch(ifForbidden)),
  );
  return lists.some((items) => items?.length);
}
