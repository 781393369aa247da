import { EXIT_NOT_FOUND, UserError } from '../../../schema/errors';
import type { Request, Result } from '../../../schema/protocol';
import type { Model } from '../../analysis/model';
import { lookUp } from '../../analysis/names';
import { closest, didYouMean } from '../../analysis/problem';
import type { Service, Task, Work } from '../../analysis/resolved';
import { refuseErrors } from '../../analysis/text/positions';
import { Plan } from '../plan/plan';
import { defaultRequest, emptyPlan, planFor } from '../plan/requests';
import { runtimeOf } from '../plan/service-target';
import type { Scheduler } from '../run/scheduler';
import type { Watches } from '../run/watches';
import type { Runtimes } from '../runtime/runtime';
import { type ServicePool, serviceId } from '../services/service-pool';

interface Uses {
  model: Model;
  pool: ServicePool;
  runtimes: Runtimes;
  schedulers: Set<Scheduler>;
  watches: Watches;
  startRun(plan: Plan, options: { restart: string }): Scheduler;
}

/** Begins the restart. What runs is stopped only once its deps have succeeded. */
export async function restart(
  uses: Uses,
  { caller, name, kind }: Request<'work.restart'>,
): Promise<Result<'work.restart'>> {
  const { model } = uses;
  refuseErrors(model, model.problems);
  const plan = emptyPlan(model, caller);
  const task = kind === 'service' ? undefined : lookUp(model.root, 'task', name).target;
  const service = kind === 'task' ? undefined : lookUp(model.root, 'service', name).target;
  const ofTask = task?.fields.continuous?.value && restartTask(uses, plan, plan.work(task));
  if (ofTask) return { kind: 'task', name: task.name, run: ofTask.run.id };
  if (service)
    return { kind: 'service', name: service.name, run: (await restartService(uses, plan, plan.work(service))).run.id };

  if (task?.fields.continuous?.value)
    throw new UserError(`${name} is not running. Start it with "swage run ${name}".`, { exitCode: EXIT_NOT_FOUND });
  if (task) throw new UserError(`${name} is not continuous. To run it again, use "swage run --force ${name}".`);
  const continuous = [...model.tasks.values()].filter(({ fields }) => fields.continuous?.value);
  const hint = didYouMean(closest(name, [...model.services.keys(), ...continuous.map((each) => each.name)]));
  throw new UserError(`no service or task "${name}".${hint}`, { exitCode: EXIT_NOT_FOUND });
}

function restartTask(uses: Uses, plan: Plan, task: Task): Scheduler | undefined {
  const ofProject = [...uses.schedulers].filter(
    (each) => each.uses.plan.request.caller.file === plan.request.caller.file,
  );
  const [running] = ofProject.filter((scheduler) => scheduler.restartTask(task.name));
  return running ?? restartInWatch(uses, plan, task);
}

async function restartService(uses: Uses, plan: Plan, service: Service): Promise<Scheduler> {
  const { model, request, target } = plan;
  const { name } = service;
  const id = serviceId(await runtimeOf(service, target, uses.runtimes), name);
  if (uses.pool.handlingOf(id, name)?.isDebugged)
    throw new UserError(`${name} is being debugged. Restart it from the editor's debug toolbar.`);
  const round = restartInWatch(uses, plan, service);
  if (round) return round;
  const again = { ...defaultRequest(request.caller), terminal: uses.pool.handlingOf(id, name)?.terminal };
  const upPlan = planFor(model, { ...again, names: [name], up: true });
  // One that a run has started must still end with that run.
  const forRun = () => new Plan(model, { ...again, names: [`restart ${name}`] }, [service.definition]);
  return uses.startRun(uses.pool.isOfRun(id) ? forRun() : upPlan, { restart: name });
}

function restartInWatch({ watches }: Uses, { request, target }: Plan, work: Work): Scheduler | undefined {
  const isOnHost = work.kind === 'task' ? !work.image : work.form.type === 'host';
  for (const watch of watches.all) {
    const isHere = isOnHost || watch.status.environment === target.environment.name;
    const round = isHere && watch.request.caller.file === request.caller.file && watch.restart(work);
    if (round) return round;
  }
  return undefined;
}
