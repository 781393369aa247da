import fs from 'node:fs';
import path from 'node:path';
import { messageOf } from '../../../schema/errors';
import { LIMITS } from '../../analysis/limits';

const utf8 = new TextDecoder('utf-8', { fatal: true });

/** A file that the user wrote, without its byte order mark, or why it cannot be read. */
export function readText(file: string, mostBytes: number = LIMITS.fileBytes): string | Error {
  const name = path.basename(file);
  try {
    const stats = fs.statSync(file);
    if (!stats.isFile()) return new Error(`${name} is not a regular file`);
    if (stats.size > mostBytes) return new Error(`${name} may be ${mostBytes / 2 ** 20} MiB at most`);
    return utf8.decode(fs.readFileSync(file));
  } catch (error) {
    return new Error(error instanceof TypeError ? `${name} is not UTF-8 text. Save it as UTF-8` : messageOf(error));
  }
}
