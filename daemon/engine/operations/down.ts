import type { Request, Result } from '../../../schema/protocol';
import { inOrder } from '../../analysis/graph';
import { refuseErrors } from '../../analysis/positions';
import { select } from '../../analysis/select';
import type { PlaceRegistry } from '../places/registry';
import type { Plan } from '../plan/plan';
import { hasCluster, targetOf } from '../plan/service-target';
import { isRelease, type Removal } from '../runtime/deployer';
import type { Runtimes } from '../runtime/runtime';
import { deployerFor } from '../runtime/runtime';
import type { ServicePool } from '../services/service-pool';
import { namedVolumes } from './clean';

/** Stops what `up` left. With no selection, that includes services that have since left the build file. */
export async function down(
  { plan, pool, registry, runtimes }: { plan: Plan; pool: ServicePool; registry: PlaceRegistry; runtimes: Runtimes },
  request: Request<'services.down'>,
): Promise<Result<'services.down'>> {
  const { model } = plan;
  const isAll = !request.names?.length && !request.filter?.length && !request.exclude?.length;
  const selected = select(model, 'service', request);
  const names = isAll ? undefined : selected.map(({ name }) => name);
  const hasOwnTarget = (name: string) => model.services.has(name) && !model.services.get(name)?.fields.image;

  const runtime = await runtimes.containers(plan.target);
  const stopped = await pool.down(
    (id, name) => (names?.includes(name) ?? true) && (hasOwnTarget(name) || id.startsWith(`${runtime.id}\0`)),
  );
  if (isAll) await registry.releaseFailures();
  // Without a container service there is only a chance of leftovers, which is no reason to insist on an engine.
  const hasContainers = selected.some(({ fields }) => fields.image);
  const isEngineNeeded = hasContainers || (isAll && runtime.kind === 'kubernetes');
  stopped.push(
    ...(await runtime.services.removeUp(names).catch((error) => (isEngineNeeded ? Promise.reject(error) : []))),
  );
  if (request.volumes && hasContainers)
    await runtime.volumes.remove({ tasks: [], unexportedPaths: [], named: namedVolumes(plan, selected) });

  const removals: Removal[] = [];
  for (const definition of inOrder(selected).reverse()) {
    const service = definition.kind === 'service' && selected.includes(definition) && plan.work(definition);
    if (!service || !isRelease(service) || !(request.names?.length || hasCluster(service, plan.target))) continue;
    // With a variable unset, its name or namespace could be somebody else's.
    refuseErrors(model, service.problems);
    removals.push(await (await deployerFor(runtimes, targetOf(service, plan.target))).remove(service, request));
  }
  if (isAll && runtime.kind === 'kubernetes') removals.push(await runtime.deployer.remove(undefined, request));
  return {
    stopped: [...new Set([...stopped, ...removals.flatMap((removal) => removal.stopped)])],
    notes: [...new Set(removals.flatMap((removal) => removal.notes))],
  };
}
