// How a deployed release stands now.

import type { V1Pod } from '@kubernetes/client-node';
import type { Workload } from '../../../../schema/reports';
import type { SeenService } from '../../../engine/runtime/observer';
import { shortHash } from '../../../system/hash';
import type { Interest } from '../client/watches';
import { workloadOf } from '../pods/pod-status';
import { fieldsOf } from './declared-fields';
import type { Discovery } from './discovery';
import type { Inventory, Listed } from './inventory';
import { type AnyObject, describeRef, isWorkload, JOB, typeOf } from './objects';
import { isPodOf, podsPathOf } from './release-pods';
import { rolloutOf } from './rollout';

export async function lookAtRelease(
  inventory: Inventory,
  discovery: Discovery,
): Promise<{ service: SeenService; workloads: Workload[]; interests: Interest[] }> {
  const { cluster, contents } = inventory;
  const objects = await Promise.all(
    contents.objects.map(async (listed) => {
      const path = await discovery.pathOf(listed.ref);
      const live = path ? await cluster.api.get<AnyObject>(path, { signal: discovery.signal }) : undefined;
      return { listed, path, live };
    }),
  ).catch((error) => {
    discovery.forget();
    throw error;
  });
  const { chart } = contents;
  // Objects are listed before the `pre-` hooks run, so one that was never applied has not gone missing.
  const isOwed = ({ listed, live }: (typeof objects)[number]) =>
    chart?.isDone === false && !live && !listed.hook && !listed.hash;
  const troubles = objects.flatMap((each) =>
    isOwed(each) ? [] : (troubleOf(each.listed, each.live, inventory) ?? []),
  );
  if (!troubles.length && objects.some(isOwed))
    troubles.push({ kind: 'failed', text: `its ${chart?.last} has not finished` });
  // A generation passes over changes of status, which are no drift.
  const versions = objects.map(({ live }) => {
    const { uid, generation, resourceVersion, labels, annotations } = live?.metadata ?? {};
    return [uid, generation ?? resourceVersion, labels, annotations];
  });
  return {
    service: {
      name: inventory.service,
      lifetime: inventory.lifetime,
      trouble: troubles.find(({ kind }) => kind !== 'starting') ?? troubles[0],
      revision: shortHash(JSON.stringify([contents, versions])),
    },
    workloads: await podsOfRelease(inventory),
    interests: objects.flatMap(({ listed, path }) => [
      ...(path ? [{ path: path.slice(0, path.lastIndexOf('/')), name: listed.ref.name }] : []),
      ...(listed.pods ? [{ path: podsPathOf(cluster, listed), labels: listed.pods }] : []),
    ]),
  };
}

export async function podsOfRelease(inventory: Inventory): Promise<Workload[]> {
  const { cluster, contents, service: name } = inventory;
  const about = { kind: 'service', name, lifetime: inventory.lifetime } as const;
  const workloads = new Map<string | undefined, Workload>();
  for (const listed of contents.objects.filter(({ pods }) => pods !== undefined)) {
    const { namespace } = listed.ref;
    for (const pod of await cluster.api.list<V1Pod>(podsPathOf(cluster, listed), { labelSelector: listed.pods })) {
      // A controller has replaced a pod that has ended, or says itself that it has given up.
      const isOver = pod.status?.phase === 'Succeeded' || (pod.status?.phase === 'Failed' && listed.pods);
      if (isPodOf(listed, pod) && !isOver)
        workloads.set(pod.metadata?.uid, { ...workloadOf(pod, '', false), ...about, namespace });
    }
  }
  return [...workloads.values()];
}

function troubleOf({ ref, hook }: Listed, live: AnyObject | undefined, inventory: Inventory): SeenService['trouble'] {
  const name = describeRef(ref, inventory.cluster.namespace);
  // What a hook has left says nothing about a release whose install or upgrade has passed.
  if (hook && (!live || inventory.contents.chart?.isDone)) return undefined;
  // A Job may delete itself when it has ended.
  if (!live || live.metadata?.deletionTimestamp)
    return typeOf(ref) === JOB ? undefined : { kind: 'missing', text: `${name} is missing` };
  if (!isWorkload(ref)) return undefined;
  if (live.spec?.replicas === 0 && !declaresReplicas(live)) return { kind: 'missing', text: `${name} is scaled to 0` };
  const rollout = rolloutOf(live);
  if (rollout.state === 'done') return undefined;
  return {
    kind: rollout.state === 'waiting' ? 'starting' : 'failed',
    text: `${hook ? 'its hook ' : ''}${name}: ${rollout.why}`,
  };
}

/** Whoever scales an object takes the field over, so it is still ours only if the manifest says 0. */
function declaresReplicas(live: AnyObject): boolean {
  return 'f:replicas' in (fieldsOf(live)?.['f:spec'] ?? {});
}
