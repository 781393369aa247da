import type { ObjectChange } from '../../../../schema/reports';
import type { ReleaseSpec } from '../../../engine/runtime/deployer';
import type { SecretValues } from './charts/secret-values';
import { declaredParts, isDataTouched, shown } from './declared-fields';
import { deploymentOf } from './deployment';
import { Discovery } from './discovery';
import type { Inventory } from './inventory';
import { type AnyObject, describeRef, idOf, inStages } from './objects';
import { leftoversAmong } from './pruning';
import { Planner, type Step } from './steps';

/** What `up` would do, from the same dry runs that it makes itself. */
export async function differencesOf(
  spec: ReleaseSpec,
  inventory: Inventory,
  signal: AbortSignal,
): Promise<ObjectChange[]> {
  const { cluster, contents } = inventory;
  const discovery = new Discovery(cluster.api, signal);
  const planner = new Planner(spec, inventory, discovery);
  const { steps, owedHooks, removed } = await deploymentOf(spec, planner);
  const { secrets } = planner.lookups;
  const listed = new Map(contents.objects.map((each) => [idOf(each.ref), each]));

  const changes: ObjectChange[] = [];
  for (const step of inStages(steps).flat()) {
    const { action, ref, hash, live } = step;
    const last = contents.isUp ? listed.get(idOf(ref)) : undefined;
    if (action === 'none' || action === 'claim') continue;
    const isAsApplied = last !== undefined && (hash ? hash === last.hash : !live || isDataTouched(live));
    changes.push({
      object: describeRef(ref, cluster.namespace),
      action: action === 'replace' ? 'update' : action,
      drifted: isAsApplied && action !== 'refuse' && !step.awaitsDefinition,
      ...textsOf(step, secrets),
    });
  }
  for (const { ref, object, action } of owedHooks) {
    const change = { action: action === 'refuse' ? action : 'create', drifted: false, before: '' } as const;
    changes.push({ object: describeRef(ref, cluster.namespace), ...change, after: shown(secrets, object, object) });
  }
  for (const { ref, live, isKept } of await leftoversAmong(removed, inventory, discovery, spec)) {
    const before = shown(secrets, live, declaredParts(live, live)[0]);
    const object = describeRef(ref, cluster.namespace);
    changes.push({ object, action: isKept ? 'keep' : 'prune', drifted: false, before, after: isKept ? before : '' });
  }
  return changes;
}

function textsOf({ object, live, after, action }: Step, secrets: SecretValues): { before: string; after: string } {
  if (!live || action === 'refuse') return { before: '', after: shown(secrets, object, object) };
  const [was, will] = declaredParts(live, after ?? live);
  const next = after ? will : withoutIdentity(object);
  return { before: shown(secrets, object, was, { next }), after: shown(secrets, object, next, { other: was }) };
}

/** Without a dry run, the manifest stands in for its result, less the fields that the server does not track. */
function withoutIdentity({ apiVersion, kind, metadata, ...rest }: AnyObject): object {
  const { name, namespace, ...declared } = metadata ?? {};
  return { metadata: declared, ...rest };
}
