// The rules of a `.dockerignore`, which are Docker's and differ from those of `src`.
import path from 'node:path';
import { InvalidField } from '../keys/fields';
import { LIMITS } from '../limits';
import { isWithin, portablePath } from '../paths';
import { error, type Problem } from '../problem';
import { boundedMatcher } from './bounded-regex';
import { escapeExpression } from './glob';

interface Rule {
  pattern: string;
  isException: boolean;
  /** The path, or a folder that it lies in. */
  covers(relativePath: string): boolean;
}

/** As with Docker, an ignored folder is still entered if an exception names something in it. */
export function ignoreRules(
  folder: string,
  { file, text }: { file: string; text: string },
  problems: Problem[],
): (absolutePath: string) => boolean {
  const rules: Rule[] = [];
  for (const { 0: line, index } of text.matchAll(/^[^#\r\n].*/gm)) {
    try {
      rules.push(...ruleOf(line.trim()));
    } catch (thrown) {
      if (!(thrown instanceof InvalidField)) throw thrown;
      problems.push(error('invalid-value', { file, start: index, end: index + line.length }, thrown.message));
    }
  }
  const exceptions = rules.filter(({ isException }) => isException);
  return (target) => {
    if (!rules.length || target === folder || !isWithin(folder, target)) return false;
    const relative = portablePath(folder, target);
    const isIgnored = rules.findLast(({ covers }) => covers(relative))?.isException === false;
    return isIgnored && !exceptions.some(({ pattern }) => pattern.startsWith(`${relative}/`));
  };
}

function ruleOf(line: string): Rule[] {
  if (line.length > LIMITS.globLength) throw new InvalidField(`a pattern may be ${LIMITS.globLength} characters long`);
  const isException = line.startsWith('!');
  const written = line.slice(Number(isException)).trim().replaceAll(path.sep, '/');
  const pattern = path.posix.normalize(written).replace(/^\/|\/$/g, '');
  if (!written || !pattern) return [];
  const source = pattern.replace(/\*\*\/?|\[(?:\\.|[^\]\\])+\]|\\?./g, (token, offset: number) => {
    if (token.startsWith('**')) return offset + token.length === pattern.length ? '.*' : '(?:.*/)?';
    if (token === '*' || token === '?') return token === '*' ? '[^/]*' : '[^/]';
    return token.length > 1 && token.startsWith('[') ? token : escapeExpression(token.slice(-1));
  });
  return [{ pattern, isException, covers: boundedMatcher(`^${source}(?:/|$)`) }];
}
