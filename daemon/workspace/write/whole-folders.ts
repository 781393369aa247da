import fs from 'node:fs';
import path from 'node:path';
import { tryOrUndefined } from '../../system/async';
import { raw } from '../../system/file-names';
import { lstatIfPresent } from '../../system/files';
import { isOverdue, yieldToEventLoop } from '../../system/pace';

export interface WholeFolder {
  path: string;
  files: number;
}

/** `stays` keeps the folders around it in place too, and is not looked into. `mixed` is looked into. */
export type Verdict = 'goes' | 'mixed' | 'stays';

/** The largest folders at or below `root` of which everything goes. It reads no file, and stats only folders. */
export async function wholeFolders(root: string, verdictOf: (target: string) => Verdict): Promise<WholeFolder[]> {
  const found: WholeFolder[] = [];
  const device = lstatIfPresent(root)?.dev;

  /** Gives the number of files in it, if it goes whole. */
  async function visit(folder: string): Promise<number | undefined> {
    if (isOverdue()) await yieldToEventLoop();
    const [stats, verdict] = [lstatIfPresent(folder), verdictOf(folder)];
    if (verdict === 'stays' || !stats?.isDirectory() || stats.dev !== device) return undefined;
    const entries = tryOrUndefined(() => fs.readdirSync(raw(folder), { withFileTypes: true }));
    // The trash could never be emptied of a read-only folder.
    let isWhole = verdict === 'goes' && !!entries && (stats.mode & 0o200) !== 0;
    let files = 0;
    const start = found.length;
    for (const entry of entries ?? []) {
      const target = folder + path.sep + entry.name;
      // A name that is not UTF-8 has lost bytes here, so nothing can be said of it.
      if (entry.name.includes('\ufffd')) isWhole = false;
      else if (entry.isDirectory()) {
        const inside = await visit(target);
        isWhole &&= inside !== undefined;
        files += inside ?? 0;
      } else {
        isWhole &&= (entry.isFile() || entry.isSymbolicLink()) && verdictOf(target) === 'goes';
        files++;
      }
    }
    if (!isWhole) return undefined;
    found.length = start;
    if (files) found.push({ path: folder, files });
    return files;
  }
  await visit(root);
  return found;
}
