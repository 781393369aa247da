// How messages name paths and images. A value from `.env`, the host or `--set` may be a password, so its reference stands for it.

import { codeOf, messageOf } from '../../schema/errors';
import type { Definition } from './model';
import { isWithin, portablePath } from './paths';
import { patternCovers, type SourcePattern } from './patterns/sources';
import type { Work } from './resolved';
import { withLiterals } from './variables/references';

export function shownImageOf({ fields, variables }: Definition): string | undefined {
  const { image } = fields;
  return image && (image.isLiteral ? image.value : withLiterals(image.value, variables));
}

export function shownPattern({ shown, text }: SourcePattern): string {
  return shown ?? text;
}

/** A source or an output of this work, relative to `from`. */
export function shownPath(work: Work, absolutePath: string, from = work.directory): string {
  const patterns = [
    ...work.sources.includes,
    ...(work.kind === 'task' ? work.outputs.map((each) => each.pattern) : []),
  ];
  const pattern = hidingPatternOf(patterns, absolutePath);
  if (!pattern?.shown) return portablePath(from, absolutePath);
  // Any part of what a glob matches may be the value.
  if (pattern.glob || !isWithin(pattern.base, absolutePath)) return `a path of ${pattern.shown}`;
  return [pattern.shown.replace(/\/+$/, ''), portablePath(pattern.base, absolutePath)].filter(Boolean).join('/');
}

function hidingPatternOf(patterns: SourcePattern[], target: string): SourcePattern | undefined {
  const hiding = patterns.filter(({ shown }) => shown);
  if (!hiding.length) return undefined;
  const covering = patterns.filter((pattern) => patternCovers(pattern, target));
  if (covering.length) return covering.find(({ shown }) => shown);
  // A folder on the way to what a pattern takes.
  return hiding.find(({ base }) => isWithin(base, target) || isWithin(target, base));
}

/** The system's own message quotes the path that it failed on. */
export function shownError(work: Work, error: unknown): string {
  const cause = (error as Error).cause ?? error;
  const { path, dest: target = path } = cause as { path?: string; dest?: string };
  const shown = target && shownPath(work, target);
  const isPlain = !target || shown === portablePath(work.directory, target);
  return isPlain ? messageOf(error) : `cannot use ${shown}: ${codeOf(cause)}`;
}
