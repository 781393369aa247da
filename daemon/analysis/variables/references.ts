// How a text refers to variables: `$NAME`, `${NAME}` and `${NAME:-fallback}`, whose fallback may hold more of them.

import { LIMITS } from '../limits';
import type { Entry, Leaf } from '../text/located';
import { SEPARATORS } from './extension';

type Variable = Entry<Leaf>;

export interface Reference {
  name: string;
  isBraced: boolean;
  /** As written. */
  fallback?: string;
  /** It is all of the text, or all of a fallback. */
  isWhole: boolean;
  /** The characters on either side of it, or nothing at an end. */
  neighbours: string;
}

/**
 * A reference for which `textOf` gives undefined stays as written, and an empty text gives way to its fallback.
 * `textOf` can have that fallback filled in too.
 */
export function replaceReferences(
  text: string,
  textOf: (reference: Reference, fillFallback: () => string) => string | undefined,
  depth = 0,
): string {
  if (depth > LIMITS.nesting) return text;
  let result = '';
  let done = 0;
  for (const { start, end, ...reference } of outermostIn(text)) {
    const fillFallback = () => replaceReferences(reference.fallback ?? '', textOf, depth + 1);
    const found = textOf(reference, fillFallback);
    if (found === undefined) continue;
    result += text.slice(done, start) + (found || fillFallback());
    done = end;
  }
  return result + text.slice(done);
}

export function* outermostIn(text: string): Generator<Reference & { start: number; end: number }> {
  const opening = /\$\{([A-Za-z_]\w*)(\}|:-)|\$([A-Za-z_]\w*)/g;
  for (let match = opening.exec(text); match; match = opening.exec(text)) {
    const [, braced, mark, bare = ''] = match;
    const start = match.index;
    const end = mark === ':-' ? closeOf(text, opening.lastIndex)?.end : opening.lastIndex;
    if (end === undefined) return;
    yield {
      name: braced ?? bare,
      isBraced: !!braced,
      fallback: mark === ':-' ? text.slice(opening.lastIndex, end - 1) : undefined,
      isWhole: end - start === text.length,
      neighbours: text.charAt(start - 1) + text.charAt(end),
      start,
      end,
    };
    opening.lastIndex = end;
  }
}

/** For a brace that is open at `from`: where it ends, and how deep braces go up to there. */
export function closeOf(text: string, from: number): { end: number; depth: number } | undefined {
  for (let index = from, open = 1, depth = 1; index < text.length; index++) {
    if (text[index] === '{') depth = Math.max(depth, ++open);
    else if (text[index] === '}' && --open === 0) return { end: index + 1, depth };
  }
  return undefined;
}

/** Forms that no shell has, such as `${app.name}` and `${{ x }}`, are some other tool's, and stay text. */
const SHELL_FORM = /\$\{(?:[#!][A-Za-z_]|[A-Za-z_]\w*(?::(?!-)|[-+=?%#/^,[@]))[^{}]{0,60}\}?/;
const SUPPORTED = 'Write ${NAME} or ${NAME:-text}';

/** What is wrong with the first reference that cannot be filled. */
export function faultIn(text: string, { mayBeOpen = false } = {}): string | undefined {
  const form = SHELL_FORM.exec(text)?.[0];
  if (form && (form.endsWith('}') || !mayBeOpen))
    return `"${form}" is not supported. ${SUPPORTED}, or leave it to a command's shell`;
  const opening = /\$\{[A-Za-z_]\w*(?=:-|\s|$)/g;
  for (let match = opening.exec(text); match; match = opening.exec(text)) {
    const close = closeOf(text, opening.lastIndex);
    if (!close) return mayBeOpen ? undefined : `"${match[0]}" has no closing "}". ${SUPPORTED}`;
    if (close.depth > LIMITS.nesting) return `references are nested more than ${LIMITS.nesting} deep`;
    opening.lastIndex = close.end;
  }
  return undefined;
}

/** In a value of `envs` or `with`, `$NAME` is a reference only if it is the whole value or the variable's own name. */
export function countsIn({ key }: Variable, { name, isBraced, isWhole }: Reference): boolean {
  return isBraced || isWhole || name === key.value;
}

/** The references in a value of `envs` or `with`, those in fallbacks included. */
export function referencesOf(variable: Variable): Reference[] {
  const references: Reference[] = [];
  if (variable.value.isLiteral) return references;
  replaceReferences(variable.value.value, (reference) => {
    if (countsIn(variable, reference)) references.push(reference);
    return '';
  });
  return references;
}

/** `tools:$PATH` and `${FLAGS} -g` add to a value. `$TAG`, `${TAG:-1}` and `v${TAG}` ask for one from outside. */
export function extendsItself({ key }: Variable, { name, isBraced, isWhole, neighbours }: Reference): boolean {
  return name === key.value && !isWhole && (!isBraced || [...neighbours].every((mark) => SEPARATORS.includes(mark)));
}

export function isExtending(variable: Variable): boolean {
  return referencesOf(variable).some((reference) => extendsItself(variable, reference));
}

/** Fields name variables without regard to case, and an exact match comes first. */
export function declaredName(variables: Map<string, Variable>, written: string): string {
  if (variables.has(written)) return written;
  return [...variables.keys()].find((name) => name.toLowerCase() === written.toLowerCase()) ?? written;
}

/** Replaces only the variables whose values stand in the build file, so the result is the same for everyone, and no secret. */
export function withLiterals(text: string, variables: Map<string, Variable>): string {
  return replaceReferences(text, ({ name }) => {
    const variable = variables.get(declaredName(variables, name));
    return variable && !variable.value.fill && !referencesOf(variable).length ? variable.value.value : undefined;
  });
}
