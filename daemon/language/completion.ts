import { type CompletionItem, CompletionItemKind, InsertTextFormat, MarkupKind } from 'vscode-languageserver';
import type { Position, TextDocument } from 'vscode-languageserver-textdocument';
import * as z from 'zod';
import { hiddenKeys, roles } from '../../schema/values';
import { GITHUB_APP_COMMAND } from '../analysis/keys/github-app';
import { alternatives, kindOf, unwrap } from '../analysis/text/located';
import { childOf, type YamlNode } from '../analysis/text/yaml-tree';
import {
  type Candidate,
  candidatesFor,
  labelCandidates,
  overrideCandidates,
  variableCandidates,
  variableKeys,
} from './candidates';
import { type Cursor, cursorAt } from './cursor';
import type { AnalysedDocument } from './document';
import { documentationOf, fieldOf } from './scalar-context';
import { indentStepOf, isPlain, scalarText } from './yaml-edits';

const SNIPPETS: Record<string, [label: string, lines: string[]][]> = {
  tasks: [
    ['task', ['${1:name}:', '\tsrc: [${2:src}]', '\tgenerates: [${3:dist}]', '\tcmds:', '\t\t- $0']],
    [
      'task in a container',
      ['${1:name}:', '\timage: ${2:node:20}', '\tsrc: [${3:src}]', '\tgenerates: [${4:dist}]', '\tcmds:', '\t\t- $0'],
    ],
  ],
  services: [
    [
      'service',
      ['${1:name}:', '\timage: ${2:redis:7}', '\tports: [${3:6379}]', '\thealthcheck:', '\t\tcmd: ${4:redis-cli ping}'],
    ],
  ],
  secretProviders: [
    [
      'GitHub App tokens',
      [
        '${1:github}:',
        `\tcommand: [swage, ${GITHUB_APP_COMMAND}, "{{ref}}"]`,
        '\tenv:',
        '\t\tGITHUB_APP_ID: "$2"',
        '\t\tGITHUB_APP_KEY_FILE: \\$GITHUB_APP_KEY_FILE',
      ],
    ],
  ],
  environments: [
    ['environment on Kubernetes', ['${1:cluster}:', '\tkubernetes:', '\t\tcontext: $2', '\t\tnamespace: ${3:default}']],
    ['environment on Docker', ['${1:name}:', '\tdocker:', '\t\thost: ${2:unix:///var/run/docker.sock}']],
  ],
};
const REOPEN = { title: 'Suggest', command: 'editor.action.triggerSuggest' };

export function completionsAt(
  document: AnalysedDocument,
  buffer: TextDocument,
  position: Position,
  { hasSnippets, canReopen }: { hasSnippets: boolean; canReopen: boolean },
): CompletionItem[] {
  const [text, offset] = [buffer.getText(), buffer.offsetAt(position)];
  const itemOf = (candidate: Candidate, start: number, end: number): CompletionItem => {
    const { label, insert = label, documentation, lead: _, range = { start, end }, leadsOn, ...rest } = candidate;
    return {
      ...rest,
      label,
      documentation: documentation && { kind: MarkupKind.Markdown, value: documentation },
      command: leadsOn && canReopen ? REOPEN : undefined,
      textEdit: {
        range: { start: buffer.positionAt(range.start), end: buffer.positionAt(range.end) },
        newText: insert,
      },
    };
  };
  const cursor = cursorAt(text, offset, document.file.text);
  if (!cursor) return [];

  const [, brace, variable] = /\$(\{?)(\w*)$/.exec(text.slice(Math.max(0, offset - 200), offset)) ?? [];
  if (variable !== undefined) {
    const end = offset + (/^\w*/.exec(text.slice(offset, offset + 200))?.[0].length ?? 0);
    const close = brace && text[end] !== '}' ? '}' : '';
    return variableCandidates(document, cursor.path).map((candidate) =>
      itemOf({ ...candidate, insert: candidate.label + close }, offset - variable.length, end),
    );
  }
  const candidates = [
    ...(cursor.startsScalar ? keyCandidates(document, cursor) : []),
    ...valueCandidates(document, cursor),
  ];
  const step = ' '.repeat(indentStepOf(document.file));
  const indent = /^ */.exec(buffer.getText({ start: { ...position, character: 0 }, end: position }))?.[0] ?? '';
  return candidates
    .map((candidate) =>
      candidate.insertTextFormat ? { ...candidate, insert: candidate.insert?.replaceAll('\t', step) } : candidate,
    )
    .map((candidate) =>
      candidate.insertTextFormat && !hasSnippets ? withoutPlaceholders(candidate, indent) : candidate,
    )
    .map((candidate) => itemOf(candidate, cursor.start, cursor.end));
}

/** A scalar that stands where a map may, as after `- `, is a key that has no colon yet. */
function keyCandidates(document: AnalysedDocument, cursor: Cursor): Candidate[] {
  const { schema, isKey, isFlow, parent, path, hasColon } = cursor;
  if (!schema || (!isKey && (isFlow || parent?.kind !== 'list'))) return [];
  const withColon = (key: string, field?: z.ZodType): Partial<Candidate> => {
    if (hasColon || cursor.isQuoted) return { insert: key };
    const [first] = field ? alternatives(field) : [];
    const isMap = first && kindOf(first) === 'map';
    if (!isMap || isFlow || !isKey) return { insert: `${key}: `, leadsOn: !!field && !isMap && hasValues(field) };
    const hasKeys =
      first instanceof z.ZodObject ||
      Object.hasOwn(SNIPPETS, key) ||
      (key === 'labels' ? labelCandidates(document) : variableKeys(document, [...path, key])).length > 0;
    return { insert: `${key}:\n\t$0`, insertTextFormat: InsertTextFormat.Snippet, leadsOn: hasKeys };
  };
  const present = new Set(
    [parent, nodeAt(document, cursor)]
      .flatMap((node) => (node?.kind === 'map' ? node.pairs : []))
      .flatMap(({ key }) => (cursor.isUnder(key.at) ? [] : key.text)),
  );
  if (unwrap(schema) instanceof z.ZodRecord) {
    if (roles.get(unwrap(schema))?.role === 'label')
      return labelCandidates(document).map((label) => ({ ...label, ...withColon(scalarText(label.label)) }));
    const variables = variableKeys(document, path).filter((name) => !present.has(name));
    const isPassedOn = path.at(-1) === 'envs' && !hasColon && !cursor.isQuoted;
    if (variables.length)
      return variables.map((label) => ({
        label,
        kind: CompletionItemKind.Variable,
        ...(isPassedOn ? { insert: `${label}: $${label}`, detail: '.env' } : withColon(label)),
      }));
    const snippets = path.length === 1 && !isFlow && !hasColon ? (SNIPPETS[path[0] ?? ''] ?? []) : [];
    const overrides = path.length === 1 ? overrideCandidates(document, path[0]) : [];
    return [
      ...snippets.map(([label, lines]) => ({
        label,
        kind: CompletionItemKind.Snippet,
        insert: lines.join('\n'),
        insertTextFormat: InsertTextFormat.Snippet,
      })),
      ...overrides
        .filter(({ label }) => !present.has(label))
        .map((each) => ({
          ...each,
          ...withColon(cursor.isQuoted ? each.label : scalarText(each.label), fieldOf(unwrap(schema), each.label)),
        })),
    ];
  }
  const object = alternatives(schema).find((option) => option instanceof z.ZodObject);
  return Object.entries<z.ZodType>(object?.shape ?? {})
    .filter(([key, field]) => !present.has(key) && !hiddenKeys.has(field) && !hiddenKeys.has(unwrap(field)))
    .map(([key, field], index) => ({
      label: key,
      kind: CompletionItemKind.Property,
      documentation: documentationOf(field),
      ...withColon(key, field),
      sortText: `~${String(index).padStart(3, '0')}`,
    }));
}

function hasValues(field: z.ZodType): boolean {
  return alternatives(field).some((option) =>
    option instanceof z.ZodArray
      ? hasValues(option.element as z.ZodType)
      : option instanceof z.ZodEnum || option instanceof z.ZodBoolean || roles.has(option),
  );
}

/** The map or list around the cursor in the whole file, which also has what follows the cursor. */
function nodeAt({ file }: AnalysedDocument, { path, start }: Cursor): YamlNode | undefined {
  const intoItem = (node: YamlNode | undefined) =>
    node?.kind === 'list' ? node.items.findLast(({ at }) => at.start <= start) : node;
  const node = path.reduce<YamlNode | undefined>((outer, key) => childOf(intoItem(outer), key)?.value, file.tree);
  return node?.kind === 'list' && intoItem(node)?.kind === 'map' ? intoItem(node) : node;
}

function valueCandidates(document: AnalysedDocument, cursor: Cursor): Candidate[] {
  const { schema, isKey, parent, parentSchema, path, whole } = cursor;
  const declared = schema && unwrap(schema);
  // Where a list is expected and not begun, its first item is offered with the start of the list.
  const list = declared instanceof z.ZodArray ? (declared.element as z.ZodType) : undefined;
  if (!declared || !whole || (isKey && !list)) return [];
  const wrap = list && ((item: string) => (isKey ? `- ${item}` : `[${item}]`));

  const lists = parent?.kind === 'list' ? [parent, nodeAt(document, cursor)] : [];
  const items = lists.flatMap((node) => (node?.kind === 'list' ? node.items : []));
  const present = new Set(
    items.flatMap((item) => (item.kind === 'scalar' && !cursor.isUnder(item.at) ? item.text : [])),
  );
  const isLabel = parentSchema && roles.get(parentSchema)?.role === 'label';
  const candidates = isLabel
    ? labelCandidates(document, path.at(-1))
    : alternatives(list ?? declared).flatMap((option) => valuesOf(option, document, cursor));
  return candidates
    .filter(({ lead = '', label }) => !present.has(lead + label))
    .map((candidate) => ({ ...candidate, ...placed(candidate, whole, wrap) }));
}

/** Only the label is written where the scalar can stay as it is. One that needs quotes or a list is written anew. */
function placed(
  { lead = '', label, kind }: Candidate,
  { start, end, quote }: NonNullable<Cursor['whole']>,
  wrap: ((item: string) => string) | undefined,
): Partial<Candidate> {
  const inQuotes = (value: string) => (quote ? scalarText(value, quote).slice(1, -1) : value);
  if (quote || (!wrap && isPlain(lead + label)))
    return { insert: inQuotes(label), range: { start: Math.min(start + inQuotes(lead).length, end), end } };
  const scalar = scalarText(lead + label);
  const anew = { range: { start, end }, filterText: lead + label };
  const around = wrap ?? String;
  if (kind !== CompletionItemKind.Folder || scalar === lead + label) return { ...anew, insert: around(scalar) };
  // The path may go on, so the cursor stays inside the quotes.
  const snippet = `${scalar.slice(0, -1).replace(/[\\$}]/g, '\\$&')}$0"`;
  return { ...anew, insert: around(snippet), insertTextFormat: InsertTextFormat.Snippet };
}

function valuesOf(schema: z.ZodType, document: AnalysedDocument, cursor: Cursor): Candidate[] {
  const choice = (label: string): Candidate => ({ label, kind: CompletionItemKind.EnumMember });
  if (schema instanceof z.ZodEnum) return (schema.options as string[]).map(choice);
  if (schema instanceof z.ZodBoolean) return ['true', 'false'].map(choice);
  const role = roles.get(schema)?.role;
  return role ? candidatesFor(role, document, cursor) : [];
}

/** An editor indents the lines of a snippet, but not those of a plain text. */
function withoutPlaceholders({ insertTextFormat: _, insert = '', ...candidate }: Candidate, indent: string): Candidate {
  return {
    ...candidate,
    insert: insert.replace(/\\(.)|\$\{\d:([^}]*)\}|\$\d/g, '$1$2').replaceAll('\n', `\n${indent}`),
  };
}
