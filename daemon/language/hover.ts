import { stringify } from 'yaml';
import { markedText } from '../../schema/status';
import type { Definition, Model } from '../analysis/model';
import { portablePath } from '../analysis/paths';
import type { Span } from '../analysis/problem';
import { shownImageOf } from '../analysis/shown';
import { ignore, orTimeout } from '../system/async';
import type { AnalysedDocument } from './document';
import type { Live } from './live';
import { code, escapeMarkdown, fenced } from './markdown';
import { documentationOf, fieldOf, scalarAt } from './scalar-context';
import { occurrenceAt } from './symbols';
import { describeVariable, variableAt } from './variables';

/** After this long the hover shows the status as it was last published. */
const STATUS_WAIT_MS = 2000;

export async function hoverAt(
  document: AnalysedDocument,
  offset: number,
  live: Live,
): Promise<{ markdown: string; at: Span } | undefined> {
  const context = scalarAt(document.file.tree, offset);
  const variable = variableAt(document, offset);
  if (variable) return { at: variable.at, markdown: describeVariable(document, variable) };

  const occurrence = occurrenceAt(document, offset);
  if (occurrence) {
    const { meaning, at } = occurrence;
    if ('key' in meaning) return { at, markdown: await describeDefinition(document, meaning, live) };
    const linked = meaning.target && portablePath(document.folder, meaning.target.file.path);
    return linked === undefined ? undefined : { at, markdown: `${meaning.kind} of ${code(linked)}` };
  }
  const documentation = context?.isKey ? documentationOf(fieldOf(context.schema, context.scalar.text)) : undefined;
  return context && documentation
    ? { at: context.scalar.at, markdown: `**${context.scalar.text}**\n\n${documentation}` }
    : undefined;
}

async function describeDefinition(
  { model, folder }: AnalysedDocument,
  definition: Definition,
  live: Live,
): Promise<string> {
  const { kind, name, fields } = definition;
  const lines = [
    `**${kind}** ${code(name)}`,
    fields.description && escapeMarkdown(fields.description.value.trim()),
    `Runs ${describeWhereItRuns(model, definition, folder)}.`,
  ];
  if (kind === 'task') {
    const rootFile = model.root.file.path;
    const fresh = await orTimeout(STATUS_WAIT_MS, live.freshStatusOf(rootFile, name).catch(ignore));
    const status = fresh ?? live.statusOf(rootFile, name);
    if (status) lines.push(`**${escapeMarkdown(markedText(status))}**`, ...status.details.map(escapeMarkdown));
  }
  const seen = kind === 'service' && live.serviceStatusOf(model.root.file.path, name);
  if (seen) lines.push(`**${escapeMarkdown(markedText(seen))}**`, ...seen.details.map(escapeMarkdown));
  const resolved = resolvedFieldsOf(definition);
  if (Object.values(resolved).some((value) => value !== undefined))
    lines.push(fenced(stringify(resolved, { lineWidth: 0 })));
  return lines.filter(Boolean).join('\n\n');
}

function describeWhereItRuns({ environments }: Model, definition: Definition, folder: string): string {
  const image = shownImageOf(definition);
  const directory = code(portablePath(folder, definition.instance.directory) || '.');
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
