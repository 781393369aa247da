// The places that name imported tasks and services, and the globs in `deps`. Such a place may stand for many.
import { allDefinitions } from '../analysis/analyse';
import type { Definition, Model } from '../analysis/model';
import type { Leaf } from '../analysis/text/located';

export interface ImportedName {
  written: Leaf;
  /** Its own key, a key that says more of it (in `turbo.json`, or an override), or an edge to it. */
  role: 'key' | 'configuration' | 'edge';
  targets: Set<Definition>;
}

const namesByModel = new WeakMap<Model, ImportedName[]>();

/** Each place once. What `Model.mentions` has is left out. */
export function importedNamesIn(model: Model): ImportedName[] {
  const known = namesByModel.get(model);
  if (known) return known;
  const byPlace = new Map<string, ImportedName>();
  const add = (role: ImportedName['role'], written: Leaf, target: Definition) => {
    const name = byPlace.get(placeOf(written)) ?? { written, role, targets: new Set() };
    // An edge that nobody wrote has the place of a key.
    if (target.imported?.transit || (role === 'edge' && name.role !== 'edge')) return;
    name.targets.add(target);
    byPlace.set(placeOf(written), name);
  };
  const definitions = allDefinitions(model);
  for (const definition of definitions.filter(({ imported }) => imported)) {
    if (hasOwnKey(definition)) add('key', definition.key, definition);
    for (const key of definition.imported?.configuredAt ?? []) add('configuration', key, definition);
  }
  const mentioned = new Set(model.mentions.map(({ written }) => written));
  for (const { key, deps, needs, imported } of definitions)
    for (const { written, target } of [...deps, ...needs])
      if ((imported || written.value.includes('*')) && !mentioned.has(written) && placeOf(written) !== placeOf(key))
        add('edge', written, target);
  namesByModel.set(model, [...byPlace.values()]);
  return importedNamesIn(model);
}

/** The one that a key stands for as a whole: its only target, or the group over the others. */
export function headOf(targets: Iterable<Definition>): Definition | undefined {
  const all = [...new Set(targets)];
  return all.length === 1 ? all[0] : all.find((each) => isGroup(each) && all.filter(isGroup).length === 1);
}

/** A group that the root's manifest does not name borrows the place of one member's script, or of `turbo.json`. */
function hasOwnKey(definition: Definition): boolean {
  // The key of a matrix's tasks is their group's.
  if (definition.kind === 'task' && definition.combination) return false;
  return !isGroup(definition) || definition.key.at.file === definition.instance.file.path;
}

function isGroup({ kind, fields }: Definition): boolean {
  return kind === 'task' && !fields.cmds && !fields.build;
}

function placeOf({ at }: Leaf): string {
  return `${at.file} ${at.start}`;
}
