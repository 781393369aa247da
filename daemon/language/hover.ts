import { stringify } from 'yaml';
import { markedText } from '../../schema/status';
import { rootScope } from '../analysis/environments';
import type { Definition, Model } from '../analysis/model';
import { portablePath } from '../analysis/paths';
import { locationOf } from '../analysis/positions';
import type { Span } from '../analysis/problem';
import { scopeOf } from '../analysis/resolve';
import type { Scope } from '../analysis/variables';
import { ignore, orTimeout } from '../system/async';
import { shownImageOf } from '../workspace/project/listing';
import { type AnalysedDocument, definitionsAt } from './document';
import type { Live } from './live';
import { documentationOf, fieldOf, type ScalarContext, scalarAt } from './scalar-context';
import { occurrenceAt } from './symbols';

/** After this long the hover shows the status as it was last published. */
const STATUS_WAIT_MS = 2000;

export async function hoverAt(
  document: AnalysedDocument,
  offset: number,
  live: Live,
): Promise<{ markdown: string; at: Span } | undefined> {
  const context = scalarAt(document.file.tree, offset);
  const variable = context && variableAt(document, context, offset);
  if (context && variable) return { at: variable.at, markdown: describeVariable(document, context, variable.name) };

  const occurrence = occurrenceAt(document, offset);
  if (occurrence) {
    const { meaning, at } = occurrence;
    if ('key' in meaning) return { at, markdown: await describeDefinition(document, meaning, live) };
    const linked = meaning.target && portablePath(document.model.root.directory, meaning.target.file.path);
    return linked === undefined ? undefined : { at, markdown: `${meaning.kind} of ${code(linked)}` };
  }
  const documentation = context?.isKey ? documentationOf(fieldOf(context.schema, context.scalar.text)) : undefined;
  return context && documentation
    ? { at: context.scalar.at, markdown: `**${context.scalar.text}**\n\n${documentation}` }
    : undefined;
}

function variableAt(
  { file }: AnalysedDocument,
  { scalar, isKey, path }: ScalarContext,
  offset: number,
): { name: string; at: Span } | undefined {
  if (isKey) return path.at(-1) === 'envs' ? { name: scalar.text, at: scalar.at } : undefined;
  for (const match of file.text.slice(scalar.at.start, scalar.at.end).matchAll(/\$\{?([A-Za-z_]\w*)\}?/g)) {
    const start = scalar.at.start + match.index;
    if (start <= offset && offset <= start + match[0].length)
      return { name: match[1] ?? '', at: { ...scalar.at, start, end: start + match[0].length } };
  }
  return undefined;
}

/** Only a value that stands in a build file is shown. */
function describeVariable(document: AnalysedDocument, { path, isKey }: ScalarContext, name: string): string {
  const { model, instances, outside } = document;
  const [definition] = definitionsAt(document, path);
  const scope = definition
    ? scopeOf(model, definition, outside)
    : rootScope(model, instances[0] ?? model.root, outside);
  scope.passMentioned(`$${name}`);
  const isInput = path.at(-2) === 'with';
  const isReference = !isKey && (isInput || path.at(-2) === 'envs');
  const value = isReference ? scope.lookUp(name, { isInput }) : scope.values.get(name);
  const declared = scope.declared.get(name) ?? model.root.variables.get(name);
  const title = code(name);
  if (!value)
    return declared || isReference
      ? `${title} is not set. It is taken from \`--set\`, the host or \`.env\`.`
      : `${title} is not declared in \`envs\`.`;
  if (value.origin !== 'build file')
    return `${title} comes from ${value.origin === 'host' ? 'the host' : code(value.origin)}. Its value is not shown.`;
  const { file, line } = declared ? locationOf(model, declared.key.at) : { file: '', line: 0 };
  return `${title} = ${code(value.text)}${file && `\n\nfrom ${code(`${file}:${line}`)}`}`;
}

async function describeDefinition(
  { model, outside }: AnalysedDocument,
  definition: Definition,
  live: Live,
): Promise<string> {
  const { kind, name, fields } = definition;
  const lines = [
    `**${kind}** ${code(name)}`,
    fields.description && escapeMarkdown(fields.description.value.trim()),
    `Runs ${describeWhereItRuns(model, definition)}.`,
  ];
  if (kind === 'task') {
    const rootFile = model.root.file.path;
    const fresh = await orTimeout(STATUS_WAIT_MS, live.freshStatusOf(rootFile, name).catch(ignore));
    const status = fresh ?? live.statusOf(rootFile, name);
    if (status)
      lines.push(
        `**${escapeMarkdown(markedText(status))}**`,
        ...status.details.map((line) =>
          escapeMarkdown(withoutOutsideValues(line, scopeOf(model, definition, outside))),
        ),
      );
  }
  const resolved = resolvedFieldsOf(definition);
  if (Object.values(resolved).some((value) => value !== undefined))
    lines.push(fenced(stringify(resolved, { lineWidth: 0 })));
  return lines.filter(Boolean).join('\n\n');
}

function describeWhereItRuns({ environments, root }: Model, definition: Definition): string {
  const image = shownImageOf(definition);
  const directory = code(portablePath(root.directory, definition.instance.directory) || '.');
  if ('build' in definition.fields) return 'as an image build, on Docker';
  if ('manifests' in definition.fields || 'helm' in definition.fields) return 'as a release in a cluster';
  if (!image)
    return definition.kind === 'task' ? `on the host, in ${directory}` : 'in a cluster, with its ports forwarded';
  return `in a container of ${code(image)} on ${environments.get('default')?.kind === 'kubernetes' ? 'Kubernetes' : 'Docker'}, unless \`--env\` says otherwise`;
}

/** After `extend`, and as typed: references to variables stay references. */
function resolvedFieldsOf(definition: Definition) {
  const { fields, deps, needs, variables } = definition;
  const some = <T>(list: T[] | undefined) => (list?.length ? list : undefined);
  const task = definition.kind === 'task' ? definition.fields : undefined;
  return {
    deps: some([...new Set(deps.map(({ target }) => target.name))]),
    needs: some([...new Set(needs.map(({ target }) => target.name))]),
    src: some(fields.src?.map(({ value }) => value)),
    generates: some(task?.generates?.map((output) => ('path' in output ? output.path : output).value)),
    ports: some(fields.ports?.map(({ value }) => value)),
    envs: variables.size
      ? Object.fromEntries([...variables].map(([name, { value }]) => [name, value.value]))
      : undefined,
    timeout: task?.timeout?.value,
    cmds: some(task?.cmds?.map((command) => ('cmd' in command ? command.cmd : command).value)),
  };
}

/** Masks values that come from outside the build files, which a reason may quote within a path or an image name. */
function withoutOutsideValues(text: string, scope: Scope): string {
  for (const name of scope.place.instance.dotenv.keys()) scope.passMentioned(`$${name}`);
  const hidden = [...scope.values].filter(([, { origin, text: value }]) => origin !== 'build file' && value.length > 2);
  return hidden.reduce((result, [name, { text: value }]) => result.replaceAll(value, () => `$${name}`), text);
}

function escapeMarkdown(text: string): string {
  return text.replace(/[\\`*_[\]<>#!|~&]/g, '\\$&');
}

function fenceFor(text: string, shortest: number): string {
  return '`'.repeat(Math.max(shortest, ...(text.match(/`+/g) ?? []).map(({ length }) => length + 1)));
}

function code(text: string): string {
  const [fence, pad] = [fenceFor(text, 1), text.includes('`') || !text ? ' ' : ''];
  return `${fence}${pad}${text.replace(/\s/g, ' ')}${pad}${fence}`;
}

function fenced(yaml: string): string {
  return `${fenceFor(yaml, 3)}yaml\n${yaml}${fenceFor(yaml, 3)}`;
}
