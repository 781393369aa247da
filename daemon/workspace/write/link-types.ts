import fs from 'node:fs';
import path from 'node:path';
import { tryOrUndefined } from '../../system/async';
import { byPath, type FileEntry } from '../scan/snapshot';

const MOST_HOPS = 40;

/**
 * Windows has to be told whether a link leads to a folder, which may be one of `entries` and not there yet. A junction,
 * as npm and pnpm make them, needs no special right but is always absolute.
 */
export function linkTypesAmong(entries: readonly FileEntry[]): (link: FileEntry) => 'file' | 'dir' | 'junction' {
  const coming = byPath(entries);
  function leadsToFolder(link: FileEntry, hops: number): boolean {
    const target = path.resolve(path.dirname(link.path), link.content);
    const entry = coming.get(target);
    if (!entry) return tryOrUndefined(() => fs.statSync(target).isDirectory()) ?? false;
    return entry.kind === 'link' ? hops < MOST_HOPS && leadsToFolder(entry, hops + 1) : entry.kind === 'folder';
  }
  return (link) => {
    if (!leadsToFolder(link, 0)) return 'file';
    return /^[a-z]:[\\/]/i.test(link.content) ? 'junction' : 'dir';
  };
}
