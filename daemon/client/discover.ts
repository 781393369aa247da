import fs from 'node:fs';
import path from 'node:path';
import { BUILD_FILE_NAMES, looksLikeBuildFile } from '../../schema/discovery';

/** The build file of a folder, under the folder's real path. */
export function buildFileIn(folder: string): string | undefined {
  for (const name of BUILD_FILE_NAMES) {
    const file = path.join(folder, name);
    if (!fs.statSync(file, { throwIfNoEntry: false })?.isFile()) continue;
    const text = name === 'build.yaml' ? fs.readFileSync(file, 'utf8') : '';
    // One that is not UTF-8 is taken too, so that the analysis can say so.
    if (!text.trim() || text.includes('\uFFFD') || looksLikeBuildFile(name, text))
      return path.join(fs.realpathSync.native(folder), name);
  }
  return undefined;
}

/** The nearest build file at or above a folder. */
export function nearestBuildFile(folder: string): string | undefined {
  const parent = path.dirname(folder);
  return buildFileIn(folder) ?? (parent === folder ? undefined : nearestBuildFile(parent));
}

/** Where no build file was found: the nearest file at or above a folder that has the name of one. */
export function nearestSkippedFile(folder: string): string | undefined {
  const [file, parent] = [path.join(folder, 'build.yaml'), path.dirname(folder)];
  if (fs.statSync(file, { throwIfNoEntry: false })?.isFile()) return file;
  return parent === folder ? undefined : nearestSkippedFile(parent);
}
