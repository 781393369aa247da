// The values that completion offers, by what a field stands for.
import fs from 'node:fs';
import path from 'node:path';
import { type CompletionItem, CompletionItemKind } from 'vscode-languageserver';
import { parse } from 'yaml';
import { PACKAGE_MANIFEST } from '../../schema/discovery';
import type { Role } from '../../schema/values';
import { allDefinitions } from '../analysis/analyse';
import { withDependents } from '../analysis/graph';
import { GITHUB_APP_VARIABLES, isGithubApp } from '../analysis/keys/github-app';
import type { Definition } from '../analysis/model';
import { isTemplate, settingOf, visibleFrom } from '../analysis/names';
import { childOf } from '../analysis/text/yaml-tree';
import { tryOrUndefined } from '../system/async';
import { kubeconfigFiles } from '../system/kubeconfig-files';
import type { Cursor } from './cursor';
import { type AnalysedDocument, definitionsAt } from './document';

export interface Candidate
  extends Pick<CompletionItem, 'label' | 'kind' | 'detail' | 'sortText' | 'filterText' | 'insertTextFormat'> {
  documentation?: string;
  insert?: string;
  /** What comes before the label in the value, such as the folders of a path. */
  lead?: string;
  /** Where it goes, if not in place of the word at the cursor. */
  range?: { start: number; end: number };
  /** There is more to offer once it has been taken. */
  leadsOn?: boolean;
}

const MOST_PATHS = 500;

export function candidatesFor(role: Role, document: AnalysedDocument, cursor: Cursor): Candidate[] {
  const { model, models } = document;
  const values = (labels: Iterable<string>): Candidate[] =>
    [...new Set(labels)].map((label) => ({ label, kind: CompletionItemKind.Value }));
  switch (role) {
    case 'task':
      return [...names(role, document, cursor.path), ...values(upwardNames(document, cursor.path))];
    case 'service':
      return names(role, document, cursor.path);
    case 'path':
    case 'build-file':
      return paths(cursor.path[0] === 'imports' ? 'import' : role, document, cursor.whole?.typed ?? cursor.typed);
    case 'image':
      return values(
        models
          .flatMap(allDefinitions)
          .flatMap(({ fields: { image } }) =>
            image && !(image.at.file === document.file.path && cursor.isUnder(image.at)) ? image.value : [],
          ),
      );
    case 'context':
      return values(kubeContexts(document, cursor));
    case 'cache':
      return values(model.caches.keys());
    case 'pool':
      return values(
        [...model.environments.values()].flatMap((each) =>
          each.kind === 'kubernetes' ? (each.fields.pools ?? []).map(({ key }) => key.value) : [],
        ),
      );
    case 'cluster':
      return values([...model.environments].flatMap(([name, { kind }]) => (kind === 'kubernetes' ? name : [])));
    case 'label':
      return [];
  }
}

/** The keys in use; with `key`, the values in use for it. */
export function labelCandidates({ models }: AnalysedDocument, key?: string): Candidate[] {
  const labels = models
    .flatMap(allDefinitions)
    .flatMap(({ labels: own }) => (key === undefined ? [...own.keys()] : (own.get(key) ?? [])));
  return [...new Set(labels)].filter(Boolean).map((label) => ({ label, kind: CompletionItemKind.Constant }));
}

/** Names only: a value from `.env` is never shown. */
export function variableCandidates(document: AnalysedDocument, keys: string[]): Candidate[] {
  const { instances, model } = document;
  const declared = [...definitionsAt(document, keys), ...instances].flatMap(({ variables }) => [...variables.keys()]);
  const origins = new Map(
    [...instances, model.root].flatMap(({ dotenv }) => [...dotenv.keys()]).map((name) => [name, '.env']),
  );
  for (const name of declared) origins.set(name, 'envs');
  return [...origins].map(([label, detail]) => ({ label, detail, kind: CompletionItemKind.Variable }));
}

/** The keys for `envs`, which are the entries of `.env`, or for `with`, which are those that the other file declares. */
export function variableKeys({ instances, model }: AnalysedDocument, keys: string[]): string[] {
  if (keys.at(-1) === 'env' && /^secret(Providers|Accounts)$/.test(keys[0] ?? '')) {
    const provider = settingOf(model, instances[0] ?? model.root, 'secretProviders', keys.at(-2) ?? '');
    return isGithubApp(provider?.fields.command.map(({ value }) => value) ?? []) ? GITHUB_APP_VARIABLES : [];
  }
  const names =
    keys.at(-1) === 'with'
      ? instances.flatMap(({ links }) => [...(links.get(keys[1] ?? '')?.target?.variables.keys() ?? [])])
      : [...instances, model.root].flatMap(({ dotenv }) => (keys.at(-1) === 'envs' ? [...dotenv.keys()] : []));
  return [...new Set(names)];
}

/** The keys of `tasks` or `services` that would override what the file imports: names, and then patterns. */
export function overrideCandidates(document: AnalysedDocument, section: string | undefined): Candidate[] {
  if (section !== 'tasks' && section !== 'services') return [];
  const imported = importedBy(document, section);
  const patterns = imported.length ? ['*', ...scriptNamesOf(imported).map((name) => `*:${name}`)] : [];
  return [
    ...imported.map(({ name, fields, imported }) => ({
      label: name.slice(imported?.by.prefix.length),
      kind: section === 'tasks' ? CompletionItemKind.Function : CompletionItemKind.Module,
      detail: (fields.description ?? fields.image)?.value.trim(),
    })),
    ...patterns.map((label) => ({ label, kind: CompletionItemKind.Operator, detail: 'Overrides all that it fits' })),
  ];
}

/** In the `deps` of a script's override, `^build` is that script of the packages that it depends on. */
function upwardNames(document: AnalysedDocument, keys: string[]): string[] {
  const isScript = keys[2] === 'deps' && definitionsAt(document, keys).some(({ imported }) => imported?.mainCommand);
  return isScript ? scriptNamesOf(importedBy(document, 'tasks')).map((name) => `^${name}`) : [];
}

function importedBy({ model, instances }: AnalysedDocument, section: 'tasks' | 'services'): Definition[] {
  return [...model[section].values()].filter(({ imported }) => imported && imported.by === instances[0]);
}

/** Of the scripts that go by their package's name. */
function scriptNamesOf(definitions: Definition[]): string[] {
  const scripts = definitions.filter(({ imported, name, key }) => imported?.mainCommand && name !== key.value);
  return [...new Set(scripts.map(({ key }) => key.value))];
}

function names(kind: Definition['kind'], document: AnalysedDocument, keys: string[]): Candidate[] {
  const owners = definitionsAt(document, keys);
  const barred = keys[2] === 'init' ? new Set<Definition>() : wouldCloseCycle(owners, allDefinitions(document.model));
  // In a file that is included from several places, a name must be safe in all of them.
  const [first = new Map<string, Definition>(), ...others] = document.instances.map(
    (instance): Map<string, Definition> => visibleFrom(instance, kind),
  );
  return [...first]
    .filter(([, definition]) => keys[2] === 'extend' || !isTemplate(definition))
    .filter(
      ([name, definition]) =>
        ![definition, ...others.flatMap((visible) => visible.get(name) ?? [])].some((each) => barred.has(each)),
    )
    .map(([label, { fields }]) => ({
      label,
      kind: kind === 'task' ? CompletionItemKind.Function : CompletionItemKind.Module,
      detail: fields.description?.value.trim(),
      sortText: `${label.split(':').length}${label}`,
    }));
}

/** What extends a task inherits its deps, so it counts as that task. */
function wouldCloseCycle(owners: Definition[], all: Definition[]): Set<Definition> {
  const heirs = new Set(owners);
  const inherits = (definition: Definition): boolean =>
    definition.kind === 'task' && !!definition.base && (heirs.has(definition.base) || inherits(definition.base));
  for (const definition of all) if (inherits(definition)) heirs.add(definition);
  return withDependents(heirs, all);
}

function paths(
  role: 'path' | 'build-file' | 'import',
  { file, instances }: AnalysedDocument,
  typed: string,
): Candidate[] {
  const [, lead = '', folder = ''] = /^(!?)((?:.*\/)?)/.exec(typed) ?? [];
  const base = role === 'build-file' ? path.dirname(file.path) : (instances[0]?.directory ?? path.dirname(file.path));
  const entries = tryOrUndefined(() => fs.readdirSync(path.resolve(base, folder), { withFileTypes: true })) ?? [];
  const isOffered = (entry: fs.Dirent) =>
    entry.name !== '.git' &&
    (role === 'path' ||
      entry.isDirectory() ||
      (role === 'import' && entry.name === PACKAGE_MANIFEST) ||
      (/\.ya?ml$/.test(entry.name) && path.resolve(base, folder, entry.name) !== file.path));
  return entries
    .filter(isOffered)
    .slice(0, MOST_PATHS)
    .map((entry) => ({
      label: entry.name,
      kind: entry.isDirectory() ? CompletionItemKind.Folder : CompletionItemKind.File,
      lead: lead + folder,
    }));
}

/** From the file alone: no credential plug-in runs, and no cluster is asked. */
function kubeContexts({ outside, file }: AnalysedDocument, { parent }: Cursor): string[] {
  const node = childOf(parent, 'kubeconfig')?.value;
  const written = node?.kind === 'scalar' ? node.text.replace(/^~(?=[/\\])/, () => outside.home) : undefined;
  const named = written === undefined ? undefined : path.resolve(path.dirname(file.path), written);
  const contextsIn = (kubeconfig: string): { name: unknown }[] =>
    fs.statSync(kubeconfig).isFile() ? parse(fs.readFileSync(kubeconfig, 'utf8')).contexts : [];
  return kubeconfigFiles(named, outside).flatMap(
    (kubeconfig) => tryOrUndefined(() => contextsIn(kubeconfig).map(({ name }) => String(name))) ?? [],
  );
}
