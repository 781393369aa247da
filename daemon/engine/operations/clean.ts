import nodePath from 'node:path';
import { messageOf } from '../../../schema/errors';
import type { Request, Result } from '../../../schema/protocol';
import type { ServiceDefinition, TaskDefinition } from '../../analysis/model';
import { portablePath } from '../../analysis/paths';
import { select } from '../../analysis/select';
import { shownPath } from '../../analysis/shown';
import { evict } from '../../cache/eviction';
import { digestsOf } from '../../cache/key';
import { summarise } from '../../cache/reasons';
import type { Store } from '../../cache/store';
import type { StateFiles, TaskState } from '../../cache/task-states';
import { NO_RESULT } from '../../cache/task-states';
import type { PlaceRegistry } from '../places/registry';
import type { Plan } from '../plan/plan';
import { exportedPaths, unexportedPaths } from '../plan/task-paths';
import { localKeyOf } from '../results/entries';
import type { OutputsOf } from '../results/outputs';
import { type Progress, progressOf } from '../runtime/progress';
import type { Runtimes } from '../runtime/runtime';

interface Uses {
  plan: Plan;
  outputsOf: OutputsOf;
  store: Store;
  states: StateFiles<TaskState>;
  registry: PlaceRegistry;
  runtimes: Runtimes;
}

/** Removes the outputs of a plan's targets, their volumes, and their last results, so that they run again. */
export async function clean(
  { plan, outputsOf, store, states, registry, runtimes }: Uses,
  request: Request<'project.clean'>,
  progress: Progress,
): Promise<Result<'project.clean'>> {
  const result: Result<'project.clean'> = { removed: [], notes: [] };

  // A group has nothing of its own, and stands for its members.
  const tasks = plan.tasks.filter((task) => plan.targets.includes(task) || plan.isAskedFor(task));
  for (const task of tasks) {
    const outputs = outputsOf(task);
    const unlock = await outputs.lock(progressOf(task, progress));
    try {
      const { emptied, spared } = await outputs.empty(
        task.outputs.filter((output) => output.export),
        progressOf(task, progress),
      );
      for (const { path, pattern } of emptied) {
        const target = portablePath(
          plan.workspace,
          pattern.glob ? nodePath.resolve(task.directory, pattern.text) : path,
        );
        result.removed.push(target);
        if (pattern.shown) result.shown = { ...result.shown, [target]: pattern.shown };
      }
      result.notes.push(...outputs.notes);
      const names = spared.map(({ path }) => shownPath(task, path, plan.workspace));
      if (names.length)
        result.notes.push(`kept ${summarise(names)} in the outputs of ${task.name}, since a task has that as a source`);
      const { key, failed } = states.get(task.name) ?? {};
      for (const each of key ? [key, localKeyOf(key, plan.workspace)] : []) store.removeEntry(each);
      // The state stays, since a clean undoes neither a failure nor what a task without outputs did elsewhere.
      if (states.get(task.name)) states.set(task.name, { ...NO_RESULT, failed, caveat: 'it was cleaned' });
      await registry.releaseFailure(task.name);
    } finally {
      unlock();
    }
  }
  if (request.cache) {
    const identities = new Set(tasks.map((task) => digestsOf(task, plan.workspace).identity));
    await evict(store, (holdings) => holdings.filter(({ identity }) => identities.has(identity)));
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
  const seen = seenInContainers(plan);
  const trees = tasks.filter(({ definition }) => seen.has(definition)).flatMap(exportedPaths);
  if (inContainers.length || named.length || trees.length) {
    try {
      const runtime = await runtimes.containers(plan.target);
      await runtime.volumes.remove({
        tasks: inContainers.map(({ name }) => name),
        unexportedPaths: tasks.flatMap(unexportedPaths),
        named,
        trees,
      });
    } catch (error) {
      result.notes.push(`volumes were not removed: ${messageOf(error)}`);
    }
  }
  return result;
}

/** The tasks of the project whose outputs a container may have been given. */
function seenInContainers({ projectPaths }: Plan): Set<TaskDefinition> {
  const seen = new Set(
    projectPaths.works.flatMap((work) => (work.kind === 'task' && work.image ? work.definition : [])),
  );
  for (const each of seen) for (const { target } of each.deps) seen.add(target);
  return seen;
}

export function namedVolumes(plan: Plan, services: ServiceDefinition[]): string[] {
  const forms = services.map((definition) => plan.work(definition).form);
  return forms.flatMap((form) =>
    form.type === 'container' ? form.volumes.flatMap(({ name, isKept }) => (name && !isKept ? name : [])) : [],
  );
}
