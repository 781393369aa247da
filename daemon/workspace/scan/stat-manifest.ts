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

const PATHS_A_PART = 2000;
/** Loaded on first use, which few processes get to. */
const v8 = () => process.getBuiltinModule('node:v8');

/** In parts that are not on the heap, where a large manifest would take three times the memory. */
export function pack({ paths, stamps, folders }: StatManifest): ArrayBuffer[] {
  const count = Math.ceil(paths.length / PATHS_A_PART);
  const foldersAPart = Math.ceil(folders.length / count);
  return Array.from({ length: count }, (_, index) => {
    const part = <T>(list: T[], size: number) => list.slice(index * size, (index + 1) * size);
    const manifest: StatManifest = {
      paths: part(paths, PATHS_A_PART),
      stamps: part(stamps, PATHS_A_PART * FIELDS),
      folders: part(folders, foldersAPart),
    };
    return new Uint8Array(v8().serialize(manifest)).buffer;
  });
}

export function isPackedUnchanged(parts: ArrayBuffer[]): boolean {
  return parts.every((part) => isUnchanged(v8().deserialize(new Uint8Array(part))));
}
