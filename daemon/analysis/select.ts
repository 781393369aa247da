import { EXIT_NOT_FOUND, UserError } from '../../schema/errors';
import { addToGroup } from '../../schema/groups';
import { inOrder, withDependents } from './graph';
import type { Definition, Model } from './model';
import { type DefinitionOf, isTemplate, lookUp, matching, visibleFrom } from './names';
import { closest, didYouMean } from './problem';

export interface Selection {
  names?: string[];
  /** Each is `key=value`. Both are ignored when there are names. */
  filter?: string[];
  exclude?: string[];
}

/** What is named, or else everything of that kind that passes the label filters. */
export function select<K extends Definition['kind']>(model: Model, kind: K, selection: Selection): DefinitionOf<K>[] {
  const [wanted, unwanted] = [labelFilters(selection.filter), labelFilters(selection.exclude)];
  if (selection.names?.length) return [...new Set(selection.names.flatMap((name) => findAll(model, kind, name)))];

  const has = ({ labels }: Definition, [key, values]: [string, string[]]) =>
    labels.get(key)?.some((value) => values.includes(value));
  const all = [...model.tasks.values(), ...model.services.values()];
  const excluded = withDependents(
    all.filter((definition) => unwanted.some((label) => has(definition, label))),
    all,
  );
  return all.filter(
    (definition): definition is DefinitionOf<K> =>
      definition.kind === kind && !excluded.has(definition) && wanted.every((label) => has(definition, label)),
  );
}

/** The tasks and services that pass the label filters, and all that they reach. */
export function selectWithDeps(model: Model, { filter, exclude }: Selection): Definition[] {
  const roots = (['task', 'service'] as const).flatMap((kind) => select(model, kind, { filter, exclude }));
  const reached = inOrder(roots);
  const inits = reached.flatMap((each) => (each.kind === 'service' && each.init ? each.init.target : []));
  return [...new Set([...reached, ...inits])];
}

/** What has this name, or else all that fit it as a glob. */
function findAll<K extends Definition['kind']>(model: Model, kind: K, name: string): DefinitionOf<K>[] {
  if (!name.includes('*') || exactly(model, kind, name)) return [findByName(model, kind, name)];
  const found = fitting(model, kind, name);
  if (found.length) return found;
  throw new UserError(`no ${kind} matches "${name}". "swage ls" lists what there is.`, { exitCode: EXIT_NOT_FOUND });
}

/** The same for a command that takes tasks and services alike. */
export function namesMatching(model: Model, name: string): string[] {
  const kinds = ['task', 'service'] as const;
  if (kinds.some((kind) => exactly(model, kind, name))) return [name];
  const names = new Set(kinds.flatMap((kind) => fitting(model, kind, name).map((each) => each.name)));
  if (names.size) return [...names];
  throw new UserError(`no task or service matches "${name}"`, { exitCode: EXIT_NOT_FOUND });
}

function byNameOf<K extends Definition['kind']>(model: Model, kind: K) {
  return (kind === 'task' ? model.tasks : model.services) as Map<string, DefinitionOf<K>>;
}

function exactly<K extends Definition['kind']>(model: Model, kind: K, name: string): DefinitionOf<K> | undefined {
  return byNameOf(model, kind).get(name) ?? lookUp(model.root, kind, name).target;
}

function fitting<K extends Definition['kind']>(model: Model, kind: K, pattern: string): DefinitionOf<K>[] {
  return matching(pattern, [...byNameOf(model, kind), ...visibleFrom(model.root, kind)]);
}

export function findByName<K extends Definition['kind']>(model: Model, kind: K, name: string): DefinitionOf<K> {
  const [same, other] = kind === 'task' ? [model.tasks, model.services] : [model.services, model.tasks];
  const found = exactly(model, kind, name);
  if (found && isTemplate(found))
    throw new UserError(`"${name}" is a template. Name a task that extends it.`, { exitCode: EXIT_NOT_FOUND });
  if (found) return found;
  const otherKind = kind === 'task' ? ` It is a service: start it with "swage up ${name}".` : ' It is a task.';
  const hint = other.has(name)
    ? otherKind
    : didYouMean(closest(name, same.keys())) || ' "swage ls" lists what there is.';
  throw new UserError(`no ${kind} "${name}".${hint}`, { exitCode: EXIT_NOT_FOUND });
}

function labelFilters(filters: string[] = []): [string, string[]][] {
  const valuesByKey = new Map<string, string[]>();
  for (const filter of filters) {
    const [, key, value = ''] = /^([^=]+)=(.*)$/s.exec(filter) ?? [];
    if (!key) throw new UserError(`"${filter}" is not a label filter. Write key=value.`);
    addToGroup(valuesByKey, key, value);
  }
  return [...valuesByKey];
}
