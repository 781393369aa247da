// What is running for a project: in its environment, and wherever its releases are.

import { UserError } from '../../../schema/errors';
import { WITHOUT_PODS, type Workload } from '../../../schema/reports';
import { lookUp } from '../../analysis/names';
import { orTimeout } from '../../system/async';
import type { Plan } from '../plan/plan';
import { hasCluster, targetOf } from '../plan/service-target';
import { isRelease } from '../runtime/deployer';
import type { ContainerRuntime, Runtimes } from '../runtime/runtime';
import type { SecretFetcher } from '../secrets/fetcher';
import { type ServicePool, withForwardedPorts } from '../services/service-pool';

/** A cluster's own calls are repeated for a minute, which is longer than anybody waits for a list. */
const LIST_MS = 30_000;

export interface WorkloadUses {
  plan: Plan;
  runtimes: Runtimes;
  pool: ServicePool;
}

export interface Running {
  workload: Workload;
  runtime: ContainerRuntime;
}

/** With `only`, the clusters of other releases are left alone. */
export async function listRunning(uses: WorkloadUses, only?: string[]): Promise<Running[]> {
  const { plan, runtimes, pool } = uses;
  const { model, target } = plan;
  const releases = [...model.services.values()].map((definition) => plan.work(definition)).filter(isRelease);
  // An editor that is looking at Docker has not been asked to contact any cluster.
  const isReachable = (release: (typeof releases)[number]) =>
    target.caller.passive ? target.environment.kind === 'kubernetes' : hasCluster(release, target);
  const ofReleases = releases
    .filter((release) => isReachable(release) && (only?.includes(release.name) ?? true))
    .map(async (release) => {
      const runtime = await runtimes.containers(targetOf(release, target));
      return (runtime.kind === 'kubernetes' ? await inTime(runtime, runtime.deployer.workloads(release)) : []).map(
        (workload) => ({
          workload,
          runtime,
        }),
      );
    });
  const [own, ...more] = await Promise.all([ofEnvironment(uses), ...ofReleases]);
  const claimed = new Set(more.flat().map(({ workload }) => workload.id));
  const all = [...own.filter(({ workload }) => workload.kind !== 'other' || !claimed.has(workload.id)), ...more.flat()];
  return all.map(({ workload, runtime }) => ({ workload: withForwardedPorts(workload, runtime, pool), runtime }));
}

async function inTime({ id }: ContainerRuntime, list: Promise<Workload[]>): Promise<Workload[]> {
  const workloads = await orTimeout(LIST_MS, list);
  if (!workloads) throw new UserError(`${id} did not answer within ${LIST_MS / 1000}s`);
  return workloads;
}

/** A project without containers needs no engine. */
async function ofEnvironment({ plan: { model, target }, runtimes, pool }: WorkloadUses): Promise<Running[]> {
  try {
    const runtime = await runtimes.containers(target);
    return (await inTime(runtime, runtime.workloads.list())).map((workload) => ({ workload, runtime }));
  } catch (error) {
    const usesContainers = [...model.tasks.values(), ...model.services.values()].some(({ fields }) => fields.image);
    if (
      (target.caller.environment || usesContainers) &&
      !pool.forwards.length &&
      !runtimes.host.workloads.running.length
    )
      throw error;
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
  const nameOf = (wanted: 'task' | 'service') => lookUp(plan.model.root, wanted, name).target?.name ?? name;
  const isKnown = plan.model.services.has(nameOf('service')) || plan.model.tasks.has(nameOf('task'));
  let listed = await listRunning(uses, isKnown ? [nameOf('service')] : []);
  // A pod that is not in the environment may be any release's.
  if (!isKnown && !listed.some(({ workload }) => [workload.id, workload.name].includes(name)))
    listed = await listRunning(uses);
  const all = listed.filter(({ workload }) => workload.phase !== WITHOUT_PODS);
  const named = (wanted: 'task' | 'service') =>
    all.filter(
      ({ workload }) =>
        (kind ?? wanted) === wanted &&
        workload.kind === wanted &&
        workload.lifetime !== 'warm' &&
        workload.name === nameOf(wanted),
    );
  const candidates = [...named('task'), ...named('service'), ...all.filter(({ workload }) => workload.id === name)];
  const found = candidates.find(({ workload }) => workload.ready) ?? candidates[0];
  // An earlier daemon may have given the service its secrets, and this one must know them to mask them.
  const service = found?.workload.kind === 'service' && plan.model.services.get(found.workload.name);
  if (service) await secrets.of(plan.work(service), signal);
  return found;
}
