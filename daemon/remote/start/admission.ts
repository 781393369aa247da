// What a worker cannot do is refused before anything is sent.

import type { ClusterDefinition } from '../../../schema/environment';
import { UserError } from '../../../schema/errors';
import type { RunRequest } from '../../../schema/protocol';
import type { Settings } from '../../../schema/settings';
import type { Service, Task, Work } from '../../analysis/resolved';
import { refuseErrors } from '../../analysis/text/positions';
import { isHosted } from '../../engine/plan/hosted';
import type { Plan } from '../../engine/plan/plan';
import { enforcePolicy } from '../../engine/plan/policy';
import { placementOf } from '../../engine/runtime/placement';
import { WORKER_ACCOUNT } from '../../engine/runtime/remote';
import type { Target } from '../../engine/runtime/target';

/** Each needs its starter to stay. */
const LOCAL_ONLY: Partial<Record<keyof RunRequest, string>> = {
  watch: 'watch',
  up: 'leave services up',
  package: 'package',
  debug: 'be debugged',
  interactive: 'take input',
  keepFailed: 'keep a failed container',
};
const MOST_NAMED = 3;

export function clusterOf({ environment }: Target): ClusterDefinition {
  if (environment.kind !== 'kubernetes')
    throw new UserError(
      `remote runs are on a cluster, and ${environment.name ? `the environment "${environment.name}"` : 'the default environment'} is Docker. Name another with --env`,
    );
  if (environment.cluster.namespacePerWorkspace)
    throw new UserError(
      `remote runs share a namespace, and the environment "${environment.name}" has "namespacePerWorkspace"`,
    );
  return environment.cluster;
}

/** The plan's work with the init tasks of its services. */
export function worksOf(plan: Plan): Work[] {
  const works = new Set(plan.order);
  for (const work of works) {
    const init = work.definition.kind === 'service' && work.definition.init;
    for (const next of [...(init ? [plan.work(init.target)] : []), ...plan.prerequisitesOf(work)]) works.add(next);
  }
  return [...works];
}

export function admit(plan: Plan, settings: Settings): void {
  const cluster = clusterOf(plan.target);
  for (const [key, what] of Object.entries(LOCAL_ONLY))
    if (plan.request[key as keyof RunRequest])
      throw new UserError(`a remote run cannot ${what}. If a "runner" sends it there, --no-remote keeps it here`);
  // Here an unset variable can still be set.
  refuseErrors(plan.model, plan.problems);

  const works = worksOf(plan);
  const onHost = works.flatMap((work) =>
    work.kind === 'task' && work.commands.length && !work.image ? work.name : [],
  );
  if (onHost.length) {
    const names =
      onHost.slice(0, MOST_NAMED).join(', ') +
      (onHost.length > MOST_NAMED ? ` and ${onHost.length - MOST_NAMED} more` : '');
    throw new UserError(
      `${names} would run on the host, and a remote run has none. Give the environment "${plan.target.environment.name}" a "hostImage"`,
    );
  }
  for (const work of works) {
    const objection = work.kind === 'task' ? objectionToTask(work) : objectionToService(work, cluster);
    const { serviceAccount, podSpec } = placementOf(work, plan.target.environment);
    const hasAccount = [serviceAccount, podSpec?.serviceAccountName].includes(WORKER_ACCOUNT);
    if (objection || hasAccount)
      throw new UserError(
        `${work.name} cannot be part of a remote run: ${objection ?? `the account ${WORKER_ACCOUNT} is the worker's alone`}`,
      );
  }
  for (const work of works) {
    try {
      enforcePolicy(work, plan, settings);
    } catch (error) {
      throw new UserError(`${work.name}: ${(error as Error).message}`);
    }
  }
}

function objectionToTask(task: Task): string | undefined {
  if (task.build) return 'it builds an image, and a worker has no Docker. Push the image first, and name it';
  if (task.isInteractive) return 'it is interactive';
  const os = task.definition.fields.platform?.os?.value ?? 'linux';
  return isHosted(task) && os !== 'linux' ? `it runs only on the platform ${os}` : undefined;
}

function objectionToService({ form }: Service, { context }: ClusterDefinition): string | undefined {
  if (form.type === 'host') return 'it runs on this machine. Give it an image';
  if (form.type === 'release')
    return 'a release would outlast a lost worker. Deploy it with "swage up", and reach it with "selector"';
  const isElsewhere = form.type === 'forward' && (form.kubeconfig || (form.context ?? context) !== context);
  return isElsewhere ? 'it has a context or kubeconfig of its own, and a worker reaches only its cluster' : undefined;
}
