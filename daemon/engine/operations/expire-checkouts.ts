import fs from 'node:fs';
import path from 'node:path';
import { listIfPresent, lstatIfPresent, readJson, readNote, removeTree, writeAtomically } from '../../system/files';

/** Long enough for a disk that is only unplugged. */
const KEPT_MS = 30 * 24 * 3600_000;
const PATH_FILE = 'path';

/** Notes which checkout a state folder is for, and removes those whose checkouts have long been gone. */
export async function expireCheckouts(workspace: string, stateFolder: string): Promise<void> {
  if (fs.existsSync(stateFolder)) writeAtomically(path.join(stateFolder, PATH_FILE), workspace);
  const all = path.dirname(stateFolder);
  for (const folder of listIfPresent(all).map((name) => path.join(all, name))) {
    const usedAt = Math.max(...['.', 'runs'].map((name) => lstatIfPresent(path.join(folder, name))?.mtimeMs ?? 0));
    if (Date.now() - usedAt > KEPT_MS && isGone(folder)) await removeTree(folder);
  }
}

function isGone(stateFolder: string): boolean {
  const workspace = readNote(path.join(stateFolder, PATH_FILE));
  if (workspace) return !fs.existsSync(workspace);
  // Earlier releases did not note the path, but they did note the files that they hashed.
  const rows = readJson<{ rows?: [string][] }>(path.join(stateFolder, 'stamps.json'))?.rows ?? [];
  return rows.length > 0 && !rows.some(([file]) => fs.existsSync(path.dirname(file)));
}
