// YAML as kubectl reads it.

import {
  Composer,
  CST,
  type Document,
  isAlias,
  isMap,
  isPair,
  isScalar,
  Lexer,
  type Node,
  type Pair,
  Parser,
  type Scalar,
} from 'yaml';
import { type GoScalar, goKeyOf, goScalarOf, objectionToScalar, UNFIT_KEY } from '../../../../analysis/text/go-yaml';

const MOST_ALIASED_VALUES = 1_000_000;
const STANDARD_TAG = 'tag:yaml.org,2002:';
const TAGGED_TYPES: Record<string, string[]> = {
  bool: ['boolean'],
  int: ['bigint'],
  float: ['bigint', 'number'],
  null: ['object'],
};

export class YamlError extends Error {
  constructor(
    readonly offset: number,
    message: string,
  ) {
    super(message);
  }
}

export function documentsIn(text: string): Iterable<Document.Parsed> {
  return new Composer({ schema: 'failsafe', uniqueKeys: false }).compose(tokensOf(text));
}

/** An integer that a number would round is a bigint. Throws a `YamlError`. */
export function contentOf(document: Document.Parsed): unknown {
  // To kubectl, a comment may follow a quote or a bracket directly.
  const error = document.errors.find(({ message }) => !message.startsWith('Comments must be separated'));
  if (error) throw new YamlError(error.pos[0], error.message);
  return new Reader().read(document.contents);
}

function* tokensOf(written: string): Generator<CST.Token> {
  // A comment may follow `---` directly. Offsets stay as they are.
  const text = written.replace(/^---#.?/gm, ({ length }) => '--- #'.slice(0, length));
  const isJson = /^\s*\{/.test(text);
  const parser = new Parser();
  let [previous, lastVisible, depth] = ['', '', 0];

  /** Standard YAML for what only kubectl takes. */
  const standardFor = (lexeme: string): string[] => {
    if (lexeme.startsWith('"')) return [lexeme.replace(/\\./gs, (pair) => (pair === "\\'" ? "'" : pair))];
    if (lexeme === '-' && depth && /[,\]}]/.test(text.charAt(parser.offset + 1))) return [CST.SCALAR, lexeme];
    // On a line of its own, the `|` of a text need not be indented more than its key.
    if (/^[|>]/.test(lexeme)) return [' ', lexeme];
    if (lexeme === '{' && isJson && !depth && lastVisible === '}') return ['---', ' ', lexeme];
    return [lexeme];
  };

  for (const lexeme of lenientLexer().lex(text)) {
    const isSyntax = previous !== CST.SCALAR;
    const standard = isSyntax ? standardFor(lexeme) : [lexeme];
    for (const added of standard.slice(0, -1)) {
      const { offset } = parser;
      yield* parser.next(added);
      parser.offset = offset;
    }
    const last = standard.at(-1) ?? lexeme;
    yield* parser.next(last);
    parser.offset += lexeme.length - last.length;
    if (isSyntax) depth += /^[[{]$/.test(lexeme) ? 1 : /^[\]}]$/.test(lexeme) && depth ? -1 : 0;
    if (lexeme === CST.FLOW_END) depth = 0;
    if (lexeme.trim()) lastVisible = lexeme;
    previous = lexeme;
  }
  yield* parser.end();
}

/**
 * Between quotes or brackets, kubectl minds no indentation. The library has no option for that, so this sets aside the
 * indentation that its lexer expects. The comparison with kubectl fails if an update changes these private parts.
 */
function lenientLexer(): Lexer {
  type Rule = 'parseQuotedScalar' | 'parseFlowCollection';
  const lexer = new Lexer();
  const inner = lexer as unknown as { indentNext: number } & Record<Rule, () => Generator<string, unknown>>;
  for (const rule of ['parseQuotedScalar', 'parseFlowCollection'] as const) {
    const strict = inner[rule];
    inner[rule] = function* () {
      const expected = inner.indentNext;
      inner.indentNext = 0;
      const next = yield* strict.call(inner);
      inner.indentNext = expected;
      return next;
    };
  }
  return lexer;
}

class Reader {
  readonly #anchors = new Map<string, { node: Node; value: unknown; size: number }>();
  #size = 0;
  #aliased = 0;

  read(node: Node | null): unknown {
    if (!node) return null;
    if (isAlias(node)) return this.#follow(node.source, node).value;
    const before = this.#size++;
    const value = isScalar(node)
      ? jsonValueOf(node)
      : isMap<Node, Node>(node)
        ? this.#mapOf(node.items)
        : (node.items as (Node | Pair<Node, Node>)[]).map((item) =>
            isPair(item) ? this.#mapOf([item]) : this.read(item),
          );
    if (node.anchor) this.#anchors.set(node.anchor, { node, value, size: this.#size - before });
    return value;
  }

  /** What comes later wins, be it a repeated key or a merge. Within one merge, the first map does. */
  #mapOf(pairs: Pair<Node, Node>[]): object {
    const entries = pairs.flatMap(({ key, value }): [string, unknown][] => {
      if (!(isScalar(key) && key.type === 'PLAIN' && key.source === '<<'))
        return [[this.#keyOf(key), this.read(value)]];
      const maps = [this.read(value)].flat();
      if (maps.some((map) => typeof map !== 'object' || !map || Array.isArray(map)))
        refuse(key, '"<<" takes a map or a list of maps');
      return maps.reverse().flatMap((map) => Object.entries(map as object));
    });
    return Object.fromEntries(entries);
  }

  #keyOf(key: Node): string {
    if (key.anchor) this.read(key);
    const node = isAlias(key) ? this.#follow(key.source, key).node : key;
    return (isScalar(node) ? goKeyOf(scalarOf(node)) : undefined) ?? refuse(key, UNFIT_KEY);
  }

  #follow(anchor: string, alias: Node) {
    const target = this.#anchors.get(anchor) ?? refuse(alias, `no anchor ends before this alias: ${anchor}`);
    this.#size += target.size;
    this.#aliased += target.size;
    if (this.#aliased > MOST_ALIASED_VALUES) refuse(alias, `aliases expand to more than ${MOST_ALIASED_VALUES} values`);
    return target;
  }
}

function jsonValueOf(node: Scalar): unknown {
  const value = scalarOf(node);
  const objection = objectionToScalar(value);
  if (objection) refuse(node, objection);
  // The server's integers have 64 bits and a sign. Any other number is a float.
  const wouldRound = typeof value === 'bigint' && value < 2n ** 63n && !Number.isSafeInteger(Number(value));
  return typeof value === 'bigint' && !wouldRound ? Number(value) : value;
}

function scalarOf(node: Scalar): GoScalar {
  const { source: text = '', tag } = node;
  if (!tag) return node.type === 'PLAIN' ? goScalarOf(text) : text;
  const name = tag.startsWith(STANDARD_TAG) ? tag.slice(STANDARD_TAG.length) : '';
  if (name === 'binary') return Buffer.from(text, 'base64').toString();
  if (!Object.hasOwn(TAGGED_TYPES, name)) return text;
  const value = goScalarOf(text);
  if (!TAGGED_TYPES[name]?.includes(typeof value)) refuse(node, `this is no !!${name}`);
  return name === 'float' ? Number(value) : value;
}

function refuse(node: Node, message: string): never {
  throw new YamlError(node.range?.[0] ?? 0, message);
}
