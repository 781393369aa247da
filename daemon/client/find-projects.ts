import fs from 'node:fs';
import path from 'node:path';
import { BUILD_FILE_NAMES } from '../../schema/discovery';
import { buildFileIn } from './discover';

const SKIPPED = /^(\..*|node_modules|vendor|target|dist|out|__pycache__)$/;
/** An editor may be opened on a home folder; the search must end all the same. */
const MOST_FOLDERS = 20_000;

/** Whether the search passes over this path, which is relative to its root. */
export function isBelowSkippedFolder(relativePath: string): boolean {
  return relativePath
    .split(path.sep)
    .slice(0, -1)
    .some((name) => SKIPPED.test(name));
}

/** The build files at and below a folder, nearest first. With `outermost`, none below another. */
export async function findBuildFiles(root: string, { outermost }: { outermost: boolean }): Promise<string[]> {
  const found: string[] = [];
  const folders = [root];
  for (const folder of folders) {
    const entries = await fs.promises.readdir(folder, { withFileTypes: true }).catch(() => []);
    const file =
      entries.some(({ name }) => (BUILD_FILE_NAMES as readonly string[]).includes(name)) && buildFileIn(folder);
    if (file) found.push(file);
    if ((file && outermost) || folders.length > MOST_FOLDERS) continue;
    for (const entry of entries)
      if (entry.isDirectory() && !SKIPPED.test(entry.name)) folders.push(path.join(folder, entry.name));
  }
  return found;
}
