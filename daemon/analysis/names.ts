import type { Definition, Instance, Link, Model, ServiceDefinition, TaskDefinition } from './model';
import { fits } from './variables/inherited';

type Kind = Definition['kind'];
export type DefinitionOf<K extends Kind> = K extends 'task' ? TaskDefinition : ServiceDefinition;

interface Lookup<K extends Kind> {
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
    const link = linkAtStartOf(rest, instance);
    if (!link) break;
    via.push(link);
    instance = link.target;
    rest = rest.slice(link.prefix.value.length + 1);
  }
  return { target: undefined, via };
}

/** The prefix of a glob's match may hold a colon. */
function linkAtStartOf(name: string, { links }: Instance): Link | undefined {
  for (let colon = name.indexOf(':'); colon >= 0; colon = name.indexOf(':', colon + 1)) {
    const link = links.get(name.slice(0, colon));
    if (link) return link;
  }
  return undefined;
}

export function isTemplate(definition: Definition): boolean {
  return definition.kind === 'task' && !!definition.isTemplate;
}

/** Those whose names fit a pattern, in which `*` stands for any text. Templates never do. */
export function matching<D extends Definition>(pattern: string, byName: Iterable<[string, D]>): D[] {
  const found = new Set<D>();
  for (const [name, definition] of byName) if (fits(pattern, name) && !isTemplate(definition)) found.add(definition);
  return [...found];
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

type Setting<Key extends 'secretProviders' | 'secretAccounts'> = NonNullable<Instance['file']['content'][Key]>[number];

/** A provider or account by name, or else the default account: that of the file itself, or of the one nearest the root. */
export function settingOf<Key extends 'secretProviders' | 'secretAccounts'>(
  model: Model,
  from: Instance,
  key: Key,
  name: string | undefined,
) {
  for (const instance of [from, ...model.instances]) {
    const entries: Setting<Key>[] = instance.file.content[key] ?? [];
    const entry = entries.find((each) =>
      name === undefined ? 'default' in each.value && each.value.default?.value : each.key.value === name,
    );
    if (entry) return { instance, fields: entry.value as Setting<Key>['value'] };
  }
  return undefined;
}
