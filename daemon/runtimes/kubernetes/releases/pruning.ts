import { formatDuration } from '../../../../schema/units';
import type { RemovalOptions } from '../../../engine/runtime/deployer';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { sleep } from '../../../system/async';
import { hasStatus } from '../client/api';
import type { Discovery } from './discovery';
import type { Inventory, Listed } from './inventory';
import {
  type AnyObject,
  CLAIM,
  describeRef,
  inStages,
  isProtected,
  isWorkload,
  type ObjectRef,
  OWNER_ANNOTATION,
  typeOf,
} from './objects';

const GONE_TIMEOUT_MS = 120_000;
const POLL_MS = 200;

interface Leftover extends Listed {
  path: string;
  live: AnyObject;
  isKept: boolean;
}

/** Those of the listed objects that still exist and still are this release's. */
export async function leftoversAmong(
  listed: Listed[],
  { owner }: Inventory,
  discovery: Discovery,
  { pruneAll, volumes }: RemovalOptions,
): Promise<Leftover[]> {
  const leftovers: Leftover[] = [];
  for (const each of listed) {
    const path = await discovery.pathOf(each.ref);
    const live = path && (await discovery.api.get<AnyObject>(path, { signal: discovery.signal }));
    if (!path || !live || live.metadata?.annotations?.[OWNER_ANNOTATION] !== owner) continue;
    const isKept = isProtected(live) && !pruneAll && !(volumes && typeOf(each.ref) === CLAIM);
    leftovers.push({ ...each, path, live, isKept });
  }
  return leftovers;
}

/**
 * Last stage first, and each stage to its end: a custom resource may need its operator in order to go.
 * With `Foreground`, a workload is not gone until its pods are.
 */
export async function deleteAll(
  inventory: Inventory,
  { api, signal }: Discovery,
  doomed: { ref: ObjectRef; path: string; live: AnyObject }[],
  policy: 'Foreground' | 'Background',
): Promise<void> {
  for (const stage of inStages(doomed).reverse()) {
    await inventory.confirmLock();
    const deadline = Date.now() + GONE_TIMEOUT_MS;
    for (const { ref, path, live } of stage) {
      // The precondition spares an object that somebody has made in its place meanwhile.
      const body = {
        preconditions: { uid: live.metadata?.uid },
        propagationPolicy: isWorkload(ref) ? policy : 'Background',
      };
      await api
        .call(path, { method: 'DELETE', body, signal })
        .catch((error) => hasStatus(error, 404, 409) || Promise.reject(error));
    }
    for (const { ref, path, live } of stage) {
      while ((await api.get<AnyObject>(path, { signal }))?.metadata?.uid === live.metadata?.uid) {
        if (Date.now() > deadline)
          throw new TaskEnd(
            'failed',
            `${describeRef(ref, '')} is still there after ${formatDuration(GONE_TIMEOUT_MS)}; a finalizer may be holding it`,
          );
        await sleep(POLL_MS, signal);
      }
    }
  }
}

export function keptNote({ ref }: Listed, namespace: string): string {
  return `kept ${describeRef(ref, namespace)}; ${typeOf(ref) === CLAIM ? 'down --volumes or ' : ''}--prune-all deletes it`;
}
