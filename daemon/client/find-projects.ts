import fs from 'node:fs';
import path from 'node:path';
import { BUILD_FILE_NAMES, importsAmong, LOCK_FILE_NAMES, PACKAGE_MANIFEST } from '../../schema/discovery';
import { buildFileIn, nearestRootFile } from './discover';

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

interface Found {
  /** At and below the folder, nearest first. */
  buildFiles: string[];
  /**
   * The root files of the packages and Compose files that no build file of the folder covers. If the folder is itself
   * a package of a larger project, that project's root file, which lies above it.
   */
  implied: string[];
}

/** With `outermost`, no build file below another. */
export async function findProjects(root: string, { outermost }: { outermost: boolean }): Promise<Found> {
  const found: Found = { buildFiles: [], implied: [] };
  const folders = [{ folder: root, isCovered: false, isInPackage: false }];
  for (const { folder, isCovered, isInPackage } of folders) {
    const entries = await fs.promises.readdir(folder, { withFileTypes: true }).catch(() => []);
    const has = (wanted: string) => entries.some(({ name }) => name === wanted);
    const file = BUILD_FILE_NAMES.some(has) && buildFileIn(folder);
    if (file) found.buildFiles.push(file);
    // Inside a package, one without a lock file is a member of its workspace, a fixture or a template.
    else if (!isCovered && importsAmong(has).length && (!isInPackage || LOCK_FILE_NAMES.some(has))) {
      const implied = nearestRootFile(folder);
      if (implied && (folder === root || path.dirname(implied) === folder)) found.implied.push(implied);
    }
    if ((file && outermost) || folders.length > MOST_FOLDERS) continue;
    const inside = { isCovered: isCovered || !!file, isInPackage: isInPackage || has(PACKAGE_MANIFEST) };
    for (const entry of entries)
      if (entry.isDirectory() && !SKIPPED.test(entry.name))
        folders.push({ folder: path.join(folder, entry.name), ...inside });
  }
  return found;
}
