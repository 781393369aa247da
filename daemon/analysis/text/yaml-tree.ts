import {
  Composer,
  type CST,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  type ParsedNode,
  Parser,
  type YAMLMap,
} from 'yaml';
import { LIMITS } from '../limits';
import { error, type Problem, type Span } from '../problem';

/** YAML with aliases and merge keys resolved. An aliased value keeps the place of its anchor. */
export type YamlNode = YamlScalar | YamlList | YamlMap;

export interface YamlScalar {
  kind: 'scalar';
  value: unknown;
  /** The value as typed, without quotes. */
  text: string;
  /** It has no quotes and no tag, so other programs' rules may give it another value. */
  isPlain?: boolean;
  at: Span;
  tag?: string;
}
interface YamlCollection {
  flow: boolean;
  tag?: string;
  at: Span;
  /** Where its last entry ends as it is written, even if that is an alias. */
  lastEnd?: number;
  /** An alias stands for it somewhere. */
  isShared?: boolean;
}
export interface YamlList extends YamlCollection {
  kind: 'list';
  items: YamlNode[];
}
export interface YamlMap extends YamlCollection {
  kind: 'map';
  pairs: YamlPair[];
}
export interface YamlPair {
  key: YamlScalar;
  value: YamlNode;
}

/** What was meant as one value, from its `!` on: a glob's brackets belong to it, and those of a flow list do not. */
const MISTAKEN_TAG = /(?:[^\s,[\]{}]|\{[^\s{}]*\}|\[[^\s[\]]*\]|[ \t]+(?=[^\s#,[\]{}]))*/y;

const TOO_DEEP = `values are nested more than ${LIMITS.nesting} deep`;
const MOST_STRAY_TOKENS = 100;

/** Always gives a tree, however broken the text. A value may have one of `tags`. */
export function parseYaml(file: string, text: string, tags: string[] = []): { tree: YamlNode; problems: Problem[] } {
  const builder = new TreeBuilder(file, tags);
  try {
    // YAML takes a lone CR for a line break, and the library does not. Offsets stay as they are.
    return { tree: readTree(text.replace(/\r(?!\n)/g, '\n'), builder), problems: builder.problems };
  } catch (thrown) {
    if (!(thrown instanceof LimitExceeded)) throw thrown;
    return { tree: builder.nothing(0), problems: [error('limit', thrown.at, thrown.message)] };
  }
}

/** Stops at the limit, before the library has spent time and memory on all the levels. */
function* tokensOf(lines: string, builder: TreeBuilder): Generator<CST.Token> {
  const parser = new Parser();
  let strays = 0;
  for (const lexeme of new Lexer().lex(lines)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === 'error' && ++strays > MOST_STRAY_TOKENS) return;
    }
    // The stack also holds the document and the innermost value.
    if (parser.stack.length > LIMITS.nesting + 3)
      throw new LimitExceeded(builder.span([parser.offset - 1, parser.offset]), TOO_DEEP);
  }
  yield* parser.end();
}

function readTree(lines: string, builder: TreeBuilder): YamlNode {
  // The library's own check for duplicate keys takes quadratic time.
  const [document, second] = new Composer({ uniqueKeys: false }).compose(tokensOf(lines, builder), true, lines.length);
  if (!document) return builder.nothing(0);
  if (second)
    builder.problems.push(error('syntax', builder.span(second.range), 'a build file holds one YAML document'));
  // Other errors inside such a value only follow from it.
  const inTags = new Set<number>();
  for (const { code, pos } of document.warnings) {
    if (code !== 'TAG_RESOLVE_FAILED' || inTags.has(pos[0]) || builder.tags.includes(lines.slice(...pos))) continue;
    MISTAKEN_TAG.lastIndex = pos[0];
    const word = MISTAKEN_TAG.exec(lines)?.[0] ?? '';
    const suggestion = `'${word.replaceAll("'", "''")}'`;
    const message = `YAML reads a leading "!" as a tag. Put it in quotes: ${suggestion}`;
    builder.problems.push(error('syntax', builder.span([pos[0], pos[0] + word.length]), message, { suggestion }));
    for (let offset = pos[0]; offset < pos[0] + word.length; offset++) inTags.add(offset);
  }
  for (const { message, pos } of document.errors) {
    if (inTags.has(pos[0])) continue;
    builder.problems.push(error('syntax', builder.span(pos), message + noBreakSpaceHint(lines.slice(...pos))));
  }
  const tree = builder.build(document.contents, 0, 0);
  const tab = indentingTab(lines, document.errors);
  if (tab !== undefined) {
    // From that line on, the library has had to guess at the structure.
    const lineStart = lines.lastIndexOf('\n', tab);
    const message = 'Tabs cannot indent YAML, and this line is indented with a tab. Use spaces';
    builder.problems = builder.problems.filter(({ at }) => at.end < lineStart);
    builder.problems.push(error('syntax', builder.span([tab, tab + 1]), message));
  }
  return tree;
}

/** The first tab that starts a line with an error. Elsewhere one may be fine, as in a here-document. */
function indentingTab(lines: string, errors: { pos: [number, number] }[]): number | undefined {
  for (const { pos } of errors.slice(0, MOST_STRAY_TOKENS)) {
    const start = lines.slice(0, pos[0]).lastIndexOf('\n') + 1;
    const found = /^ *\t/m.exec(lines.slice(start, Math.max(pos[1], pos[0] + 1)));
    if (found) return start + found.index + found[0].length - 1;
  }
  return undefined;
}

/** Text that was copied from a web page looks right, and is not. */
export function noBreakSpaceHint(text: string): string {
  return /[:-]\u00a0/.test(text) ? '. It holds a no-break space where YAML needs a plain one' : '';
}

export function isNull(node: YamlNode): boolean {
  return node.kind === 'scalar' && node.value === null;
}

export function childOf(node: YamlNode | undefined, key: string): YamlPair | undefined {
  return node?.kind === 'map' ? node.pairs.find((pair) => pair.key.text === key) : undefined;
}

export function plainValue(node: YamlNode): unknown {
  if (node.kind === 'scalar') return node.value;
  if (node.kind === 'list') return node.items.map(plainValue);
  return Object.fromEntries(node.pairs.map(({ key, value }) => [key.text, plainValue(value)]));
}

class LimitExceeded extends Error {
  constructor(
    readonly at: Span,
    message: string,
  ) {
    super(message);
  }
}

class TreeBuilder {
  problems: Problem[] = [];
  readonly #anchors = new Map<string, { node: YamlNode; values: number; characters: number }>();
  #values = 0;
  #characters = 0;

  constructor(
    readonly file: string,
    readonly tags: string[],
  ) {}

  span([start, end]: readonly [number, number, ...number[]]): Span {
    return { file: this.file, start, end };
  }

  nothing(offset: number): YamlScalar {
    return { kind: 'scalar', value: null, text: '', at: this.span([offset, offset]) };
  }

  build(source: ParsedNode | null, offset: number, depth: number): YamlNode {
    if (!source?.range) return this.nothing(offset);
    const at = this.span(source.range);
    if (depth > LIMITS.nesting) throw new LimitExceeded(at, TOO_DEEP);
    if (isAlias(source)) return this.#follow(source.source, at);

    const valuesBefore = this.#values++;
    const charactersBefore = this.#characters;
    let node: YamlNode = this.nothing(at.start);
    if (isScalar(source)) {
      node = { kind: 'scalar', value: source.value, text: source.source ?? '', at };
      if (source.type === 'PLAIN' && !source.tag) node.isPlain = true;
      this.#characters += node.text.length;
    } else if (isSeq(source)) {
      const items = source.items.map((item) => this.build(item as ParsedNode, at.start, depth + 1));
      node = { kind: 'list', items, flow: !!source.flow, at, lastEnd: (source.items.at(-1) as ParsedNode)?.range?.[1] };
    } else if (isMap(source)) {
      const last = source.items.at(-1);
      const lastEnd = (last?.value ?? last?.key)?.range?.[1];
      node = { kind: 'map', pairs: this.#pairs(source, depth), flow: !!source.flow, at, lastEnd };
    }
    if (source.tag && this.tags.includes(source.tag)) node.tag = source.tag;
    const [values, characters] = [this.#values - valuesBefore, this.#characters - charactersBefore];
    if (source.anchor) this.#anchors.set(source.anchor, { node, values, characters });
    return node;
  }

  #follow(anchor: string, at: Span): YamlNode {
    const target = this.#anchors.get(anchor);
    if (!target) {
      const message = `no anchor "${anchor}" ends before this alias. If this is a glob, put it in quotes`;
      this.problems.push(error('syntax', at, message));
      return this.nothing(at.start);
    }
    this.#values += target.values;
    if (this.#values > LIMITS.valuesAfterAliases) {
      throw new LimitExceeded(at, `aliases expand to more than ${LIMITS.valuesAfterAliases} values`);
    }
    this.#characters += target.characters;
    if (this.#characters > LIMITS.charactersAfterAliases) {
      throw new LimitExceeded(at, `aliases expand to more than ${LIMITS.charactersAfterAliases} characters`);
    }
    if (target.node.kind !== 'scalar') target.node.isShared = true;
    return target.node;
  }

  #pairs(source: YAMLMap.Parsed, depth: number): YamlPair[] {
    const own = new Map<string, YamlPair>();
    const merged: YamlNode[] = [];
    for (const item of source.items) {
      const key = this.build(item.key, source.range[0], depth + 1);
      const value = this.build(item.value, key.at.end, depth + 1);
      if (key.kind !== 'scalar') {
        this.problems.push(error('syntax', key.at, 'a key must be text'));
      } else if (key.text === '<<') {
        merged.push(...(value.kind === 'list' ? value.items : [value]));
      } else {
        const first = own.get(key.text);
        if (!first) own.set(key.text, { key, value });
        else this.problems.push(duplicateKey(key, first.key, item.value?.range[1] ?? key.at.end));
      }
    }
    for (const node of merged) {
      if (node.kind !== 'map') this.problems.push(error('syntax', node.at, '"<<" takes a map or a list of maps'));
      else for (const pair of node.pairs) if (!own.has(pair.key.text)) own.set(pair.key.text, pair);
    }
    return [...own.values()];
  }
}

function duplicateKey(key: YamlScalar, first: YamlScalar, end: number): Problem {
  return error('duplicate', { ...key.at, end: Math.max(end, key.at.end) }, `"${key.text}" is defined twice`, {
    related: [{ at: first.at, message: 'first defined here' }],
  });
}
