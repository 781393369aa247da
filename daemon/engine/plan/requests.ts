import type { Caller, RunRequest } from '../../../schema/protocol';
import type { Model } from '../../analysis/model';
import { refuseErrors } from '../../analysis/positions';
import { type Selection, select } from '../../analysis/select';
import { Plan } from './plan';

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
