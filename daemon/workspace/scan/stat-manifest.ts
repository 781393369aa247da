import fs from 'node:fs';
import type { Stamp } from '../../system/stamps';

const FIELDS = 5;
const QUIET = { throwIfNoEntry: false } as const;

/**
 * The results of every `lstat` and `readdir` of a walk. Repeating them detects the same changes as a new walk,
 * but it builds nothing, and any thread can do it.
 */
export interface StatManifest {
  paths: string[];
  /** Five numbers a path; a size of -1 where there was nothing. */
  stamps: number[];
  folders: { path: string; names: string[] }[];
}

export function addToManifest({ paths, stamps }: StatManifest, path: string, stamp: Stamp | undefined): void {
  paths.push(path);
  if (stamp) stamps.push(stamp.size, stamp.mtimeMs, stamp.ctimeMs, stamp.ino, stamp.mode);
  else stamps.push(-1, 0, 0, 0, 0);
}

/** Lists every folder and stats every path. */
export function isUnchanged({ paths, stamps, folders }: StatManifest): boolean {
  try {
    for (const { path, names } of folders) {
      const now = fs.readdirSync(path);
      if (now.length !== names.length || now.some((name, index) => name !== names[index])) return false;
    }
    return paths.every((path, index) => {
      const stats = fs.lstatSync(path, QUIET);
      const at = index * FIELDS;
      if (!stats) return stamps[at] === -1;
      const { size, mtimeMs, ctimeMs, ino, mode } = stats;
      return (
        size === stamps[at] &&
        mtimeMs === stamps[at + 1] &&
        ctimeMs === stamps[at + 2] &&
        ino === stamps[at + 3] &&
        mode === stamps[at + 4]
      );
    });
  } catch {
    return false;
  }
}
