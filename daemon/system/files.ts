import fs from 'node:fs';
import path from 'node:path';
import { codeOf } from '../../schema/errors';
import { tryOrUndefined } from './async';
import { decodePath, raw } from './file-names';
import { parsePieces } from './json';
import { isOverdue, yieldToEventLoop } from './pace';

/** Not the pid, which processes in different containers share. */
const WRITER = Math.random().toString(36).slice(2);
let temporaryCount = 0;

/** A name beside `file` that no other writer uses. */
export function temporaryBeside(file: string): string {
  return path.join(path.dirname(file), `.swage-${WRITER}-${temporaryCount++}.tmp`);
}

export function isTemporary(file: string): boolean {
  return /^\.swage-.*\.tmp$/.test(path.basename(file));
}

/** The state folder may be deleted at any time, so every write is ready to make its folder again. */
export function inFolderOf<T>(file: string, write: () => T): T {
  try {
    return write();
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
    fs.mkdirSync(path.dirname(file), { recursive: true, mode: 0o700 });
    return write();
  }
}

/** Returns about how many bytes it wrote. */
export function writeAtomically(file: string, data: string | Uint8Array | Iterable<string>): number {
  let length = 0;
  const temporary = temporaryBeside(file);
  try {
    const fd = inFolderOf(file, () => fs.openSync(temporary, 'w'));
    try {
      for (const piece of typeof data === 'string' || data instanceof Uint8Array ? [data] : data) {
        fs.writeFileSync(fd, piece);
        length += piece.length;
      }
    } finally {
      fs.closeSync(fd);
    }
    fs.renameSync(temporary, file);
    return length;
  } catch (error) {
    fs.rmSync(temporary, { force: true });
    throw error;
  }
}

/** For files of our own, where a missing or damaged one means the same: start over. */
export function readJson<T>(file: string): T | undefined {
  return tryOrUndefined(() => JSON.parse(fs.readFileSync(file, 'utf8'))) ?? undefined;
}

/** The same, for a file that `jsonPieces` has filled. */
export function readLargeJson<T>(file: string): T | undefined {
  return tryOrUndefined(() => parsePieces(fs.readFileSync(file)) as T) ?? undefined;
}

/** For notes of our own, which may be missing or out of reach. */
export function readNote(file: string): string | undefined {
  return tryOrUndefined(() => fs.readFileSync(file, 'utf8'));
}

export function isAbsent(error: unknown): boolean {
  return codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR';
}

const QUIET = { throwIfNoEntry: false } as const;

export function lstatIfPresent(target: string): fs.Stats | undefined {
  try {
    return fs.lstatSync(raw(target), QUIET);
  } catch (error) {
    if (isAbsent(error)) return undefined;
    throw error;
  }
}

export function listIfPresent(folder: string): string[] {
  try {
    const names = fs.readdirSync(raw(folder));
    return names.some((name) => name.includes('\ufffd'))
      ? fs.readdirSync(raw(folder), 'buffer').map(decodePath)
      : names;
  } catch (error) {
    if (isAbsent(error)) return [];
    throw error;
  }
}

export function removeFile(file: string): void {
  try {
    fs.unlinkSync(raw(file));
  } catch (error) {
    if (!isAbsent(error)) throw error;
  }
}

export function removeTree(target: string): Promise<void> {
  return fs.promises.rm(raw(target), { recursive: true, force: true });
}

export async function treeBytes(target: string): Promise<number> {
  if (isOverdue()) await yieldToEventLoop();
  const stats = lstatIfPresent(target);
  if (!stats?.isDirectory()) return stats?.size ?? 0;
  let bytes = 0;
  for (const name of listIfPresent(target)) bytes += await treeBytes(path.join(target, name));
  return bytes;
}
