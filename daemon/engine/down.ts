import type { Request } from '../../schema/protocol';
import type { Model } from '../analysis/model';
import { select } from '../analysis/select';
import { namedVolumes } from './clean';
import type { Parts } from './parts';
import { Plan } from './plan';
import { defaultRequest } from './requests';

/** Stops what `up` left. With no selection, that includes services that have since left the build file. */
export async function down(parts: Parts, model: Model, request: Request<'services.down'>): Promise<string[]> {
  const plan = new Plan(model, defaultRequest(request.caller), []);
  const isAll = !request.names?.length && !request.filter?.length && !request.exclude?.length;
  const selected = select(model, 'service', request);
  const names = isAll ? undefined : selected.map(({ name }) => name);
  const isForward = (name: string) => model.services.get(name)?.fields.selector !== undefined;

  const runtime = await parts.runtimes.containers(plan.target);
  const stopped = await parts.services.down(
    (id, name) => (names?.includes(name) ?? true) && (isForward(name) || id.startsWith(`${runtime.target}\0`)),
  );
  if (isAll) await parts.keptPlaces.releaseAll();
  // Without a container service there is only a chance of leftovers, which is no reason to insist on an engine.
  const isEngineNeeded = selected.some(({ name }) => !isForward(name));
  stopped.push(...(await runtime.stopServices(names).catch((error) => (isEngineNeeded ? Promise.reject(error) : []))));
  if (request.volumes) await runtime.removeVolumes({ tasks: [], keptPaths: [], named: namedVolumes(plan, selected) });
  return [...new Set(stopped)];
}
