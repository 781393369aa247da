// What is running for a project: in its environment, and wherever its releases are.

import { WITHOUT_PODS, type Workload } from '../../../schema/reports';
import { lookUp } from '../../analysis/names';
import type { Plan } from '../plan/plan';
import { hasCluster, targetOf } from '../plan/service-target';
import { isRelease } from '../runtime/deployer';
import type { ContainerRuntime, Runtimes } from '../runtime/runtime';
import type { SecretFetcher } from '../secrets/fetcher';
import type { ServicePool } from '../services/service-pool';

export interface WorkloadUses {
  plan: Plan;
  runtimes: Runtimes;
  pool: ServicePool;
}

export interface Running {
  workload: Workload;
  runtime: ContainerRuntime;
}

export async function listRunning(uses: WorkloadUses): Promise<Running[]> {
  const { plan, runtimes } = uses;
  const { model, target } = plan;
  const releases = [...model.services.values()].map((definition) => plan.work(definition)).filter(isRelease);
  // An editor that is looking at Docker has not been asked to contact any cluster.
  const isReachable = (release: (typeof releases)[number]) =>
    target.caller.passive ? target.environment.kind === 'kubernetes' : hasCluster(release, target);
  const ofReleases = releases.filter(isReachable).map(async (release) => {
    const runtime = await runtimes.containers(targetOf(release, target));
    return (runtime.kind === 'kubernetes' ? await runtime.deployer.workloads(release) : []).map((workload) => ({
      workload,
      runtime,
    }));
  });
  const [own, ...more] = await Promise.all([ofEnvironment(uses), ...ofReleases]);
  const claimed = new Set(more.flat().map(({ workload }) => workload.id));
  return [...own.filter(({ workload }) => workload.kind !== 'other' || !claimed.has(workload.id)), ...more.flat()];
}

/** A project without containers needs no engine. */
async function ofEnvironment({ plan: { model, target }, runtimes, pool }: WorkloadUses): Promise<Running[]> {
  try {
    const runtime = await runtimes.containers(target);
    return (await runtime.workloads.list()).map((workload) => ({ workload, runtime }));
  } catch (error) {
    const usesContainers = [...model.tasks.values(), ...model.services.values()].some(({ fields }) => fields.image);
    if ((target.caller.environment || usesContainers) && !pool.forwards.length) throw error;
    return [];
  }
}

/** Warm pods are left out, since the next run must find one as the last run left it. */
export async function findRunning(
  uses: WorkloadUses & { secrets: SecretFetcher },
  name: string,
  kind: 'task' | 'service' | undefined,
  signal: AbortSignal,
): Promise<Running | undefined> {
  const { plan, secrets } = uses;
  const all = (await listRunning(uses)).filter(({ workload }) => workload.phase !== WITHOUT_PODS);
  const named = (wanted: 'task' | 'service') =>
    all.filter(
      ({ workload }) =>
        (kind ?? wanted) === wanted &&
        workload.kind === wanted &&
        workload.lifetime !== 'warm' &&
        workload.name === lookUp(plan.model.root, wanted, name).target?.name,
    );
  const candidates = [...named('task'), ...named('service'), ...all.filter(({ workload }) => workload.id === name)];
  const found = candidates.find(({ workload }) => workload.ready) ?? candidates[0];
  // An earlier daemon may have given the service its secrets, and this one must know them to mask them.
  const service = found?.workload.kind === 'service' && plan.model.services.get(found.workload.name);
  if (service) await secrets.of(plan.work(service), signal);
  return found;
}
