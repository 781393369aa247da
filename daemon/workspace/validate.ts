import { allDefinitions } from '../analysis/analyse';
import type { Model } from '../analysis/model';
import { distinctProblems, type Problem } from '../analysis/problem';
import { resolve } from '../analysis/resolve';
import type { Outside } from '../analysis/variables';

/** All that is wrong with a project. `swage validate` and the editor both show exactly this. */
export function problemsOf(model: Model, outside: Outside): Problem[] {
  const works = allDefinitions(model).map((definition) => resolve(model, definition, outside));
  // Whether a variable is set depends on who asks, and is no fault of the file.
  const own = works.flatMap(({ problems }) => problems).filter(({ code }) => code !== 'unset-variable');
  return distinctProblems([...model.problems, ...own]);
}
