import fs from 'node:fs';
import path from 'node:path';
import { type DocumentSymbol, SymbolKind } from 'vscode-languageserver';
import { roles } from '../../schema/values';
import type { Definition, Model } from '../analysis/model';
import type { Span } from '../analysis/problem';
import { alternatives } from '../analysis/text/located';
import { childOf, type YamlPair } from '../analysis/text/yaml-tree';
import type { AnalysedDocument } from './document';
import { scalarsIn } from './scalar-context';
import { rangeOf } from './uris';

const SECTION_KINDS: Record<string, SymbolKind> = {
  tasks: SymbolKind.Function,
  services: SymbolKind.Module,
  envs: SymbolKind.Variable,
  references: SymbolKind.Namespace,
  includes: SymbolKind.Namespace,
  environments: SymbolKind.Object,
  caches: SymbolKind.Object,
};
const MOST_WORKSPACE_SYMBOLS = 2000;

export function documentSymbolsOf({ model, file }: AnalysedDocument): DocumentSymbol[] {
  const symbolOf = ({ key, value }: YamlPair, kind: SymbolKind): DocumentSymbol => {
    const description = childOf(value, 'description')?.value;
    const end = key.at.start + file.text.slice(key.at.start, value.at.end).trimEnd().length;
    return {
      name: key.text.trim() || '""',
      detail: description?.kind === 'scalar' ? description.text.trim() : undefined,
      kind,
      range: rangeOf(model, { ...key.at, end: Math.max(end, key.at.end) }),
      selectionRange: rangeOf(model, key.at),
    };
  };
  return (file.tree.kind === 'map' ? file.tree.pairs : []).flatMap((section) => {
    const kind = Object.hasOwn(SECTION_KINDS, section.key.text) && SECTION_KINDS[section.key.text];
    const entries = section.value.kind === 'map' ? section.value.pairs : [];
    return kind
      ? { ...symbolOf(section, SymbolKind.Key), children: entries.map((entry) => symbolOf(entry, kind)) }
      : [];
  });
}

/** Those whose names hold the query's letters in order. */
export function workspaceSymbolsOf(
  models: Model[],
  query: string,
): { model: Model; definition: Definition; kind: SymbolKind }[] {
  const matches = (name: string) =>
    [...query.toLowerCase()].reduce((at, letter) => (at < 0 ? at : name.indexOf(letter, at) + 1 || -1), 0) >= 0;
  return models
    .flatMap((model) =>
      [...model.tasks.values(), ...model.services.values()].map((definition) => ({ model, definition })),
    )
    .filter(({ definition }) => matches(definition.name.toLowerCase()))
    .slice(0, MOST_WORKSPACE_SYMBOLS)
    .map((found) => ({ ...found, kind: found.definition.kind === 'task' ? SymbolKind.Function : SymbolKind.Module }));
}

/** Paths that lead to a file. A reference to a folder leads to its build file. */
export function linksOf({ file, instances }: AnalysedDocument): { at: Span; file: string }[] {
  const [instance] = instances;
  return [...scalarsIn(file.tree)].flatMap(({ scalar, schema, isKey, path: keys }) => {
    if (!instance || !scalar.text || !schema || isKey) return [];
    const [role] = alternatives(schema).flatMap((option) => roles.get(option)?.role ?? []);
    if (role === 'build-file') {
      const linked = instance.links.get(keys[1] ?? '')?.target?.file.path;
      return linked ? { at: scalar.at, file: linked } : [];
    }
    const target =
      role === 'path' &&
      path.resolve(instance.directory, keys.includes('mounts') ? scalar.text.replace(/:(?!\\).*/, '') : scalar.text);
    return target && fs.existsSync(target) && fs.statSync(target).isFile() ? { at: scalar.at, file: target } : [];
  });
}
