import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { UserError } from '../../schema/errors';

/**
 * Where sockets and locks live. It ignores TMPDIR: a socket's path must be short, and an editor and a terminal
 * must agree on it whatever their variables are.
 */
export function runtimeFolderFor(env: NodeJS.ProcessEnv): string {
  if (env.SWAGE_RUNTIME_DIR) return path.resolve(env.SWAGE_RUNTIME_DIR);
  if (process.getuid) return `/tmp/swage-${process.getuid()}`;
  return path.join(env.LOCALAPPDATA || path.join(os.homedir(), 'AppData', 'Local'), 'swage', 'run');
}

/** Makes the folder, and refuses one that another user could have prepared or could enter. */
export function securePrivateFolder(folder: string): void {
  let stats = fs.lstatSync(folder, { throwIfNoEntry: false });
  if (!stats) {
    fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
    stats = fs.lstatSync(folder);
  }
  if (!process.getuid) return;
  if (!stats.isDirectory() || stats.uid !== process.getuid()) {
    throw new UserError(
      `${folder} is not a folder of yours. Remove it, or set SWAGE_RUNTIME_DIR to a short private path.`,
    );
  }
  if (stats.mode & 0o077) fs.chmodSync(folder, 0o700);
}
