import fs from 'node:fs';
import path from 'node:path';
import { logFailure } from '../../system/cleanup';
import { raw } from '../../system/file-names';
import { removeTree } from '../../system/files';
import { SMALL_FILE_BYTES } from '../../system/hash';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import { newStagingPath } from '../../system/staging';
import type { ScannedEntry, Snapshot } from '../../workspace/scan/snapshot';
import type { TrashBag } from '../../workspace/write/trash';

/** Enough for what people write by hand. A whole `node_modules` that the user installed is not worth a copy. */
const MOST = { files: 2000, bytes: 64 * 2 ** 20 };

/**
 * Copies the user's files in a task's outputs before the task can write over them, smallest first. Returns a function
 * that moves the copies of those that have changed to the trash.
 */
export async function backUp(
  files: ScannedEntry[],
  stateFolder: string,
): Promise<(now: Snapshot, trash: TrashBag) => Promise<void>> {
  const staging = newStagingPath(stateFolder);
  const copies = new Map<ScannedEntry, string>();
  let bytes = 0;
  for (const file of files.toSorted((a, b) => a.size - b.size).slice(0, MOST.files)) {
    bytes += file.size;
    if (bytes > MOST.bytes) break;
    if (isOverdue()) await yieldToEventLoop();
    const copy = path.join(staging, String(copies.size));
    try {
      fs.mkdirSync(staging, { recursive: true, mode: 0o700 });
      await copyFile(file.path, copy, file.size);
      copies.set(file, copy);
    } catch (error) {
      logFailure(`backing up ${file.path}`)(error);
    }
  }
  return async (now, trash) => {
    for (const [file, copy] of copies)
      if (now.get(file.path)?.content !== file.content) await trash.take(file.path, copy);
    if (files.length) await removeTree(staging);
  };
}

function copyFile(from: string, to: string, size: number): Promise<void> | void {
  // Without EXCL the new file is truncated first, and ext4 writes such a file to the disk as it is closed.
  const mode = fs.constants.COPYFILE_FICLONE | fs.constants.COPYFILE_EXCL;
  return size < SMALL_FILE_BYTES ? fs.copyFileSync(raw(from), to, mode) : fs.promises.copyFile(raw(from), to, mode);
}
