// The manual's two reference pages, made from the schemas. test/docs/reference.test.ts keeps the files current.
import * as z from 'zod';
import { buildFile, service, task } from './build-file';
import { cluster } from './environment';
import { placement, target } from './placement';
import { DEFAULT_SETTINGS, settings } from './settings';

type Schema = z.core.$ZodType;
type Field = [key: string, schema: Schema];

/** Maps that have a section of their own. Their keys are not repeated where they are used. */
const SECTIONS: [z.ZodObject, string][] = [
  [task, 'task'],
  [service, 'service'],
  [cluster, 'cluster'],
  [target, 'target'],
];

export function buildFileReference(): string {
  const section = (title: string, lead: string, fields: Field[]) => [
    `## ${title}`,
    wrap(lead),
    list(rowsOf(fields, '')),
  ];
  const placed = fieldsOf(placement);
  const shared = fieldsOf(task).filter((field) => isAmong(field, fieldsOf(service)));
  const andShared = 'It also takes the [shared keys](#shared-keys) and the [placement](#placement) keys.';
  return page('build-file.ts', [
    '# Build file reference',
    'Every key of a build file. [Writing build files](writing-build-files.md) explains how they work together.',
    [
      '- Keys are optional unless marked as required. `[]` stands for an entry of a list, and `*` for a name you choose.',
      '- Text is any YAML scalar, taken as typed: `1.10` stays `1.10`.',
      '- A duration joins amounts of `ms`, `s`, `m`, `h` and `d`: `1h30m`.',
      '- A size is in bytes, or in `K`, `M`, `G`, `T` (powers of 1000) or `Ki`, `Mi`, `Gi`, `Ti` (powers of 1024).',
    ].join('\n'),
    ...section('Root', 'The top level of a file.', fieldsOf(buildFile)),
    ...section('Task', `An entry of \`tasks\`. ${andShared}`, without(fieldsOf(task), shared)),
    ...section(
      'Service',
      `An entry of \`services\`, with one of \`image\`, \`selector\`, \`manifests\` and \`helm\`, or with just \`cmd\`. ${andShared}`,
      without(fieldsOf(service), shared),
    ),
    ...section('Shared keys', 'For tasks and services alike.', without(shared, placed)),
    ...section(
      'Cluster',
      "Under an environment's `kubernetes`, or directly under its name. It also takes the [placement](#placement) keys.",
      without(fieldsOf(cluster), placed),
    ),
    ...section('Placement', 'A cluster sets defaults, and a task or service overrides them key by key.', placed),
    ...section('Target', 'An entry of `targets` or of a pool.', fieldsOf(target)),
  ]);
}

export function settingsReference(): string {
  const defaults: Record<string, string | number | boolean> = DEFAULT_SETTINGS;
  const rows = fieldsOf(settings).map(([key, schema]) => [
    code(key),
    code(String(defaults[key])),
    descriptionOf(schema),
  ]);
  return page('settings.ts', [
    '# Settings',
    "Your own settings are in `settings.yaml` in Swage's home. No build file can change them. An edit needs no restart,\nand an unknown key is an error.",
    '```yaml\n# ~/.swage/settings.yaml\ncacheSize: 20Gi\nwarmPods: false\n```',
    list(rows, 'default '),
    'Sizes and durations are written as in a [build file](build-file.md).',
    '## Environment variables',
    list(
      [
        ['`SWAGE_HOME`', '`~/.swage`', "Swage's home: settings, cache, trash, run records and logs."],
        [
          '`SWAGE_RUNTIME_DIR`',
          '`/tmp/swage-<uid>`; on Windows `%LOCALAPPDATA%\\swage\\run`',
          'Sockets, locks and compiled code. The folder must be yours, and a socket path in it at most 100 bytes long.',
        ],
      ],
      'default ',
    ),
    'An editor and a terminal share a daemon only if they agree on both.',
  ]);
}

function rowsOf(fields: Field[], prefix: string): string[][] {
  return fields.flatMap(([key, schema]) => {
    const meaning = `${schema instanceof z.ZodOptional ? '' : 'Required. '}${descriptionOf(schema)}`;
    return [[code(prefix + key), typeOf(schema), meaning], ...rowsBelow(schema, prefix + key)];
  });
}

function rowsBelow(declared: Schema, path: string): string[][] {
  const schema = unwrap(declared);
  if (schema instanceof z.ZodUnion) return schema.options.flatMap((option) => rowsBelow(option, path));
  if (schema instanceof z.ZodArray) return rowsBelow(schema.element, `${path}[]`);
  if (schema instanceof z.ZodRecord) return rowsBelow(schema.valueType, `${path}.*`);
  return schema instanceof z.ZodObject && !sectionOf(schema) ? rowsOf(fieldsOf(schema), `${path}.`) : [];
}

function typeOf(declared: Schema): string {
  const schema = unwrap(declared);
  const grouped = (inner: Schema) => (typeOf(inner).includes(' or ') ? `(${typeOf(inner)})` : typeOf(inner));
  if (schema instanceof z.ZodUnion) return schema.options.map(typeOf).join(' or ');
  if (schema instanceof z.ZodEnum) return schema.options.map((option) => code(String(option))).join(' or ');
  if (schema instanceof z.ZodArray) return `list of ${grouped(schema.element)}`;
  if (schema instanceof z.ZodRecord) return `map of ${grouped(schema.valueType)}`;
  if (schema instanceof z.ZodObject) {
    const section = sectionOf(schema);
    return section ? `[${section}](#${section})` : 'map';
  }
  if (schema instanceof z.ZodBoolean) return 'boolean';
  if (schema instanceof z.ZodNumber) {
    const isBounded = Number(schema.maxValue) < Number.MAX_SAFE_INTEGER;
    return `integer from ${schema.minValue}${isBounded ? ` to ${schema.maxValue}` : ''}`;
  }
  return schema instanceof z.ZodString ? 'text' : 'any';
}

function sectionOf(schema: z.ZodObject): string | undefined {
  return SECTIONS.find(([known]) => known.shape === schema.shape)?.[1];
}

function descriptionOf(schema: Schema): string {
  const own = z.globalRegistry.get(schema)?.description;
  return own ?? (schema instanceof z.ZodOptional ? descriptionOf(schema.unwrap()) : '');
}

function unwrap(schema: Schema): Schema {
  return schema instanceof z.ZodOptional ? unwrap(schema.unwrap()) : schema;
}

function fieldsOf(schema: z.ZodObject): Field[] {
  return Object.entries(schema.shape);
}

/** By identity, since a task's `image` and a service's share a name but not a meaning. */
function isAmong([key, schema]: Field, others: Field[]): boolean {
  return others.some(([otherKey, other]) => otherKey === key && unwrap(other) === unwrap(schema));
}

function without(fields: Field[], others: Field[]): Field[] {
  return fields.filter((field) => !isAmong(field, others));
}

function code(text: string): string {
  return `\`${text}\``;
}

function list(rows: string[][], label = ''): string {
  return rows.map(([key, detail, meaning]) => wrap(`- ${key} (${label}${detail}): ${meaning}`, '  ')).join('\n');
}

function wrap(text: string, indent = ''): string {
  const lines: string[] = [];
  for (const word of text.match(/(?:`[^`]*`|\S)+/g) ?? []) {
    const fits = lines.length > 0 && `${lines.at(-1)} ${word}`.length <= 120;
    lines.push(fits ? `${lines.pop()} ${word}` : (lines.length ? indent : '') + word);
  }
  return lines.join('\n');
}

function page(source: string, blocks: string[]): string {
  const notice = `<!-- Generated from schema/${source} by schema/reference.ts. Update: npx vitest run test/docs -u -->`;
  return `${[notice, ...blocks].join('\n\n')}\n`;
}
