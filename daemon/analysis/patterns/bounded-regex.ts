// Matches the regular expressions that globs turn into, in a time that no name can blow up.
// Engines with that promise, such as RE2, lack the lookahead that `!(…)` and `**` need.
import { InvalidField } from '../keys/fields';
import { LIMITS } from '../limits';

type Node =
  | { kind: 'character'; source: string }
  | { kind: 'start' | 'end' }
  | { kind: 'sequence' | 'choice'; parts: Node[] }
  | { kind: 'repeat' | 'ahead' | 'not ahead'; inner: Node };

/** Up to this many ways to match, the built-in engine may try them all. It is far faster on ordinary input. */
const MOST_WAYS = 1e7;
const MOST_NESTED_REPEATS = 2;

/** `source` starts with `^`. Throws `InvalidField` for what cannot be matched quickly, or at all. */
export function boundedMatcher(source: string): (text: string) => boolean {
  const native = compile(source);
  if (!native) throw new InvalidField('this pattern is malformed. Put "\\" before a bracket that is part of a name');
  const tree = parse(source);
  const { branches, repeats } = ambiguityOf(tree);
  const longest = branches > MOST_WAYS ? -1 : repeats ? (MOST_WAYS / branches) ** (1 / repeats) : Infinity;
  return (text) => (text.length <= longest ? native.test(text) : matchesBySets(tree, text));
}

function compile(source: string): RegExp | undefined {
  try {
    return new RegExp(source, 's');
  } catch {
    return undefined;
  }
}

const TOKEN = /\((?:\?<?.)?|\[(?:\\.|[^\]\\])*\]|\\(?:x\w\w|u\w{4}|.)|(?:[*+?]|\{\d+,?\d*\})\??|./gs;
const NOTHING: Node = { kind: 'sequence', parts: [] };

function parse(source: string): Node {
  const tokens = (source.match(TOKEN) ?? []).reverse();
  function choice(depth: number): Node {
    if (depth > LIMITS.nesting) throw new InvalidField(`this pattern is nested more than ${LIMITS.nesting} deep`);
    let parts: Node[] = [];
    const options: Node[] = [{ kind: 'sequence', parts }];
    for (let token = tokens.pop(); token && token !== ')'; token = tokens.pop()) {
      if (/^(\(\?<|\\[1-9bB])/.test(token)) throw new InvalidField(`"${token}" is not supported in a pattern`);
      if (token === '|') {
        parts = [];
        options.push({ kind: 'sequence', parts });
      } else if (token === '(?=' || token === '(?!')
        parts.push({ kind: token === '(?=' ? 'ahead' : 'not ahead', inner: choice(depth + 1) });
      else if (token.startsWith('(')) parts.push(choice(depth + 1));
      else if (token === '^' || token === '$') parts.push({ kind: token === '^' ? 'start' : 'end' });
      else if (/^([*+?]|\{\d)/.test(token)) parts.push(quantified(parts.pop() ?? NOTHING, token));
      else parts.push({ kind: 'character', source: token });
    }
    return { kind: 'choice', parts: options };
  }
  return choice(0);
}

function quantified(inner: Node, token: string): Node {
  const optional: Node = { kind: 'choice', parts: [inner, NOTHING] };
  if (token.startsWith('?') || token === '{0,1}') return optional;
  if (token.startsWith('*')) return { kind: 'repeat', inner };
  if (token.startsWith('+')) return { kind: 'sequence', parts: [inner, { kind: 'repeat', inner }] };
  // The dots of `.` and `..`.
  if (token === '{1,2}' && inner.kind === 'character') return { kind: 'sequence', parts: [inner, optional] };
  throw new InvalidField(`"${token}" is not supported in a pattern`);
}

/** A text of length n can be matched in at most `branches * n ** repeats` ways. */
interface Ambiguity {
  branches: number;
  repeats: number;
  nesting: number;
}
const PLAIN: Ambiguity = { branches: 1, repeats: 0, nesting: 0 };

function ambiguityOf(node: Node): Ambiguity {
  if ('parts' in node) {
    const isChoice = node.kind === 'choice';
    const join = (a: Ambiguity, b: Ambiguity) => ({
      branches: isChoice ? a.branches + b.branches : a.branches * b.branches,
      repeats: isChoice ? Math.max(a.repeats, b.repeats) : a.repeats + b.repeats,
      nesting: Math.max(a.nesting, b.nesting),
    });
    return node.parts.map(ambiguityOf).reduce(join, { ...PLAIN, branches: isChoice ? 0 : 1 });
  }
  if (!('inner' in node)) return PLAIN;
  const inner = ambiguityOf(node.inner);
  // A look ahead is never tried a second way, so a short one costs nothing.
  if (node.kind !== 'repeat') return inner.repeats || inner.branches > 16 ? inner : PLAIN;
  if (inner.nesting >= MOST_NESTED_REPEATS) throw new InvalidField('this pattern nests too many repetitions');
  return { branches: inner.branches > 1 || inner.repeats ? Infinity : 1, repeats: 1, nesting: inner.nesting + 1 };
}

/** Works from the end, on all positions at once: bit i says that the rest of the pattern matches from offset i. */
function matchesBySets(tree: Node, text: string): boolean {
  const end = 1n << BigInt(text.length);
  const everywhere = 2n * end - 1n;
  const known = new Map<Node | string, bigint>();
  function remembered(key: Node | string, find: () => bigint): bigint {
    const positions = known.get(key) ?? find();
    known.set(key, positions);
    return positions;
  }
  function placesOf(source: string): bigint {
    const bits = new Array<number>(text.length + 1).fill(0);
    for (const { index } of text.matchAll(new RegExp(source, 'gs'))) bits[text.length - index] = 1;
    return BigInt(`0b${bits.join('')}`);
  }
  function before(node: Node, rest: bigint): bigint {
    if (!rest) return rest;
    switch (node.kind) {
      case 'character':
        return (rest >> 1n) & remembered(node.source, () => placesOf(node.source));
      case 'start':
        return rest & 1n;
      case 'end':
        return rest & end;
      case 'sequence':
        return node.parts.reduceRight((positions, part) => before(part, positions), rest);
      case 'choice':
        return node.parts.reduce((positions, part) => positions | before(part, rest), 0n);
      case 'ahead':
        return rest & remembered(node, () => before(node.inner, everywhere));
      case 'not ahead':
        return rest & ~remembered(node, () => before(node.inner, everywhere));
      case 'repeat': {
        let all = rest;
        for (let fresh = rest; fresh; all |= fresh) fresh = before(node.inner, fresh) & ~all;
        return all;
      }
    }
  }
  return before(tree, everywhere) !== 0n;
}
