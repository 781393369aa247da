import fs from 'node:fs';
import { tryOrUndefined } from '../system/async';
import { inFolderOf } from '../system/files';

const MOST_BYTES = 2 ** 20;

/** Cuts a log that is too long down to its end. In place, since it is this process's stderr, and maybe another's. */
export function trimLog(file: string): void {
  tryOrUndefined(() => {
    if (fs.statSync(file).size > MOST_BYTES) fs.writeFileSync(file, fs.readFileSync(file).subarray(-MOST_BYTES / 2));
  });
}

/** Not through stderr, which without a daemon is the user's terminal. */
export function appendToLog(file: string, line: string): void {
  trimLog(file);
  tryOrUndefined(() => inFolderOf(file, () => fs.appendFileSync(file, `${new Date().toISOString()} ${line}\n`)));
}
