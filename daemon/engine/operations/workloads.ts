// What is running for a project: in its environment, and wherever its releases are.
import { EXIT_NOT_FOUND, UserError } from '../../../schema/errors';
import { WITHOUT_PODS, type Workload } from '../../../schema/reports';
import { lookUp } from '../../analysis/names';
import type { Parts } from '../parts';
import type { Plan } from '../plan/plan';
import { hasCluster, targetOf } from '../plan/service-target';
import { isRelease } from '../runtime/deployer';
import type { ContainerRuntime } from '../runtime/runtime';

export interface Running {
  workload: Workload;
  runtime: ContainerRuntime;
}

export async function listRunning(parts: Parts, plan: Plan): Promise<Running[]> {
  const { model, target } = plan;
  const releases = [...model.services.values()].map((definition) => plan.work(definition)).filter(isRelease);
  // An editor that is looking at Docker has not been asked to contact any cluster.
  const isReachable = (release: (typeof releases)[number]) =>
    target.caller.passive ? target.environment.kind === 'kubernetes' : hasCluster(release, target);
  const ofReleases = releases.filter(isReachable).map(async (release) => {
    const runtime = await parts.runtimes.containers(targetOf(release, target));
    return ((await runtime.deployer?.workloads(release)) ?? []).map((workload) => ({ workload, runtime }));
  });
  const [own, ...more] = await Promise.all([ofEnvironment(parts, plan), ...ofReleases]);
  const claimed = new Set(more.flat().map(({ workload }) => workload.id));
  return [...own.filter(({ workload }) => workload.kind !== 'other' || !claimed.has(workload.id)), ...more.flat()];
}

/** A project without containers needs no engine. */
async function ofEnvironment(parts: Parts, { model, target }: Plan): Promise<Running[]> {
  try {
    const runtime = await parts.runtimes.containers(target);
    return (await runtime.workloads()).map((workload) => ({ workload, runtime }));
  } catch (error) {
    const usesContainers = [...model.tasks.values(), ...model.services.values()].some(({ fields }) => fields.image);
    if ((target.caller.environment || usesContainers) && !parts.services.forwards.length) throw error;
    return [];
  }
}

/** A warm pod is nobody's to enter by its task's name: the next run must find it as the last one left it. */
export async function findRunning(
  parts: Parts,
  plan: Plan,
  name: string,
  kind?: 'task' | 'service',
): Promise<Running | undefined> {
  const all = (await listRunning(parts, plan)).filter(({ workload }) => workload.phase !== WITHOUT_PODS);
  const named = (wanted: 'task' | 'service') =>
    all.filter(
      ({ workload }) =>
        (kind ?? wanted) === wanted &&
        workload.kind === wanted &&
        workload.lifetime !== 'warm' &&
        workload.name === lookUp(plan.model.root, wanted, name).target?.name,
    );
  const candidates = [...named('task'), ...named('service'), ...all.filter(({ workload }) => workload.id === name)];
  return candidates.find(({ workload }) => workload.ready) ?? candidates[0];
}

export function noWorkload(name: string): UserError {
  return new UserError(`nothing named "${name}" is running`, { exitCode: EXIT_NOT_FOUND });
}
