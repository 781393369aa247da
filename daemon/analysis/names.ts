import type { Definition, Instance, Link, ServiceDefinition, TaskDefinition } from './model';

type Kind = Definition['kind'];
export type DefinitionOf<K extends Kind> = K extends 'task' ? TaskDefinition : ServiceDefinition;

export interface Lookup<K extends Kind> {
  target: DefinitionOf<K> | undefined;
  via: Link[];
}

/** Resolves a name as written in `from`: a local name first, then by its first prefix. */
export function lookUp<K extends Kind>(from: Instance, kind: K, name: string): Lookup<K> {
  const via: Link[] = [];
  let instance: Instance | undefined = from;
  let rest = name;
  while (instance) {
    const target = definitionsOf(instance, kind).get(rest);
    if (target) return { target, via };
    const colon = rest.indexOf(':');
    const link: Link | undefined = colon < 0 ? undefined : instance.links.get(rest.slice(0, colon));
    if (link) via.push(link);
    instance = link?.target;
    rest = rest.slice(colon + 1);
  }
  return { target: undefined, via };
}

/** Everything that `from` can name, each under its shortest name. */
export function visibleFrom<K extends Kind>(from: Instance, kind: K): Map<string, DefinitionOf<K>> {
  const visible = new Map<string, DefinitionOf<K>>();
  const prefixes = new Map([[from, '']]);
  for (const [instance, prefix] of prefixes) {
    for (const [name, definition] of definitionsOf(instance, kind)) {
      if (!visible.has(prefix + name)) visible.set(prefix + name, definition);
    }
    for (const [name, { target }] of instance.links) {
      if (target && !prefixes.has(target)) prefixes.set(target, `${prefix}${name}:`);
    }
  }
  return visible;
}

export function definitionsOf<K extends Kind>(instance: Instance, kind: K): Map<string, DefinitionOf<K>> {
  return (kind === 'task' ? instance.tasks : instance.services) as Map<string, DefinitionOf<K>>;
}
