// Variables in a build file: what each stands for at its place, and where it is declared.
import { rootScope } from '../analysis/environments';
import type { Variable } from '../analysis/model';
import { portablePath } from '../analysis/paths';
import type { Span } from '../analysis/problem';
import { scopeOf } from '../analysis/resolve';
import { fileOf, positionAt } from '../analysis/text/positions';
import { isInherited } from '../analysis/variables/inherited';
import { declaredName, outermostIn, type Reference, referencesOf } from '../analysis/variables/references';
import type { Scope, Value } from '../analysis/variables/variables';
import { type AnalysedDocument, definitionsAt } from './document';
import { code } from './markdown';
import { type ScalarContext, scalarAt } from './scalar-context';

export interface VariableUse extends Pick<Reference, 'name' | 'isBraced' | 'fallback'> {
  at: Span;
  /** The keys that lead to it. */
  path: string[];
  /** Each has rules of its own: a key of `envs` or `with`, a value of one, a shell's text, or any other field. */
  place: 'key' | 'value' | 'command' | 'field';
}

/** What a use stands for in one task, service or file. */
interface Meaning {
  scope: Scope;
  value?: Value;
  declared?: Variable;
}

const VARIABLE_MAPS = ['envs', 'with', 'env'];

export function variableAt({ file }: AnalysedDocument, offset: number): VariableUse | undefined {
  const context = scalarAt(file.tree, offset);
  if (!context) return undefined;
  const { scalar, isKey, path } = context;
  if (isKey)
    return isVariableMap(path) ? { name: scalar.text, isBraced: false, at: scalar.at, path, place: 'key' } : undefined;
  const found = referenceAt(file.text.slice(scalar.at.start, scalar.at.end), scalar.at.start, offset);
  return found && { ...found, at: { ...scalar.at, start: found.start, end: found.end }, path, place: placeOf(context) };
}

/** A task may be called `envs` too. */
function isVariableMap(path: string[]): boolean {
  return path.length !== 2 && VARIABLE_MAPS.includes(path.at(-1) ?? '');
}

function placeOf({ path }: ScalarContext): VariableUse['place'] {
  if (isVariableMap(path.slice(0, -1))) return 'value';
  return path.at(-1) === 'cmds' || path.at(-1) === 'cmd' ? 'command' : 'field';
}

/** The innermost one, in a text that stands at `base`. */
function referenceAt(text: string, base: number, offset: number): (Reference & Omit<Span, 'file'>) | undefined {
  // A shell has more forms, such as `${NAME%.txt}`. In those the name alone counts.
  const plain = text.replace(/\$\{([A-Za-z_]\w*)(?![\w}]|:-)/g, ' $$$1');
  for (const reference of outermostIn(plain)) {
    const [start, end] = [base + reference.start, base + reference.end];
    if (offset < start || offset > end) continue;
    const { fallback = '' } = reference;
    return referenceAt(fallback, end - 1 - fallback.length, offset) ?? { ...reference, start, end };
  }
  return undefined;
}

/** One for each instance of the file. */
function meaningsOf(document: AnalysedDocument, use: VariableUse): Meaning[] {
  const { model, instances, outside } = document;
  const { name, path, place } = use;
  if (place === 'key' && path.at(-1) === 'with') {
    return instances.flatMap(({ links }) => {
      const target = links.get(path[1] ?? '')?.target;
      const own = target?.file.content.envs?.find(({ key }) => key.value === name);
      if (!target || !own) return [];
      const scope = rootScope(model, target, outside);
      return { scope, value: scope.values.get(name), declared: { ...own, scope: target } };
    });
  }
  const definitions = definitionsAt(document, path).map((definition) =>
    definition.kind === 'service' && path[2] === 'init' && path.length > 3
      ? (definition.init?.target ?? definition)
      : definition,
  );
  const scopes = definitions.length
    ? definitions.map((definition) => scopeOf(model, definition, outside))
    : instances.map((instance) => rootScope(model, instance, outside));
  return scopes.map((scope) => {
    if (place === 'value') return { scope, value: scope.lookUp(name, { isInput: path.at(-2) === 'with' }) };
    scope.passMentioned(`$${name}`);
    return place === 'field'
      ? { scope, value: scope.valueInField(use), declared: scope.declared.get(declaredName(scope.declared, name)) }
      : { scope, value: scope.values.get(name), declared: scope.declared.get(name) };
  });
}

export function declarationsOf(document: AnalysedDocument, use: VariableUse): Span[] {
  const spans = meaningsOf(document, use).flatMap(({ scope: { place }, declared, value }) => {
    // The host's value wins over `.env`, but that is still where the project names the variable.
    const entry = place.instance.dotenv.get(use.name) ?? place.root.dotenv.get(use.name);
    return declared?.key.at ?? value?.at ?? entry?.at ?? [];
  });
  return [...new Map(spans.map((at) => [`${at.file} ${at.start}`, at])).values()];
}

/** Only a value that stands in a build file is shown. */
export function describeVariable(document: AnalysedDocument, use: VariableUse): string {
  const [meaning] = meaningsOf(document, use);
  if (!meaning) return `${code(use.name)} is not declared in that file's \`envs\`.`;
  const { value, declared } = meaning;
  const placeText = (at: Span) =>
    code(`${portablePath(document.folder, at.file)}:${positionAt(fileOf(document.model, at), at.start).line + 1}`);
  const at = declared?.key.at ?? value?.at;
  const isIndirect = declared && referencesOf(declared).length > 0;
  const lines = [
    `${code(use.name)} ${describeValue(use, meaning)}`,
    use.fallback !== undefined && `If it is unset or empty, ${code(use.fallback)} is used.`,
    at && (isIndirect ? `Declared as ${code(declared.value.value)} in ${placeText(at)}` : `Set in ${placeText(at)}`),
  ];
  return lines.filter(Boolean).join('\n\n');
}

function describeValue({ name, isBraced, place }: VariableUse, { scope, value, declared }: Meaning): string {
  const comesFrom = (origin: string) => `comes from ${origin}. Its value is not shown.`;
  if (value?.origin === 'build file') return `= ${code(value.text)}`;
  if (value) return comesFrom(value.origin === 'host' ? 'the host' : code(value.origin));
  if (declared || place === 'value' || (place === 'field' && isBraced))
    return 'is not set. It is taken from `--set`, the host or `.env`.';
  if (place === 'field')
    return scope.lookUp(name)
      ? `stays as written here. Write ${code(`\${${name}}`)} to take it from outside \`envs\`.`
      : 'is not declared in `envs`, and stays as written.';
  if (scope.user.secretNames.includes(name)) return comesFrom('a secret');
  if (isInherited(name, scope.user)) return comesFrom('the host');
  if (/^HAMMERKIT_\w+_(HOST|PORT(_\d+)?)$/.test(name) && !scope.user.isContainer)
    return 'is part of the address of a service in `needs`.';
  return scope.place.root.dotenv.has(name)
    ? `is in the workspace's \`.env\`. To pass it to this command, add ${code(`${name}: $${name}`)} to \`envs\`.`
    : `is not in \`envs\`, so only the ${scope.user.isContainer ? 'image or the ' : ''}command itself can set it.`;
}
