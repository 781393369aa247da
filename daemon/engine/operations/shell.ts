import { randomUUID } from 'node:crypto';
import { UserError } from '../../../schema/errors';
import type { Request } from '../../../schema/protocol';
import { inOrder } from '../../analysis/graph';
import type { TaskDefinition } from '../../analysis/model';
import { lookUp } from '../../analysis/names';
import { refuseErrors } from '../../analysis/positions';
import { findByName } from '../../analysis/select';
import { abortable, ignore } from '../../system/async';
import type { Engine } from '../engine';
import { visibleItems } from '../places/copy-back';
import { specFor } from '../places/spec';
import { Plan } from '../plan/plan';
import { enforcePolicy } from '../plan/policy';
import { emptyPlan } from '../plan/requests';
import { Scheduler } from '../run/scheduler';
import type { Attachment, AttachRequest, Progress, ReachedService } from '../runtime/runtime';
import { learnSecretsOf } from '../secrets/fetcher';
import { findRunning } from './workloads';

type ShellRequest = Request<'stream.shell'>;

/** Into whatever runs under that name; failing that, into a fresh sandbox of the task. */
export async function openShell(
  engine: Engine,
  request: ShellRequest,
  output: AttachRequest['output'],
  progress: Progress,
): Promise<Attachment> {
  const { caller, name, kind, container, command, terminal } = request;
  const model = engine.project(caller.file).model();
  const task = kind === 'service' ? undefined : lookUp(model.root, 'task', name).target;
  const service = kind === 'task' ? undefined : lookUp(model.root, 'service', name).target;
  if (task && !task.fields.image && !service)
    throw new UserError(`"${name}" runs on the host, so it has no container to open a shell in`);

  const plan = emptyPlan(model, caller);
  const running = request.sandbox ? undefined : await findRunning(engine.parts, plan, name, kind);
  if (running) {
    await learnSecretsOf(running.workload, engine.parts, plan, progress.signal);
    return running.runtime.attach(running.workload, container, { command, terminal, output });
  }
  if (service && !task?.fields.image)
    throw new UserError(`service "${name}" is not running. Start it with "swage up ${name}".`);
  const definition = task ?? findByName(model, 'task', name);
  return openSandbox(engine, plan, definition, { command, terminal, output }, progress);
}

/** The task's image, files, variables and services, without its commands. Nothing comes back from it. */
async function openSandbox(
  engine: Engine,
  blank: Plan,
  definition: TaskDefinition,
  request: AttachRequest,
  progress: Progress,
): Promise<Attachment> {
  const { model } = blank;
  const undo: (() => Promise<unknown>)[] = [];
  const release = async () => {
    for (const step of undo.splice(0).reverse()) await step().catch(ignore);
  };
  try {
    refuseErrors(model, [...model.problems, ...inOrder([definition]).flatMap((each) => blank.work(each).problems)]);
    // Its services start in a run of their own, with whatever tasks they depend on.
    const services = definition.needs.map(({ target }) => target);
    const plan = new Plan(model, { ...blank.request, names: [`shell ${definition.name}`] }, services);
    const task = plan.work(definition);
    enforcePolicy(task, plan, engine.parts.settings());
    const round = new Scheduler(engine.parts, plan, { holds: new Map() });
    undo.push(() => round.services.releaseHolds());
    const {
      phase,
      services: records,
      tasks,
    } = await abortable(engine.complete(round), progress.signal).catch((reason) => {
      round.cancel();
      throw reason;
    });
    if (phase !== 'succeeded')
      throw new UserError([...records, ...tasks].find(({ error }) => error)?.error ?? 'its services did not start');

    const needs: ReachedService[] = [];
    for (const need of plan.needsOf(task)) {
      const lease = await round.services.lease(need.service);
      undo.push(() => lease.release());
      needs.push({ ...need, handle: await lease.ready });
    }
    const runtime = await engine.parts.runtimes.containers(plan.target);
    await runtime.identifyImage(task.image ?? '', { pull: false }, progress);
    const spec = await specFor(round, task, needs, progress);
    const place = await runtime.open({ ...spec, task, id: randomUUID(), isSandbox: true }, progress);
    undo.push(() => place.release());
    await place.files?.syncIn(await visibleItems(round.inspector, task), progress);
    const attachment = await place.attach?.(request);
    if (!attachment) throw new UserError(`"${task.name}" has no container`);
    const exitCode = attachment.exitCode.finally(release);
    return {
      ...attachment,
      exitCode,
      close: () =>
        attachment
          .close()
          .then(() => exitCode)
          .then(ignore, ignore),
    };
  } catch (error) {
    await release();
    throw error;
  }
}
