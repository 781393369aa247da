// What one glob matches.
import picomatch from 'picomatch';
import { InvalidField } from '../keys/fields';
import { LIMITS } from '../limits';
import { boundedMatcher } from './bounded-regex';

const OPTIONS = { dot: true, nonegate: true, windows: false, expandRange };
const BRACKETS = /\\.|(\[(?:\[:\w+:\]|\\.|[^\]/\\])+\]+\+?)/g;
/** No character, so no name holds it. */
const MARK = '\uffff';
/** What picomatch makes of a glob that is no valid expression. */
const NEVER = '$^';

/** Only ranges can make this much of a glob. */
const LONGEST_EXPRESSION = 200_000;

const MOST_REMEMBERED = 1000;
/** The packages of a monorepo have the same few globs. */
const matchers = new Map<string, (relativePath: string) => boolean>();

/** Takes a path with forward slashes. Throws `InvalidField` for a glob that is refused. */
export function globMatcher(written: string): (relativePath: string) => boolean {
  let matcher = matchers.get(written);
  if (!matcher) {
    // macOS takes both spellings of an accent for one name, and lists whichever it was given.
    const glob = written.normalize();
    const isMatch = boundedMatcher(expressionOf(glob));
    matcher = (relativePath) => {
      const composed = relativePath.normalize();
      return composed === glob || isMatch(composed);
    };
    if (matchers.size >= MOST_REMEMBERED) matchers.clear();
    matchers.set(written, matcher);
  }
  return matcher;
}

function expressionOf(glob: string): string {
  if (glob.length > LIMITS.globLength) throw new InvalidField(`a glob may be ${LIMITS.globLength} characters long`);
  refuseDeepNesting(glob);
  const brackets: string[] = [];
  const marked = glob
    .replace(BRACKETS, (whole, found?: string) => (found ? `${MARK}${brackets.push(found) - 1}${MARK}` : whole))
    // picomatch reads bare brackets as a group, but folders such as `(auth)` are common.
    .replace(/(?<![@!+*?\\])\(([^()]*)\)/g, '\\($1\\)');
  // Its fast path would escape the marks.
  const { source } = picomatch.makeRe(marked, { ...OPTIONS, fastpaths: !brackets.length });
  if (source.length > LONGEST_EXPRESSION) throw new InvalidField('the ranges of this glob have too many values');
  return source.replace(new RegExp(`${MARK}(\\d+)${MARK}`, 'g'), (_, index) => nameOrClass(brackets[index] ?? ''));
}

/** picomatch compiles what follows each `!(…)` anew, which doubles its work every time. */
function refuseDeepNesting(glob: string): void {
  if (glob.split('!(').length > 9) throw new InvalidField('a glob may have 8 negations');
  let depth = 0;
  for (const [mark] of glob.matchAll(/\\.|[(){}]/g)) {
    if (mark === '(' || mark === '{') depth++;
    else if (mark.length === 1 && depth) depth--;
    if (depth > 16) throw new InvalidField('a glob may be nested 16 deep');
  }
}

/** Folders such as `[user-id]` are common too. */
function nameOrClass(text: string): string {
  const { source } = picomatch.makeRe(text, { ...OPTIONS, literalBrackets: false });
  const name = escapeExpression(text);
  return source === NEVER ? name : `(?:${name}|${source.slice(1, -1)})`;
}

/** picomatch would read `{1..12}` as the characters 1 and 2. */
function expandRange(...bounds: unknown[]): string {
  const [from = '', to = '', step] = bounds.filter((bound) => typeof bound === 'string');
  if (from.length === 1 && to.length === 1 && !step) return `[${[from, to].sort().map(escapeExpression).join('-')}]`;
  if (step || !/^\d+$/.test(from) || !/^\d+$/.test(to))
    throw new InvalidField('a range in a glob must look like {1..12} or {a..f}');
  const [first, length] = [Math.min(+from, +to), Math.abs(+to - +from) + 1];
  if (!(length <= LIMITS.rangeLength))
    throw new InvalidField(`a range in a glob may have ${LIMITS.rangeLength} values`);
  const width = /^0\d/.test(from) || /^0\d/.test(to) ? Math.max(from.length, to.length) : 0;
  return `(?:${Array.from({ length }, (_, index) => String(first + index).padStart(width, '0')).join('|')})`;
}

export function escapeExpression(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}
