import { UserError } from '../../../schema/errors';
import type { Request } from '../../../schema/protocol';
import type { Settings } from '../../../schema/settings';
import { inOrder } from '../../analysis/graph';
import type { Model, TaskDefinition } from '../../analysis/model';
import { lookUp } from '../../analysis/names';
import type { Work } from '../../analysis/resolved';
import { findByName } from '../../analysis/select';
import { refuseErrors } from '../../analysis/text/positions';
import { ignore } from '../../system/async';
import { CleanupStack } from '../../system/cleanup';
import type { OpenPlace } from '../places/open-place';
import type { PlaceRegistry } from '../places/registry';
import { Plan } from '../plan/plan';
import { enforcePolicy } from '../plan/policy';
import type { Forecast } from '../results/forecast';
import type { Attachment, AttachRequest } from '../runtime/places';
import type { Progress } from '../runtime/progress';
import { openSandboxPlace, type Preparation } from '../sandboxes/place';
import type { SecretFetcher } from '../secrets/fetcher';
import type { Holds } from '../services/service-leases';
import { releaseAll } from '../services/service-leases';
import type { WorkloadUses } from './workloads';
import { findRunning } from './workloads';

interface Uses extends WorkloadUses {
  secrets: SecretFetcher;
  registry: PlaceRegistry;
  /** The build files as they are. The plan may be of an earlier state, which serves to find what runs. */
  currentModel: Model;
  settings(): Settings;
  forecast(plan: Plan): Promise<Map<Work, Forecast>>;
  /** Starts a run whose services stay until `holds` lets them go. */
  startServices(plan: Plan, holds: Holds): Preparation;
}

/** Into whatever runs under that name; failing that, into a fresh sandbox of the task. */
export async function openShell(
  uses: Uses,
  { name, kind, container, sandbox, command, terminal }: Request<'stream.shell'>,
  output: AttachRequest['output'],
  progress: Progress,
): Promise<Attachment> {
  const { model } = uses.plan;
  const task = kind === 'service' ? undefined : lookUp(model.root, 'task', name).target;
  const service = kind === 'task' ? undefined : lookUp(model.root, 'service', name).target;
  const isOnHost = task && !task.fields.image && !service;
  if (isOnHost && sandbox)
    throw new UserError(`"${name}" runs on the host, so it has no container to make a sandbox of`);

  const { workloads } = uses.runtimes.host;
  const hostService =
    sandbox || task?.fields.image ? undefined : workloads.running.find((each) => each.name === (service?.name ?? name));
  if (hostService && kind !== 'task') return workloads.attach(hostService, container, { command, terminal, output });

  const running = sandbox || isOnHost ? undefined : await findRunning(uses, name, kind, progress.signal);
  const trouble = running?.workload.trouble;
  // In a pod, the other containers run while one crashes, unless that is an init container.
  const isOfAnother = container !== undefined && container !== trouble?.container;
  const othersRun = running?.workload.containers.includes(trouble?.container ?? '');
  if (trouble && trouble.kind !== 'unhealthy' && !(isOfAnother && othersRun))
    throw new UserError(`"${name}" has no running container to open a shell in: ${trouble.text}. Its log may say why.`);
  if (running) {
    const { runtime, workload } = running;
    return { ...(await runtime.workloads.attach(workload, container, { command, terminal, output })), workload };
  }
  if (service && !task?.fields.image)
    throw new UserError(`service "${name}" is not running. Start it with "swage up ${name}".`);

  refuseErrors(uses.currentModel, uses.currentModel.problems);
  const held = new CleanupStack(`the sandbox of ${name}`);
  uses.registry.addSandbox(held);
  try {
    const { place } = await openSandbox(uses, task ?? findByName(model, 'task', name), held, progress);
    const attachment = await place.attach?.({ command, terminal, output });
    if (!attachment) throw new UserError(`"${name}" has no container`);
    const exitCode = attachment.exitCode.finally(() => held.run());
    const close = async () =>
      void (await attachment
        .close()
        .then(() => exitCode)
        .catch(ignore));
    return { ...attachment, exitCode, close };
  } catch (error) {
    await held.run();
    throw error;
  }
}

/** The deps that a run would have put in place, were their outputs not lazy. */
async function deferredDepsOf({ plan: { model, request }, forecast }: Uses, task: TaskDefinition) {
  const plan = new Plan(model, request, [task]);
  const forecasts = plan.hasLazyOutputs ? [...(await forecast(plan))] : [];
  return forecasts.flatMap(([{ definition }, { mayWait }]) => (mayWait ? definition : []));
}

/** One that ends with its shell, and shares the workspace's services. */
async function openSandbox(
  uses: Uses,
  definition: TaskDefinition,
  held: CleanupStack,
  progress: Progress,
): Promise<OpenPlace> {
  const { model, request } = uses.plan;
  refuseErrors(
    model,
    inOrder([definition]).flatMap((each) => uses.plan.work(each).problems),
  );
  // Its services start in a run of their own, with whatever tasks they depend on.
  const needed = [...definition.needs.map(({ target }) => target), ...(await deferredDepsOf(uses, definition))];
  const plan = new Plan(model, { ...request, names: [`shell ${definition.name}`] }, needed);
  const task = plan.work(definition);
  enforcePolicy(task, plan, uses.settings());
  const holds: Holds = new Map();
  held.add(() => releaseAll(holds));
  return openSandboxPlace(uses.startServices(plan, holds), task, held, progress);
}
