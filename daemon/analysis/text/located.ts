import * as z from 'zod';
import { closest, didYouMean, error, type Problem, type Span, warning } from '../problem';
import {
  isNull,
  noBreakSpaceHint,
  plainValue,
  type YamlList,
  type YamlMap,
  type YamlNode,
  type YamlPair,
  type YamlScalar,
} from './yaml-tree';

export interface Leaf<T = string> {
  value: T;
  at: Span;
  /** It comes from a file in which `$` is no reference. */
  isLiteral?: boolean;
  /** It has references of another tool's kind. Gives the values, none or several, that it stands for. */
  fill?(filling: Filling): Filled[];
}
export interface Filling {
  /** From `--set` or the caller's environment. */
  given(name: string): string | undefined;
  problems: Problem[];
}
/** A field with its variables replaced. */
export interface Filled extends Leaf {
  /** Set if it holds a value from outside the build files: the text for messages, in which that is still a reference. */
  shown?: string;
}

export interface Entry<V> {
  key: Leaf;
  value: V;
  /** Where the schema takes any value: as it was written. */
  written?: YamlPair;
}

/** A schema's type with each value's place: scalars become leaves and records become lists of entries. */
export type Located<T> = unknown extends T
  ? Leaf<unknown>
  : T extends string | number | boolean
    ? Leaf<T>
    : T extends readonly (infer Item)[]
      ? Located<Item>[]
      : string extends keyof T
        ? Entry<Located<T[string & keyof T]>>[]
        : { [Key in keyof T]: Located<Exclude<T[Key], undefined>> | Extract<T[Key], undefined> } & { at: Span };

/** Reads a tree along a schema. What does not fit is reported and left out, so a half-typed file keeps the rest. */
export function readLocated<T>(
  schema: z.ZodType<T>,
  tree: YamlNode,
  problems: Problem[],
  label = 'the build file',
): Located<T> | undefined {
  return read(schema, tree, { label, at: tree.at, problems }) as Located<T> | undefined;
}

/** The plain value again, for parts that need no places. */
export function withoutPlaces<T>(schema: z.ZodType<T>, located: unknown): T {
  const inner = unwrap(schema);
  if (inner instanceof z.ZodArray) {
    return (located as unknown[]).map((item) => withoutPlaces(inner.element as z.ZodType, item)) as T;
  }
  if (inner instanceof z.ZodRecord) {
    const plain = ({ key, value }: Entry<unknown>) => [key.value, withoutPlaces(inner.valueType as z.ZodType, value)];
    return Object.fromEntries((located as Entry<unknown>[]).map(plain));
  }
  if (inner instanceof z.ZodObject) {
    const fields = located as Record<string, unknown>;
    const present = Object.keys(inner.shape).filter((key) => fields[key] !== undefined);
    return Object.fromEntries(present.map((key) => [key, withoutPlaces(inner.shape[key], fields[key])])) as T;
  }
  return (located as Leaf<T>).value;
}

/** For a key that takes one value or a list of them. */
export function listOf(field: Leaf | Leaf[] | undefined): Leaf[] {
  return [field ?? []].flat();
}

export function unwrap(schema: z.ZodType): z.ZodType {
  return schema instanceof z.ZodOptional ? unwrap(schema.unwrap() as z.ZodType) : schema;
}

/** The schema, or the member of a union, that takes a node of this kind. */
export function schemaFor(schema: z.ZodType, node: YamlNode): z.ZodType | undefined {
  const fitting = alternatives(schema).filter((option) => (kindOf(option) ?? node.kind) === node.kind);
  if (fitting.length < 2) return fitting[0];
  if (node.kind === 'scalar') return fitting.find((option) => option.safeParse(node.value).success) ?? fitting.at(-1);
  const knowsAKey = (option: z.ZodType) =>
    option instanceof z.ZodObject && node.kind === 'map' && node.pairs.some(({ key }) => key.text in option.shape);
  return fitting.find(knowsAKey) ?? fitting[0];
}

export function alternatives(schema: z.ZodType): z.ZodType[] {
  const inner = unwrap(schema);
  return inner instanceof z.ZodUnion ? (inner.options as z.ZodType[]) : [inner];
}

export function kindOf(schema: z.ZodType): YamlNode['kind'] | undefined {
  if (schema instanceof z.ZodUnknown) return undefined;
  if (schema instanceof z.ZodArray) return 'list';
  return schema instanceof z.ZodObject || schema instanceof z.ZodRecord ? 'map' : 'scalar';
}

interface Reading {
  /** How messages name the value, and where they point when it has no place of its own. */
  label: string;
  at: Span;
  problems: Problem[];
}

function read(declared: z.ZodType, node: YamlNode, reading: Reading): unknown {
  if (isNull(node) && kindOf(alternatives(declared)[0] ?? declared) === 'map') {
    return read(declared, { kind: 'map', pairs: [], flow: false, at: node.at }, reading);
  }
  const schema = schemaFor(declared, node);
  if (!schema) return reportKind(declared, node, reading);
  if (schema instanceof z.ZodUnknown) return { value: plainValue(node), at: node.at };
  if (node.kind === 'scalar') return readScalar(schema, node, reading);
  if (node.kind === 'list') return readList(schema as z.ZodArray<z.ZodType>, node, reading);
  if (schema instanceof z.ZodObject) return readObject(schema, node, reading);
  return readRecord(schema as z.ZodRecord<z.ZodString, z.ZodType>, node, reading);
}

function readScalar(schema: z.ZodType, node: YamlScalar, { label, at, problems }: Reading): Leaf<unknown> | undefined {
  const value = schema instanceof z.ZodString || schema instanceof z.ZodEnum ? node.text : node.value;
  const result = schema.safeParse(value);
  if (result.success && !node.text.includes('\0')) return { value, at: node.at };

  const suggestion = schema instanceof z.ZodEnum ? closest(node.text, schema.options as string[]) : undefined;
  let rule = result.error?.issues[0]?.message ?? 'must not hold a NUL character';
  if (schema instanceof z.ZodEnum) rule = `must be one of ${schema.options.join(', ')}`;
  if (schema instanceof z.ZodBoolean) rule = 'must be true or false';
  if (schema instanceof z.ZodNumber) {
    const upper = Number(schema.maxValue) < Number.MAX_SAFE_INTEGER ? `to ${schema.maxValue}` : 'up';
    rule = `must be a whole number from ${schema.minValue} ${upper}`;
  }
  const place = node.at.end > node.at.start ? node.at : at;
  problems.push(error('invalid-value', place, `${label} ${rule}.${didYouMean(suggestion)}`, { suggestion }));
  return undefined;
}

function readList(schema: z.ZodArray<z.ZodType>, node: YamlList, reading: Reading): unknown[] {
  const label = `an entry of ${reading.label}`;
  return node.items
    .filter((item) => !isNull(item))
    .map((item) => read(schema.element, item, { ...reading, label, at: item.at }))
    .filter((item) => item !== undefined);
}

function readRecord(schema: z.ZodRecord<z.ZodString, z.ZodType>, node: YamlMap, { problems }: Reading) {
  return node.pairs.flatMap((pair) => {
    const { at, text } = pair.key;
    const key = readScalar(schema.keyType, pair.key, { label: 'a name', at, problems });
    const value = read(schema.valueType, pair.value, { label: `"${text}"`, at, problems });
    if (!key || value === undefined) return [];
    return [schema.valueType instanceof z.ZodUnknown ? { key, value, written: pair } : { key, value }];
  });
}

function readObject(schema: z.ZodObject, node: YamlMap, { label, at, problems }: Reading): unknown {
  const shape: Record<string, z.ZodType> = schema.shape;
  const fields: Record<string, unknown> = { at: node.at };
  const written = new Set<string>();
  for (const { key, value } of node.pairs) {
    const field = Object.hasOwn(shape, key.text) ? shape[key.text] : undefined;
    if (!field) {
      // By a custom that Compose started, such keys hold anchors.
      if (key.text.startsWith('x-')) continue;
      const suggestion = closest(key.text, Object.keys(shape));
      problems.push(
        warning('unknown-key', key.at, `unknown key "${key.text}".${didYouMean(suggestion)}`, { suggestion }),
      );
    } else if (!isNull(value)) {
      written.add(key.text);
      const located = read(field, value, { label: `"${key.text}"`, at: key.at, problems });
      if (located !== undefined) fields[key.text] = located;
    }
  }
  const missing = requiredKeys(schema).filter((key) => fields[key] === undefined);
  for (const key of missing.filter((candidate) => !written.has(candidate))) {
    const hint =
      key === 'cmd' && label.includes('"cmds"') ? '. If this is a command with ": " in it, put it in quotes' : '';
    problems.push(error('missing-key', at, `${label} needs "${key}"${hint}`));
  }
  return missing.length ? undefined : fields;
}

const requiredKeysBySchema = new WeakMap<z.ZodObject, string[]>();

function requiredKeys(schema: z.ZodObject): string[] {
  let keys = requiredKeysBySchema.get(schema);
  if (!keys) {
    keys = Object.keys(schema.shape).filter((key) => !(schema.shape[key] instanceof z.ZodOptional));
    requiredKeysBySchema.set(schema, keys);
  }
  return keys;
}

const KIND_NAMES = { scalar: 'a single value', list: 'a list', map: 'a map' } as const;

function reportKind(schema: z.ZodType, node: YamlNode, { label, problems }: Reading): undefined {
  const kinds = new Set(alternatives(schema).map((option) => KIND_NAMES[kindOf(option) ?? 'scalar']));
  const hint = node.kind === 'scalar' ? noBreakSpaceHint(node.text) : '';
  const message = `${label} must be ${[...kinds].join(' or ')}, not ${KIND_NAMES[node.kind]}${hint}`;
  problems.push(error('invalid-value', node.at, message));
  return undefined;
}
