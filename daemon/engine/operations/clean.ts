import { messageOf } from '../../../schema/errors';
import type { Request, Result } from '../../../schema/protocol';
import type { ServiceDefinition } from '../../analysis/model';
import { portablePath } from '../../analysis/paths';
import type { Task } from '../../analysis/resolved';
import { select } from '../../analysis/select';
import { evict } from '../../cache/eviction';
import { digestsOf } from '../../cache/key';
import type { Parts } from '../parts';
import type { Plan } from '../plan/plan';
import { exportedPaths, Fingerprinter, unexportedPaths } from '../results/fingerprinter';
import { Outputs } from '../results/outputs';
import type { Progress } from '../runtime/runtime';

/** Removes the outputs of a plan's targets, their volumes, and their last results, so that they run again. */
export async function clean(
  parts: Parts,
  plan: Plan,
  request: Request<'project.clean'>,
  progress: Progress,
): Promise<Result<'project.clean'>> {
  const result: Result<'project.clean'> = { removed: [], notes: [] };
  const inspector = new Fingerprinter(parts, plan);
  const tasks = plan.targets as Task[];
  for (const task of tasks) {
    const outputs = new Outputs(parts, plan, task);
    const unlock = await parts.locks.acquire(outputs.claim({ reading: false }), progress);
    try {
      const removed = await outputs.remove(await inspector.outputs(task), exportedPaths(task));
      result.removed.push(...removed.map((path) => portablePath(parts.workspace, path)));
      result.notes.push(...outputs.notes);
      const key = parts.states.get(task.name)?.key;
      if (key) parts.store.removeEntry(key);
      parts.states.delete(task.name);
      await parts.keptPlaces.release(task.name);
    } finally {
      unlock();
    }
  }
  if (request.cache) {
    const identities = new Set(tasks.map((task) => digestsOf(task, parts.workspace).identity));
    await evict(parts.store, (holdings) => holdings.filter(({ identity }) => identities.has(identity)));
  }

  const inContainers = tasks.filter(({ image }) => image);
  const named = request.volumes
    ? namedVolumes(
        plan,
        request.names?.length
          ? plan.order.flatMap(({ definition }) => (definition.kind === 'service' ? definition : []))
          : select(plan.model, 'service', request),
      )
    : [];
  if (inContainers.length || named.length) {
    try {
      const runtime = await parts.runtimes.containers(plan.target);
      await runtime.removeVolumes({
        tasks: inContainers.map(({ name }) => name),
        unexportedPaths: tasks.flatMap(unexportedPaths),
        named,
      });
    } catch (error) {
      result.notes.push(`volumes were not removed: ${messageOf(error)}`);
    }
  }
  return result;
}

export function namedVolumes(plan: Plan, services: ServiceDefinition[]): string[] {
  const forms = services.map((definition) => plan.work(definition).form);
  return forms.flatMap((form) => (form.type === 'container' ? form.volumes.map(({ name }) => name) : []));
}
