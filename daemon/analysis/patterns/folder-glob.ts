import path from 'node:path';
import type { Texts } from '../model';
import { globMatcher } from './glob';
import { isGlob } from './sources';

/** Far more than a workspace has, and few enough to end a search through links that lead in a circle. */
const MOST_FOLDERS = 50_000;
const MOST_LEVELS = 24;

/**
 * The folders that a glob names, in order. A wildcard passes over `node_modules` and names that start with a dot.
 * Throws `InvalidField` for a glob that is refused.
 */
export function foldersMatching(texts: Pick<Texts, 'foldersIn'>, base: string, glob: string): string[] {
  const alternatives = /^([^{}]*)\{([^{}]*\/[^{}]*)\}(.*)$/.exec(glob);
  if (alternatives) {
    const [, before, inner = '', after] = alternatives;
    return [...new Set(inner.split(',').flatMap((each) => foldersMatching(texts, base, before + each + after)))];
  }
  const inside = (folder: string, segment: string) =>
    texts
      .foldersIn(folder)
      .filter((name) => name !== 'node_modules' && (!name.startsWith('.') || segment.startsWith('.')));
  let folders = [base];
  for (const segment of glob.split('/').filter(Boolean)) {
    if (!isGlob(segment)) folders = folders.map((folder) => path.join(folder, segment));
    else if (segment === '**') {
      for (
        let level = folders, depth = 0;
        level.length && depth < MOST_LEVELS && folders.length < MOST_FOLDERS;
        depth++
      ) {
        level = level.flatMap((folder) => inside(folder, segment).map((name) => path.join(folder, name)));
        folders = folders.concat(level);
      }
    } else {
      const matches = globMatcher(segment);
      folders = folders.flatMap((folder) =>
        inside(folder, segment)
          .filter(matches)
          .map((name) => path.join(folder, name)),
      );
    }
  }
  return [...new Set(folders)].sort();
}
