import type { Request } from '../../../schema/protocol';
import { inOrder } from '../../analysis/graph';
import type { ServiceDefinition } from '../../analysis/model';
import { select } from '../../analysis/select';
import { refuseErrors } from '../../analysis/text/positions';
import { ignore } from '../../system/async';
import type { PlaceRegistry } from '../places/registry';
import type { Plan } from '../plan/plan';
import { hasCluster, targetOf } from '../plan/service-target';
import { isRelease, type Removal, type RemovalOptions } from '../runtime/deployer';
import type { ContainerRuntime, Runtimes } from '../runtime/runtime';
import { deployerFor } from '../runtime/runtime';
import { type ServicePool, serviceId } from '../services/service-pool';
import { namedVolumes } from './clean';

interface Uses {
  plan: Plan;
  pool: ServicePool;
  registry: PlaceRegistry;
  runtimes: Runtimes;
}

interface Choice extends RemovalOptions {
  /** Undefined for all, which includes services that have since left the build file. */
  names: string[] | undefined;
  selected: ServiceDefinition[];
  /** They were asked for by name, so one that cannot be here is an error. */
  isNamed: boolean;
  /** Those that runs have started too. */
  ofRuns: boolean;
  /** For the runs that lose one. */
  cause: string;
}

/** Stops what `up` left. */
export async function down(uses: Uses, request: Request<'services.down'>): Promise<Removal> {
  const isAll = !request.names?.length && !request.filter?.length && !request.exclude?.length;
  const selected = select(uses.plan.model, 'service', request);
  const names = isAll ? undefined : selected.map(({ name }) => name);
  const cause = 'was stopped by "swage down"';
  return stopChosen(uses, { ...request, names, selected, isNamed: !!request.names?.length, ofRuns: false, cause });
}

/** Stops one service, whoever has started it and whatever the build file says of it now. */
export function stopService(uses: Uses, name: string): Promise<Removal> {
  const selected = [uses.plan.model.services.get(name) ?? []].flat();
  return stopChosen(uses, { names: [name], selected, isNamed: true, ofRuns: true, cause: 'was stopped' });
}

async function stopChosen(uses: Uses, choice: Choice): Promise<Removal> {
  const { plan, pool, runtimes } = uses;
  const runtime = await runtimes.containers(plan.target);
  const ids = new Set<string>();
  for (const definition of choice.selected) {
    const service = plan.work(definition);
    if (service.form.type === 'container' || service.form.type === 'host' || !hasCluster(service, plan.target))
      continue;
    const own = await runtimes.containers(targetOf(service, plan.target)).catch(ignore);
    if (own) ids.add(serviceId(own, service.name));
  }
  const isWanted = (id: string, name: string) =>
    (choice.names?.includes(name) ?? true) &&
    (ids.has(id) ||
      [runtime, runtimes.host].some((each) => id === serviceId(each, name)) ||
      pool.forwards.some((forward) => forward.name === name));
  const isEnding = (id: string, name: string) => isWanted(id, name) && !pool.isOfRun(id);
  return pool.whileStopping(isEnding, async () => {
    const onHost = runtimes.host.workloads.running.map(({ name }) => name);
    const own = await pool.down(isWanted, choice);
    // An engine that does not answer must not hold up the stop of what is on the host.
    const isAllOnHost = choice.names?.every((name) => onHost.includes(name));
    const { stopped, notes } = isAllOnHost
      ? { stopped: [], notes: [] }
      : await removeFromEngines(uses, runtime, choice);
    return {
      stopped: [...new Set([...own.stopped, ...stopped])],
      notes: [...own.staying.map((name) => `${name} was started by a run or a watch, and ends with that`), ...notes],
    };
  });
}

async function removeFromEngines(
  { plan, registry, runtimes }: Uses,
  runtime: ContainerRuntime,
  request: Choice,
): Promise<Removal> {
  const { model } = plan;
  const { names, selected } = request;
  const isAll = names === undefined;
  const undeclared = names?.filter((name) => !model.services.has(name));
  if (isAll) await registry.releaseFailures();
  // Without a container service there is only a chance of leftovers, which is no reason to insist on an engine.
  const hasContainers = selected.some(({ fields }) => fields.image);
  const isEngineNeeded = hasContainers || !!undeclared?.length || (isAll && runtime.kind === 'kubernetes');
  const stopped = await runtime.services
    .removeUp(names)
    .catch((error) => (isEngineNeeded ? Promise.reject(error) : []));
  if (request.volumes && hasContainers)
    await runtime.volumes.remove({ tasks: [], unexportedPaths: [], named: namedVolumes(plan, selected) });

  const removals: Removal[] = [];
  for (const definition of inOrder(selected).reverse()) {
    const service = definition.kind === 'service' && selected.includes(definition) && plan.work(definition);
    if (!service || !isRelease(service) || !(request.isNamed || hasCluster(service, plan.target))) continue;
    // With a variable unset, its name or namespace could be somebody else's.
    refuseErrors(model, service.problems);
    removals.push(await (await deployerFor(runtimes, targetOf(service, plan.target))).remove(service, request));
  }
  if ((isAll || undeclared?.length) && runtime.kind === 'kubernetes')
    removals.push(await runtime.deployer.remove(undeclared, request));
  return {
    stopped: [...new Set([...stopped, ...removals.flatMap((removal) => removal.stopped)])],
    notes: [...new Set(removals.flatMap((removal) => removal.notes))],
  };
}
