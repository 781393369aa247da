// What differs in a sandbox, and whether the workspace can take it.

import fs from 'node:fs';
import path from 'node:path';
import { EXIT_NOT_FOUND, UserError } from '../../../schema/errors';
import type { SandboxChange } from '../../../schema/sandboxes';
import { ancestorsOf, isWithin, portablePath, resolvePortable } from '../../analysis/paths';
import { tryOrUndefined } from '../../system/async';
import { decodePath, raw } from '../../system/file-names';
import { listIfPresent, lstatIfPresent } from '../../system/files';
import { hashFile } from '../../system/hash';
import type { FileState, SavedFiles } from './folder';
import { projectPathOf } from './paths';
import { kindOf } from './snapshot';

/** In any spelling that some file system takes for it. */
const GIT_FOLDER = /(^|[/\\])(\.git|git~1)[. ]*([/\\:]|$)/i;
const IGNORED_BY_MACOS = /[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g;

export interface Change {
  path: string;
  hostPath: string;
  before?: FileState;
  after?: FileState;
  /** Of what the workspace has there, unless that is nothing or lies behind something else. */
  stats?: fs.Stats;
  conflict?: string;
}

/** In the order of their paths. One that the workspace has already is none, and becomes part of the base. */
export async function changesIn(workspace: string, { base, latest }: SavedFiles, paths?: string[]): Promise<Change[]> {
  const all = [...new Set([...base.keys(), ...latest.keys()])].sort();
  const filters = paths?.map((given) => {
    const chosen = projectPathOf(workspace, given);
    const covers = (file: string) => chosen === '.' || file === chosen || file.startsWith(`${chosen}/`);
    if (!all.some(covers)) throw new UserError(`the sandbox has no file at "${given}"`, { exitCode: EXIT_NOT_FOUND });
    return covers;
  });
  const changes: Change[] = all
    .filter((file) => !isSame(base.get(file), latest.get(file)) && (filters?.some((covers) => covers(file)) ?? true))
    .map((file) => ({
      path: file,
      hostPath: resolvePortable(workspace, file),
      before: base.get(file),
      after: latest.get(file),
    }));
  const deleted = new Set(changes.filter(({ after }) => !after).map(({ hostPath }) => hostPath));
  const spellings = new Map([...base.keys()].map((file) => [folded(file), file]));
  const open: Change[] = [];
  for (const change of changes) {
    const twin = change.before ? undefined : spellings.get(folded(change.path));
    // After a rename that changes only the case, the workspace would seem to have the new file, and lose the old one.
    if (twin && isOneFile(change.hostPath, resolvePortable(workspace, twin)))
      open.push({ ...change, conflict: `the workspace's disk takes it for ${twin}. Apply that one's deletion first` });
    else if (!(await compare(workspace, change, deleted))) open.push(change);
    else if (change.after) base.set(change.path, change.after);
    else base.delete(change.path);
  }
  return open;
}

export function reportOf({ path, before, after, conflict }: Change): SandboxChange {
  return { path, before: before?.kind, after: after?.kind, conflict };
}

/** Sets the change's `stats` and `conflict`. Returns whether the workspace has it already. */
async function compare(workspace: string, change: Change, deleted: Set<string>): Promise<boolean> {
  const { hostPath, before, after } = change;
  const refuse = (conflict: string) => {
    change.conflict = conflict;
    return false;
  };
  if (GIT_FOLDER.test(change.path.replace(IGNORED_BY_MACOS, ''))) return refuse("it belongs to git's own files");
  const obstacle = foldersTo(workspace, hostPath).find((folder) => lstatIfPresent(folder)?.isDirectory() === false);
  if (obstacle && !deleted.has(obstacle)) {
    const isLink = lstatIfPresent(obstacle)?.isSymbolicLink();
    if (!after && !isLink) return true;
    return refuse(`${portablePath(workspace, obstacle)} is a ${isLink ? 'link' : 'file'} in the workspace`);
  }
  const stats = obstacle ? undefined : lstatIfPresent(hostPath);
  change.stats = stats;
  if (stats?.isDirectory()) {
    if (!after) return true;
    const isEmptied = !before && treeAt(hostPath).files.every((file) => deleted.has(file));
    return !isEmptied && refuse('the workspace has a folder there');
  }
  if (stats && !stats.isFile() && !stats.isSymbolicLink()) return refuse('it is no plain file in the workspace');
  const now = stats && (await stateOf(hostPath, stats));
  if (isSame(now, after)) return true;
  if (isSame(now, before)) return false;
  if (!before) return refuse('the workspace has another file there');
  return refuse(`it was ${now ? 'changed' : 'deleted'} in the workspace meanwhile`);
}

/** Those between the workspace and a file, the uppermost first. */
export function foldersTo(workspace: string, hostPath: string): string[] {
  return [...ancestorsOf(hostPath)].filter((folder) => folder !== workspace && isWithin(workspace, folder)).reverse();
}

export function treeAt(top: string): { folders: string[]; files: string[] } {
  const tree = { folders: [top], files: [] as string[] };
  for (const folder of tree.folders)
    for (const inner of listIfPresent(folder).map((name) => path.join(folder, name)))
      (lstatIfPresent(inner)?.isDirectory() ? tree.folders : tree.files).push(inner);
  return tree;
}

async function stateOf(hostPath: string, stats: fs.Stats): Promise<FileState> {
  const isLink = stats.isSymbolicLink();
  const content = isLink ? decodePath(fs.readlinkSync(raw(hostPath), 'buffer')) : await hashFile(hostPath, stats.size);
  return { kind: kindOf(isLink, stats.mode), content };
}

function folded(file: string): string {
  return file.normalize().toLowerCase();
}

function isOneFile(...paths: [string, string]): boolean {
  const [a, b] = paths.map((each) => tryOrUndefined(() => fs.lstatSync(raw(each), { bigint: true })));
  return !!a && a.ino === b?.ino && a.dev === b.dev;
}

function isSame(a: FileState | undefined, b: FileState | undefined): boolean {
  return a?.kind === b?.kind && a?.content === b?.content;
}
