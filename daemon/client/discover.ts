import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import {
  BUILD_FILE_NAMES,
  importsAmong,
  LOCK_FILE_NAMES,
  looksLikeBuildFile,
  PACKAGE_MANIFEST,
} from '../../schema/discovery';
import { tryOrUndefined } from '../system/async';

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

/** Its build file, or else the file that stands for one. */
export function rootFileIn(folder: string): string | undefined {
  return buildFileIn(folder) ?? standInOf(folder);
}

/** The nearest build file at or above a folder. Without any, the nearest project that can be imported. */
export function nearestRootFile(folder: string): string | undefined {
  for (const each of foldersFrom(folder)) {
    const file = buildFileIn(each);
    if (file) return file;
  }
  return nearestStandIn(folder);
}

/** Where a first build file for a folder goes, and what it imports. That is the root of the project that the folder is in. */
export function placeForBuildFile(folder: string): { folder: string; imports: string[] } {
  const here = fs.realpathSync.native(folder);
  const standIn = nearestStandIn(here);
  const root = standIn && path.dirname(standIn);
  const folders = foldersFrom(here);
  const between = folders.slice(0, folders.indexOf(root ?? here));
  // A stray package.json above a repository, or in the home folder, is not what the user means.
  const isStray =
    between.some((each) => fs.existsSync(path.join(each, '.git'))) || (root === os.homedir() && root !== here);
  return root && !isStray && ![...between, root].some(buildFileIn)
    ? { folder: root, imports: importsIn(root) }
    : { folder: here, imports: [] };
}

function foldersFrom(folder: string): string[] {
  return path.dirname(folder) === folder ? [folder] : [folder, ...foldersFrom(path.dirname(folder))];
}

function nearestStandIn(folder: string): string | undefined {
  let nearest: string | undefined;
  for (const each of foldersFrom(folder)) {
    const standIn = standInOf(each);
    if (standIn && isWorkspaceRoot(each)) return standIn;
    nearest ??= standIn;
    // A package with a lock file or a repository of its own is no member of a workspace further up.
    if (nearest && [...LOCK_FILE_NAMES, '.git'].some((name) => fs.existsSync(path.join(each, name)))) break;
  }
  return nearest;
}

function importsIn(folder: string): string[] {
  return importsAmong((each) => !!fs.statSync(path.join(folder, each), { throwIfNoEntry: false })?.isFile());
}

function standInOf(folder: string): string | undefined {
  const [name] = importsIn(folder);
  return name && path.join(fs.realpathSync.native(folder), name);
}

/** By a look at the text, which may be half typed. */
function isWorkspaceRoot(folder: string): boolean {
  const manifest = tryOrUndefined(() => fs.readFileSync(path.join(folder, PACKAGE_MANIFEST), 'utf8'));
  return !!manifest && (/"workspaces"\s*:/.test(manifest) || fs.existsSync(path.join(folder, 'pnpm-workspace.yaml')));
}

/** Where no build file was found: the nearest file at or above a folder that has the name of one. */
export function nearestSkippedFile(folder: string): string | undefined {
  const [file, parent] = [path.join(folder, 'build.yaml'), path.dirname(folder)];
  if (fs.statSync(file, { throwIfNoEntry: false })?.isFile()) return file;
  return parent === folder ? undefined : nearestSkippedFile(parent);
}
