import path from 'node:path';
import type { Texts } from '../model';
import { portablePath } from '../paths';
import { foldersMatching } from './folder-glob';
import { isGlob } from './sources';

/**
 * The paths that a reference's glob names, each with its prefix: the key with the matched folder's name in place of
 * its `*`, or else after it. Throws `InvalidField` for a glob that is refused.
 */
export function linksMatching(texts: Texts, base: string, key: string, glob: string) {
  const [, wild = glob, rest = ''] = /^(.*[*?\]})][^/]*)\/(.*)$/s.exec(`${glob}/`) ?? [];
  const segments = wild.split('/');
  const firstWild = segments.findIndex(isGlob);
  const fixed = path.resolve(base, [...segments.slice(0, firstWild), ''].join('/'));
  // Folders at several depths are likely to share their names.
  const isDeep = /\*\*|\*.*\/.*\*/s.test(wild);
  return foldersMatching(texts, fixed, segments.slice(firstWild).join('/')).map((folder) => {
    const name = ((isDeep && portablePath(fixed, folder)) || path.basename(folder)).replaceAll(':', '-');
    return {
      prefix: key.includes('*') ? key.replace('*', () => name) : `${key}:${name}`,
      target: path.resolve(folder, rest),
    };
  });
}
