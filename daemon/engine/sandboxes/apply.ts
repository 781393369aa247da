import fs from 'node:fs';
import path from 'node:path';
import { UserError } from '../../../schema/errors';
import { plural } from '../../../schema/units';
import { raw } from '../../system/file-names';
import type { FileThreads } from '../../system/file-threads';
import { lstatIfPresent } from '../../system/files';
import type { FileEntry, ScannedEntry } from '../../workspace/scan/snapshot';
import { applyChanges, oneByOne } from '../../workspace/write/rewrite';
import { TrashBag } from '../../workspace/write/trash';
import { type Change, foldersTo, treeAt } from './changes';
import type { FileState, SandboxFolder } from './folder';

const MOST_LISTED = 20;

interface Uses {
  workspace: string;
  home: string;
  threads: FileThreads;
}

/** Writes all of them to the workspace, or none. What they replace goes to the trash. Returns notes for the user. */
export async function apply(
  { workspace, home, threads }: Uses,
  folder: SandboxFolder,
  changes: Change[],
): Promise<string[]> {
  refuseConflicts(changes);
  const remove = new Map<string, ScannedEntry>();
  const create = new Map<string, FileEntry>();
  const neededFolders = new Set(
    changes.flatMap(({ hostPath, after }) => (after ? foldersTo(workspace, hostPath) : [])),
  );
  for (const { hostPath, after, stats } of changes) {
    const above = foldersTo(workspace, hostPath);
    // As with git, a folder goes with its last file.
    const emptied = after ? [] : above.filter((each) => !neededFolders.has(each));
    const own = stats?.isDirectory() ? treeAt(hostPath).folders : [hostPath];
    for (const target of stats ? [...emptied, ...own] : []) remove.set(target, leaving(target));
    if (!after) continue;
    const firstNew = above.findIndex((each) => !lstatIfPresent(each)?.isDirectory());
    for (const each of firstNew < 0 ? [] : above.slice(firstNew))
      create.set(each, { path: each, kind: 'folder', content: '', mode: 0o755, size: 0 });
    const kind = after.kind === 'link' ? 'link' : 'file';
    create.set(hostPath, { path: hostPath, kind, content: after.content, mode: modeOf(after, stats), size: 0 });
  }
  const byDepth = (a: FileEntry, b: FileEntry) => a.path.length - b.path.length;
  const trash = new TrashBag({ trash: path.join(home, 'trash'), workspace });
  await applyChanges(
    { remove: [...remove.values()].sort(byDepth).reverse(), create: [...create.values()].sort(byDepth) },
    {
      provide: oneByOne((file, to) =>
        fs.promises.copyFile(folder.blobFile(file.content), raw(to), fs.constants.COPYFILE_EXCL),
      ),
      isDisposable: () => false,
      trash,
      threads,
      verb: 'applying',
    },
  );
  return trash.note ? [trash.note] : [];
}

function refuseConflicts(changes: Change[]): void {
  const lines = changes.flatMap((change) => (change.conflict ? `  ${change.path}: ${change.conflict}` : []));
  if (!lines.length) return;
  throw new UserError(
    [
      `nothing was applied, because of ${plural(lines.length, 'conflict')}:`,
      ...lines.slice(0, MOST_LISTED),
      'Name the other files to apply those alone, or merge what "swage sandbox diff" prints.',
    ].join('\n'),
  );
}

function leaving(target: string): ScannedEntry {
  const stats = fs.lstatSync(raw(target));
  const { mode, size, mtimeMs, ctimeMs, ino } = stats;
  const kind = stats.isDirectory() ? 'folder' : stats.isSymbolicLink() ? 'link' : 'file';
  return { path: target, kind, content: '', mode, size, mtimeMs, ctimeMs, ino, isSettled: false };
}

/** Only the executable bit comes from the sandbox, so a private file stays private. */
function modeOf({ kind }: FileState, replaced: fs.Stats | undefined): number {
  const plain = replaced?.isFile() ? replaced.mode & 0o666 : 0o644;
  return kind === 'executable' ? plain | 0o100 | ((plain & 0o044) >> 2) : plain;
}
