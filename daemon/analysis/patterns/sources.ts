// The one matcher for `src`: hashing, watching, restoring and the editor all ask it.
import path from 'node:path';
import { InvalidField } from '../keys/fields';
import { ancestorsOf, isWithin, portablePath } from '../paths';
import { error, type Problem, type Span } from '../problem';
import type { Filled } from '../text/located';
import { globMatcher } from './glob';

export interface SourcePattern {
  /** As written, with variables replaced. Messages take `shownPattern` instead. */
  text: string;
  shown?: Filled['shown'];
  at: Span;
  /** The absolute path before the first wildcard. */
  base: string;
  glob?: {
    /** Takes a path relative to `base`, with forward slashes. */
    matches(relativePath: string): boolean;
    /** How many levels below `base` a match can be. */
    depth: number;
  };
  /** The earlier exclusions that it takes back, for the paths that it names. */
  overrides?: SourcePattern[];
  isExclusion?: boolean;
  /** Of an exclusion: nothing was included before it. */
  isLeading?: boolean;
  /** Why its glob is refused, and matches nothing. */
  problem?: Problem;
  /** It leaves out what these ignore, unless they ignore its own base. */
  skips?: IgnoreRules;
  /** Only this much of the file counts. */
  part?: Part;
  /** Nobody wrote it, so it may well match nothing. */
  isImplied?: boolean;
}

/** Those of git. */
export interface IgnoreRules {
  ignores(absolutePath: string): boolean;
  /** Changes when anything changes that decides for this folder from outside it. */
  stateAbove(folder: string): string;
}

export type Part =
  | { of: 'manifest' }
  | {
      of: 'lock';
      /** A folder is from the lock file's. Of the `others`, only those count that the lock file takes from outside. */
      packages: { folder: string; external: Record<string, string>; others: Record<string, string> }[];
    };

export interface SourceSet {
  includes: SourcePattern[];
  excludes: SourcePattern[];
  /** Leaves out more, by rules that are not ours. Sets with equal `text` leave out the same. */
  ignore?: { text: string; leavesOut(absolutePath: string): boolean };
}

export function sourceSet(directory: string, entries: Filled[]): SourceSet {
  const sources: SourceSet = { includes: [], excludes: [] };
  for (const entry of entries) addPattern(sources, sourcePattern(directory, entry));
  return sources;
}

export function isExclusion(text: string): boolean {
  return text.startsWith('!') && !text.startsWith('!(');
}

/**
 * A path that is named after an exclusion is taken again. A folder around the excluded part does not name it, and
 * exclusions that come before everything else hold for all that follows.
 */
export function addPattern({ includes, excludes }: SourceSet, pattern: SourcePattern): void {
  if (pattern.isExclusion) {
    excludes.push({ ...pattern, isLeading: !includes.length });
    return;
  }
  const overrides = excludes.filter((each) => patternCovers(each, pattern.base) || (pattern.glob && !each.isLeading));
  if (overrides.length) pattern.overrides = overrides;
  includes.push(pattern);
}

export function sourcePattern(directory: string, { value: text, at, shown }: Filled): SourcePattern {
  return {
    text,
    shown,
    at,
    ...(isExclusion(text)
      ? { isExclusion: true, ...parsePattern(directory, text.slice(1), at) }
      : parsePattern(directory, text, at)),
  };
}

const WILDCARD = /[*?[{]|[@!+]\(/;

export function isGlob(text: string): boolean {
  return WILDCARD.test(text);
}

function parsePattern(directory: string, text: string, at: Span): Pick<SourcePattern, 'base' | 'glob' | 'problem'> {
  const segments = text.replace(/\/+$/, '').split('/');
  const firstWild = segments.findIndex(isGlob);
  if (firstWild < 0) return { base: path.resolve(directory, text) };
  const glob = segments.slice(firstWild).join('/');
  // With its last slash, since "" and "C:" are not the top of a file system.
  const base = path.resolve(directory, [...segments.slice(0, firstWild), ''].join('/'));
  const depth = glob.includes('**') ? Number.POSITIVE_INFINITY : segments.length - firstWild;
  try {
    return { base, glob: { matches: globMatcher(glob), depth } };
  } catch (thrown) {
    if (!(thrown instanceof InvalidField)) throw thrown;
    return { base, glob: { matches: () => false, depth: 0 }, problem: error('invalid-value', at, thrown.message) };
  }
}

/** A pattern that matches a folder takes everything in it. */
export function patternCovers({ base, glob }: SourcePattern, absolutePath: string): boolean {
  if (!isWithin(base, absolutePath)) return false;
  if (!glob) return true;
  for (const candidate of [absolutePath, ...ancestorsOf(absolutePath)]) {
    if (candidate.length <= base.length) break;
    if (glob.matches(portablePath(base, candidate))) return true;
  }
  return false;
}

/** Whether a path is left out of what one of the set's includes takes. */
export function isExcluded(
  sources: SourceSet,
  { overrides, skips, base }: SourcePattern,
  absolutePath: string,
): boolean {
  return (
    (!!skips?.ignores(absolutePath) && !skips.ignores(base)) ||
    sources.excludes.some((pattern) => !overrides?.includes(pattern) && patternCovers(pattern, absolutePath)) ||
    (sources.ignore?.leavesOut(absolutePath) ?? false)
  );
}

/** Equal for two sets of one folder exactly when they take the same files. */
export function textsOf({ includes, excludes, ignore }: SourceSet): string[] {
  const overridden = includes.flatMap((pattern) => (pattern.overrides ? [pattern, ...pattern.overrides] : []));
  const texts = [...includes, ...excludes, ...(ignore ? [ignore] : []), ...overridden].map(({ text }) => text);
  return [...texts, ...includes.flatMap(({ text, skips }) => (skips ? `${text} as git sees it` : []))];
}

export function hasExclusions({ includes, excludes, ignore }: SourceSet): boolean {
  return excludes.length > 0 || ignore !== undefined || includes.some(({ skips }) => skips);
}

/** A path that is no glob, whatever characters it holds. */
export function literalPattern(directory: string, absolutePath: string, at: Span): SourcePattern {
  return { text: portablePath(directory, absolutePath) || '.', base: absolutePath, at };
}

export function isSource(sources: SourceSet, absolutePath: string): boolean {
  return sources.includes.some(
    (pattern) => patternCovers(pattern, absolutePath) && !isExcluded(sources, pattern, absolutePath),
  );
}

/** Whether a source could lie in this folder or below it. */
export function mayHoldSources(sources: SourceSet, folder: string): boolean {
  return sources.includes.some((pattern) => {
    if (isExcluded(sources, pattern, isWithin(folder, pattern.base) ? pattern.base : folder)) return false;
    if (isWithin(folder, pattern.base) || patternCovers(pattern, folder)) return true;
    return (
      isWithin(pattern.base, folder) &&
      portablePath(pattern.base, folder).split('/').length < (pattern.glob?.depth ?? 0)
    );
  });
}
