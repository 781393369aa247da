import { EXIT_NOT_FOUND, UserError } from '../../schema/errors';
import { addToGroup } from '../../schema/groups';
import { inOrder, withDependents } from './graph';
import type { Definition, Model } from './model';
import { type DefinitionOf, lookUp } from './names';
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
  if (selection.names?.length) return [...new Set(selection.names.map((name) => findByName(model, kind, name)))];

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

export function findByName<K extends Definition['kind']>(model: Model, kind: K, name: string): DefinitionOf<K> {
  const [same, other] = kind === 'task' ? [model.tasks, model.services] : [model.services, model.tasks];
  const found = (same.get(name) as DefinitionOf<K> | undefined) ?? lookUp(model.root, kind, name).target;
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
