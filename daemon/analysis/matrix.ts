import { LIMITS } from './limits';
import type { Model, TaskDefinition, Variable } from './model';
import { lookUp } from './names';
import { error, type Problem } from './problem';
import type { Entry, Leaf } from './text/located';
import { withLiterals } from './variables/references';

type Axis = Entry<Leaf[]>;

/** Declares a task for each combination of a `matrix`. The task that was written becomes the group over them. */
export function expandMatrices(model: Model): void {
  // All are found first, since a group no longer has the keys that another task inherits.
  const found = [...model.tasks.values()].flatMap((task) => {
    const axes = matrixOf(task);
    return axes?.length ? [{ task, axes }] : [];
  });
  for (const { task, axes } of found) expand(model, task, axes);
}

/** Its own, or that of its nearest base. */
function matrixOf(start: TaskDefinition): Axis[] | undefined {
  let task: TaskDefinition | undefined = start;
  for (let depth = 0; task && depth <= LIMITS.extendDepth; depth++) {
    const { matrix, extend }: TaskDefinition['fields'] = task.fields;
    if (matrix || !extend) return matrix;
    const from: TaskDefinition['instance'] = task.imported?.by ?? task.instance;
    task = lookUp(from, 'task', withLiterals(extend.value, from.variables)).target;
  }
  return undefined;
}

function expand(model: Model, task: TaskDefinition, axes: Axis[]): void {
  const written = copyOf(task);
  const { at, description, labels } = task.fields;
  const members: TaskDefinition[] = [];
  const problems = [...problemsOf(axes, model)];
  const by = task.imported?.by ?? task.instance;
  for (const combination of problems.length ? [] : combinationsOf(axes, task)) {
    const suffix = combination.map(({ value }) => `:${value.value}`).join('');
    const member = { ...copyOf(written), name: task.name + suffix, combination };
    const localName = member.name.slice(by.prefix.length);
    const other = model.tasks.get(member.name) ?? by.tasks.get(localName);
    if (other) {
      const related = [{ at: other.key.at, message: 'the other' }];
      const place = (combination.at(-1)?.value ?? task.key).at;
      problems.push(error('conflict', place, `the matrix makes a second task "${localName}"`, { related }));
      continue;
    }
    model.tasks.set(member.name, member);
    by.tasks.set(localName, member);
    members.push(member);
  }
  model.templates.push(Object.assign(written, { isTemplate: true }));
  task.matrix = { written, members };
  task.fields = { at, description, labels } as TaskDefinition['fields'];
  task.deps = members.map((target) => ({ written: task.key, target }));
  task.needs = [];
  task.problems.push(...problems);
  task.imported &&= { by, written: task.imported.written, configuredAt: task.imported.configuredAt };
}

function copyOf(task: TaskDefinition): TaskDefinition {
  return { ...task, deps: [...task.deps], needs: [...task.needs], labels: new Map(), problems: [...task.problems] };
}

function* problemsOf(axes: Axis[], model: Model): Generator<Problem> {
  let count = 1;
  for (const { key, value: values } of axes) {
    count *= values.length;
    if (!values.length) yield error('invalid-value', key.at, `"${key.value}" needs at least one value`);
    if (count > LIMITS.combinations)
      return yield error('limit', key.at, `a matrix may have ${LIMITS.combinations} combinations`);
    if (model.tasks.size + count > LIMITS.linkedDefinitions)
      return yield error('limit', key.at, `no matrix may lead to more than ${LIMITS.linkedDefinitions} tasks in all`);
    const seen = new Set<string>();
    for (const { value, at } of values) {
      if (seen.has(value)) yield error('duplicate', at, `"${value}" is listed twice`);
      seen.add(value);
    }
  }
}

function combinationsOf(axes: Axis[], { instance: scope }: TaskDefinition): Variable[][] {
  let combinations: Variable[][] = [[]];
  for (const { key, value: values } of axes)
    combinations = combinations.flatMap((before) =>
      values.map((value) => [...before, { key, value: { ...value, isLiteral: true }, scope, isOfMatrix: true }]),
    );
  return combinations;
}
