import { variablesOf } from './instances';
import { LIMITS } from './limits';
import type { Definition, TaskDefinition, Variable } from './model';
import { error, type Problem, warning } from './problem';
import { isExtending } from './variables/references';

export const JOINED_LISTS = [
  'cmds',
  'src',
  'generates',
  'reports',
  'mounts',
  'secrets',
  'passEnv',
  'inputEnv',
  'bin',
] as const;

/** Lays each task over its base, bases first. Afterwards a definition holds all that it inherits. */
export function applyExtends(tasks: Iterable<TaskDefinition>): void {
  const depths = new Map<TaskDefinition, number>();
  for (const start of tasks) {
    const chain = new Set<TaskDefinition>();
    for (let task: TaskDefinition | undefined = start; task && !depths.has(task); task = task.base) {
      chain.add(task);
      if (task.base && chain.has(task.base)) breakCircle(task, [...chain]);
    }
    for (const task of [...chain].reverse()) {
      const depth = task.base ? (depths.get(task.base) ?? 0) + 1 : 0;
      depths.set(task, depth);
      if (depth > LIMITS.extendDepth) {
        task.problems.push(error('limit', task.key.at, `"extend" may be chained ${LIMITS.extendDepth} deep`));
      } else if (task.base) {
        inherit(task, task.base);
      }
    }
  }
}

/** Root `envs` lie below the definition's own; root `labels` stand beside them. */
export function addRootEntries(definition: Definition): void {
  const { instance, fields } = definition;
  definition.variables = new Map(instance.variables);
  for (const own of variablesOf(fields.envs ?? [], instance))
    definition.variables.set(own.key.value, laidOver(own, instance.variables.get(own.key.value)));
  if (definition.kind === 'task')
    for (const each of definition.combination ?? []) definition.variables.set(each.key.value, each);
  for (const { key, value } of [...(instance.file.content.labels ?? []), ...(fields.labels ?? [])]) {
    const values = definition.labels.get(key.value) ?? [];
    if (!values.includes(value.value)) definition.labels.set(key.value, [...values, value.value]);
  }
}

/** A task and its base may both add to a root variable that adds to itself, and that one counts once. */
function laidOver(upper: Variable, lower: Variable | undefined): Variable {
  if (!lower) return upper;
  for (let each: Variable | undefined = lower; each && isExtending(each); each = each.hides)
    if (each.value === upper.value) return lower;
  return { ...upper, hides: upper.hides ? laidOver(upper.hides, lower) : lower };
}

function breakCircle(last: TaskDefinition, chain: TaskDefinition[]): void {
  const circle = [last, ...chain.slice(chain.indexOf(last.base ?? last))].map((task) => task.name);
  last.problems.push(
    error('cycle', (last.fields.extend ?? last.key).at, `tasks extend each other: ${circle.join(' → ')}`),
  );
  last.base = undefined;
}

function inherit(task: TaskDefinition, base: TaskDefinition): void {
  const own = task.fields;
  const reset = new Set<string>(own.reset?.map(({ value }) => value));
  const inherited = Object.entries(base.fields).filter(
    ([key]) => !reset.has(key) && key !== 'reset' && key !== 'template',
  );
  const fields: Record<string, unknown> = { ...Object.fromEntries(inherited), ...own };
  for (const key of JOINED_LISTS) {
    if (own[key] && base.fields[key] && !reset.has(key)) fields[key] = [...base.fields[key], ...own[key]];
  }
  task.fields = fields as typeof own;

  if (!reset.has('deps')) task.deps = [...base.deps, ...task.deps];
  // It lacks the sources that stand in for such a dep in the key.
  if (base.imported && !task.imported) task.deps = task.deps.map(({ isOrderOnly: _, ...edge }) => edge);
  if (!reset.has('needs')) task.needs = [...base.needs, ...task.needs];
  if (!reset.has('envs')) {
    const variables = new Map(base.variables);
    for (const [name, variable] of task.variables) variables.set(name, laidOver(variable, variables.get(name)));
    task.variables = variables;
  }
  if (!reset.has('labels')) task.labels = new Map([...base.labels, ...task.labels]);
  // An unknown name in a list that is reset is not this task's problem.
  const needs = base.fields.needs?.map((need) => ('service' in need ? need.service : need));
  const dropped = [...((reset.has('deps') && base.fields.deps) || []), ...((reset.has('needs') && needs) || [])];
  const isInherited = ({ severity, at }: Problem) => severity === 'error' && !dropped.some((name) => name.at === at);
  task.problems.push(...base.problems.filter(isInherited));

  if (own.extend && own.cmds?.length && base.fields.cmds?.length && !reset.has('cmds')) {
    const message = `the commands of "${own.extend.value}" run first, then this task's own. To replace them, add "reset: [cmds]"`;
    task.problems.push(warning('inherited-cmds', own.extend.at, message, { owner: task.key.at }));
  }
}
