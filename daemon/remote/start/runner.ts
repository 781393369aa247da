// Whether a request is for a worker, and in which environment.

import { UserError } from '../../../schema/errors';
import type { RunRequest } from '../../../schema/protocol';
import { runnerOf } from '../../analysis/keys/runner';
import { membersOf } from '../../analysis/members';
import type { Definition, Model } from '../../analysis/model';
import { planFor } from '../../engine/plan/requests';

const hasRunners = new WeakMap<Model, boolean>();

/** The request as a worker is to get it, or undefined if it is for this machine. */
export function asRemote(model: Model, request: RunRequest): RunRequest | undefined {
  if (!hasRunners.has(model)) hasRunners.set(model, [...model.tasks.values()].some(runnerNameOf));
  if (request.remote === false || !hasRunners.get(model)) return request.remote ? request : undefined;
  const { caller } = request;
  if (request.remote && caller.environment) return request;

  const plan = planFor(model, { ...request, remote: false });
  const named = plan.tasks.filter(({ definition, isGroup }) => !isGroup && runnerNameOf(definition));
  const [first] = named;
  if (!first) return request.remote ? request : undefined;
  const runner = runnerNameOf(first.definition);
  const other = named.find(({ definition }) => runnerNameOf(definition) !== runner);
  if (other && !caller.environment)
    throw new UserError(
      `${first.name} and ${other.name} name different runners, and a run has one. Run them apart, or choose with --env`,
    );
  // Its deps go where a task goes, but no task is moved for the sake of a dep.
  const asked = membersOf(plan.targets.map(({ definition }) => definition));
  const local = asked.find((each) => !runnerNameOf(each) && !(each.kind === 'task' && plan.work(each).isGroup));
  if (local && !request.remote)
    throw new UserError(
      `${first.name} has the runner "${runner}", and ${local.name} has none. Pass --remote or --no-remote to say where both run`,
    );
  return { ...request, remote: true, caller: { ...caller, environment: caller.environment ?? runner } };
}

/** Where to look for a project's remote runs if the caller names no environment. */
export function onlyRunnerOf(model: Model): string | undefined {
  const [runner, other] = new Set([...model.tasks.values()].flatMap((task) => runnerNameOf(task) ?? []));
  return other ? undefined : runner;
}

function runnerNameOf(definition: Definition): string | undefined {
  return runnerOf(definition)?.value;
}
