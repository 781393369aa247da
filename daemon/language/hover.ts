import { stringify } from 'yaml';
import { groupBy } from '../../schema/groups';
import { markedText } from '../../schema/status';
import { plural } from '../../schema/units';
import { shownDeps } from '../analysis/graph';
import { runnerOf } from '../analysis/keys/runner';
import type { Definition, Model } from '../analysis/model';
import { portablePath } from '../analysis/paths';
import type { Span } from '../analysis/problem';
import { shownImageOf } from '../analysis/shown';
import { ignore, orTimeout } from '../system/async';
import { isBuildFile, type SourceDocument } from './document';
import { headOf } from './imported-names';
import type { Live } from './live';
import { code, escapeMarkdown, fenced } from './markdown';
import { documentationOf, fieldOf, scalarAt, touches } from './scalar-context';
import { isSamePlace, occurrencesAt } from './symbols';
import { describeVariable, variableAt } from './variables';

/** After this long the hover shows the status as it was last published. */
const STATUS_WAIT_MS = 2000;

const MOST_LISTED = 20;

export async function hoverAt(
  document: SourceDocument,
  offset: number,
  live: Live,
): Promise<{ markdown: string; at: Span } | undefined> {
  const variable = isBuildFile(document) && variableAt(document, offset);
  if (variable) return { at: variable.at, markdown: describeVariable(document, variable) };

  const occurrences = occurrencesAt(document, offset);
  if (occurrences[0]) {
    const { meaning, at, written } = occurrences[0];
    if ('key' in meaning) {
      const all = occurrences.flatMap((each) => ('key' in each.meaning ? each.meaning : []));
      const head = all.length > 1 && written.value.includes('*') ? undefined : headOf(all);
      return { at, markdown: head ? await describeDefinition(document, head, live) : `Stands for ${listOf(all)}` };
    }
    const linked = meaning.target && portablePath(document.folder, meaning.target.file.path);
    return linked === undefined ? undefined : { at, markdown: `${meaning.kind} of ${code(linked)}` };
  }
  if (!isBuildFile(document)) return undefined;
  const context = scalarAt(document.file.tree, offset);
  const { tasks, services } = document.model;
  const imported = [...tasks.values(), ...services.values()].filter(
    ({ imported }) => imported?.written.at.file === document.file.path && touches(imported.written.at, offset),
  );
  if (context && imported.length) return { at: context.scalar.at, markdown: `Imports ${listOf(imported)}` };
  const documentation = context?.isKey ? documentationOf(fieldOf(context.schema, context.scalar.text)) : undefined;
  return context && documentation
    ? { at: context.scalar.at, markdown: `**${context.scalar.text}**\n\n${documentation}` }
    : undefined;
}

function listOf(definitions: Definition[]): string {
  const distinct = [...new Set(definitions)];
  const counts = [...groupBy(distinct, ({ kind }) => [kind])].map(([kind, { length }]) => plural(length, kind));
  const names = distinct.slice(0, MOST_LISTED).map(({ name }) => code(name));
  return `${counts.join(' and ')}: ${names.join(', ')}${distinct.length > MOST_LISTED ? ', …' : ''}`;
}

async function describeDefinition(
  { model, folder }: SourceDocument,
  definition: Definition,
  live: Live,
): Promise<string> {
  const { kind, name, fields, key, imported } = definition;
  // A script is its own description, and stands among the commands.
  const description = fields.description?.value === imported?.mainCommand?.value ? undefined : fields.description;
  const lines = [
    `**${kind}** ${code(name)}`,
    description && escapeMarkdown(description.value.trim()),
    imported && `Imported from ${code(portablePath(folder, key.at.file))}.`,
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
  const runner = runnerOf(definition);
  if (runner) return `remotely, in the environment ${code(runner.value)}`;
  if (!image)
    return 'selector' in definition.fields ? 'in a cluster, with its ports forwarded' : `on the host, in ${directory}`;
  return `in a container of ${code(image)} on ${environments.get('default')?.kind === 'kubernetes' ? 'Kubernetes' : 'Docker'}, unless \`--env\` says otherwise`;
}

/** After `extend`, and as typed: references to variables stay references. */
function resolvedFieldsOf(definition: Definition) {
  const { fields, needs, key } = definition;
  // Those that an importer adds to every script would bury the user's.
  const variables = [...definition.variables].filter(([, variable]) => !isSamePlace(variable.key, key));
  const some = <T>(list: T[] | undefined) => (list?.length ? list : undefined);
  const task = definition.kind === 'task' ? definition.fields : undefined;
  return {
    deps: some([...shownDeps()(definition)].map(({ name }) => name)),
    needs: some([...new Set(needs.map(({ target }) => target.name))]),
    src: some(fields.src?.map(({ value }) => value)),
    generates: some(task?.generates?.map((output) => ('path' in output ? output.path : output).value)),
    ports: some(fields.ports?.map(({ value }) => value)),
    envs: variables.length ? Object.fromEntries(variables.map(([name, { value }]) => [name, value.value])) : undefined,
    timeout: task?.timeout?.value,
    cmds: some(task?.cmds?.map((command) => ('cmd' in command ? command.cmd : command).value)),
  };
}
