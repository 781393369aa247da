import fs from 'node:fs';
import path from 'node:path';
import { ancestorsOf, isWithin } from '../../analysis/paths';
import { tryOrUndefined } from '../../system/async';
import { decodePath, raw } from '../../system/file-names';

const MOST_LINKS = 40;

export interface LinkTarget {
  path: string;
  isFolder: boolean;
}

export function targetOf(link: string): LinkTarget | undefined {
  return tryOrUndefined(() => ({
    path: decodePath(fs.realpathSync.native(raw(link), 'buffer')),
    isFolder: fs.statSync(raw(link)).isDirectory(),
  }));
}

/** Also of a path that does not exist yet, which may be a link or lie below one: making it would follow that. */
export function realPathOf(target: string, hops = 0): string {
  for (const candidate of [target, ...ancestorsOf(target)]) {
    const rest = path.relative(candidate, target);
    if (fs.existsSync(candidate)) return path.join(fs.realpathSync.native(candidate), rest);
    const link = tryOrUndefined(() => fs.readlinkSync(candidate));
    if (link && hops < MOST_LINKS)
      return realPathOf(path.resolve(realPathOf(path.dirname(candidate)), link, rest), hops + 1);
  }
  return target;
}

/** What a link among the sources leads to is a source too, unless it is a folder around the link, such as `/`. */
export function isFollowed(link: string, target: LinkTarget): boolean {
  return !isWithin(target.path, link);
}
