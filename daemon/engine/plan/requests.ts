import { EXIT_NOT_FOUND, UserError } from '../../../schema/errors';
import type { Caller, RunRequest } from '../../../schema/protocol';
import { debugObstacleOf } from '../../analysis/keys/debug';
import type { Definition, Model } from '../../analysis/model';
import { type Selection, select } from '../../analysis/select';
import { refuseErrors } from '../../analysis/text/positions';
import { goalOf, Plan } from './plan';

/** For commands that need a plan but run no task. */
export function defaultRequest(caller: Caller): RunRequest {
  return { caller, concurrency: 4, args: [] };
}

/** The selected tasks with their deps. An unset variable is no obstacle to cleaning or storing. */
export function planOfSelection(model: Model, request: Selection & { caller: Caller }): Plan {
  refuseErrors(model, model.problems);
  return new Plan(model, defaultRequest(request.caller), select(model, 'task', request));
}

/** For commands that need only the environment, and to resolve things one by one. */
export function emptyPlan(model: Model, caller: Caller): Plan {
  return new Plan(model, defaultRequest(caller), []);
}

/** Refuses a request that cannot be carried out as written. An unset variable fails only its own task. */
export function planFor(model: Model, request: RunRequest): Plan {
  refuseErrors(model, model.problems);
  const goal = goalOf(request).kind;
  const kind = goal === 'run' ? 'task' : 'service';
  const isWanted = ({ fields }: Definition) => goal !== 'package' || request.names?.length || fields.image;
  const isChosen = goal === 'up' && !request.names?.length ? byProfiles(model, request) : () => true;
  const targets = select(model, kind, request).filter(isWanted).filter(isChosen);
  // A file that is too broken to name a service must not pass for one that has none.
  if (goal === 'up' && !targets.length) refuseErrors(model, model.importProblems);
  const isFiltered = request.filter?.length || request.exclude?.length;
  if (!targets.length && (isFiltered || goal !== 'up')) {
    const lack = `the build file has no ${kind}s${goal === 'package' ? ' with an image' : ''}`;
    throw new UserError(isFiltered ? `no ${kind} matches the filters` : lack, { exitCode: EXIT_NOT_FOUND });
  }
  if (request.debug) refuseUndebuggable(targets, request);
  const plan = new Plan(model, request, targets);
  refuseErrors(
    model,
    plan.problems.filter(({ code }) => code !== 'unset-variable'),
  );
  return plan;
}

function byProfiles({ root }: Model, { profiles, caller }: RunRequest): (definition: Definition) => boolean {
  const name = 'COMPOSE_PROFILES';
  const listed = caller.set[name] ?? caller.env[name] ?? root.dotenv.get(name)?.text ?? '';
  const chosen = profiles ?? listed.split(',').map((each) => each.trim());
  return (definition) => {
    const own = definition.kind === 'service' ? definition.fields.profiles : undefined;
    return !own?.length || chosen.includes('*') || own.some(({ value }) => chosen.includes(value));
  };
}

function refuseUndebuggable([target, ...others]: Definition[], request: RunRequest): void {
  if (!target || others.length) throw new UserError('name one task or service to debug');
  if (request.watch || request.package) throw new UserError('a debug run can neither watch nor package');
  const obstacle = debugObstacleOf(target);
  if (obstacle) throw new UserError(`${target.name} cannot be debugged, because ${obstacle}`);
}

/** For the run's record. */
export function titleOf({ request, goal }: Plan): string {
  const filters = [
    ...(request.filter ?? []).map((label) => `-f ${label}`),
    ...(request.exclude ?? []).map((label) => `-e ${label}`),
  ];
  const selection = (request.names?.length ? request.names : filters).join(' ');
  if (request.debug) return `debug ${selection}`;
  if (request.only) return `${selection} --affected`.trim();
  return goal.kind === 'run' ? selection || '--all' : `${goal.kind} ${selection}`.trim();
}
