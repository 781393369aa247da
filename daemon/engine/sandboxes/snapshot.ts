import fs from 'node:fs';
import path from 'node:path';
import type { SandboxFileKind } from '../../../schema/sandboxes';
import { isWithin, portablePath } from '../../analysis/paths';
import { isTemporary, listIfPresent, removeTree } from '../../system/files';
import { newStagingPath } from '../../system/staging';
import { ignoreRulesOf } from '../../workspace/scan/git-ignore';
import { moveFile } from '../../workspace/write/trash';
import type { SandboxFiles } from '../runtime/sandboxes';
import type { FileStates, SandboxFolder, SavedFiles } from './folder';

interface Uses {
  workspace: string;
  stateFolder: string;
  folder: SandboxFolder;
  files: SandboxFiles;
  passedOver: string[];
}

/**
 * What the sandbox holds now, with every content in its folder. Only files with a new stamp are transferred. Of those
 * that git ignores, it takes the `tracked` ones alone.
 */
export async function takeSnapshot(
  { workspace, stateFolder, folder, files, passedOver }: Uses,
  { latest, ledger }: Pick<SavedFiles, 'latest' | 'ledger'>,
  tracked: { has(file: string): boolean },
  signal: AbortSignal,
): Promise<FileStates> {
  const rules = ignoreRulesOf(workspace);
  const blobs = path.dirname(folder.blobFile('any'));
  const held = new Set(listIfPresent(blobs));
  const staging = newStagingPath(stateFolder);
  const wants = (hostPath: string, kind: string) =>
    kind !== 'folder' &&
    isWithin(workspace, hostPath) &&
    !isTemporary(path.dirname(hostPath)) &&
    (tracked.has(portablePath(workspace, hostPath)) || !rules.ignores(hostPath));
  const hostContent = (hostPath: string) => {
    const known = latest.get(portablePath(workspace, hostPath));
    return known && (known.kind === 'link' || held.has(known.content)) ? known.content : undefined;
  };
  try {
    const found = await files.collect({ staging, passedOver, ledger, wants, hostContent }, signal);
    if (!fs.existsSync(blobs)) fs.mkdirSync(blobs);
    for (const { staged, content } of found) if (staged) await moveFile(staged, folder.blobFile(content));
    return new Map(
      found.map(({ path: hostPath, kind, mode, content }) => [
        portablePath(workspace, hostPath),
        { kind: kindOf(kind === 'link', mode), content },
      ]),
    );
  } finally {
    await removeTree(staging);
  }
}

/** Windows has no executable bit, and gives every file one in a container. */
export function kindOf(isLink: boolean, mode: number): SandboxFileKind {
  if (isLink) return 'link';
  return mode & 0o100 && process.platform !== 'win32' ? 'executable' : 'file';
}
