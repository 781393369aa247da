// A build's context holds the files that its key was made from, and no others.
import fs from 'node:fs';
import path from 'node:path';
import type { ImageSpec } from '../../../engine/runtime/builder';
import { TaskEnd } from '../../../engine/runtime/task-end';
import { hasRawBytes } from '../../../system/file-names';
import { isAbsent } from '../../../system/files';
import { SMALL_FILE_BYTES } from '../../../system/hash';
import { isOverdue, yieldToEventLoop } from '../../../system/pace';
import type { FileEntry } from '../../../workspace/scan/snapshot';
import { modeInContainer, writeTar } from '../../container/tar';

/** The name of a Dockerfile that is no part of its context. */
export const STOWED = '.dockerfile.swage';

/** For the engine's API. Returns the archive. */
export async function packContext(
  { files, dockerfile }: Pick<ImageSpec, 'files' | 'dockerfile'>,
  staging: string,
): Promise<string> {
  const items = new Map([...files].map(([name, item]) => [`/${name}`, item]));
  const add = (name: string, text: string) => {
    const item: FileEntry = { path: path.join(staging, name), kind: 'file', content: '', mode: 0o644, size: 0 };
    fs.writeFileSync(item.path, text);
    items.set(`/${name}`, item);
  };
  if (!dockerfile.path) {
    add(STOWED, dockerfile.text);
    // The engine takes these two out of the context again if the ignore file lists them.
    const own = files.get('.dockerignore');
    add('.dockerignore', `${own ? fs.readFileSync(own.path, 'utf8') : '.dockerignore'}\n${STOWED}\n`);
  }
  const archive = path.join(staging, 'context.tar');
  await writeTar(archive, items, { uid: 0, gid: 0 });
  return archive;
}

/** For buildx, which would leave a Dockerfile in an archive's files. Hard links would change the sources' stamps. */
export async function copyContext(files: ImageSpec['files'], folder: string, signal: AbortSignal): Promise<void> {
  const made = new Set<string>();
  const makeFolder = (target: string) => {
    if (made.has(target)) return;
    if (target !== folder) makeFolder(path.dirname(target));
    fs.mkdirSync(target);
    fs.chmodSync(target, 0o755);
    made.add(target);
  };
  makeFolder(folder);
  for (const [name, item] of files) {
    if (hasRawBytes(name + (item.kind === 'link' ? item.content : '')))
      throw new TaskEnd(
        'failed',
        `${item.path} has a name that is not UTF-8, which a build cannot take. Rename or exclude it`,
      );
    if (isOverdue()) await yieldToEventLoop();
    signal.throwIfAborted();
    const target = path.resolve(folder, name);
    makeFolder(item.kind === 'folder' ? target : path.dirname(target));
    if (item.kind === 'link') fs.symlinkSync(item.content, target);
    else if (item.kind === 'folder' || (await copyFile(item, target))) fs.chmodSync(target, modeInContainer(item));
  }
}

/** Returns whether it is still there. */
async function copyFile({ path: source, size }: FileEntry, target: string): Promise<boolean> {
  try {
    const { atime, mtime } = fs.statSync(source);
    if (size < SMALL_FILE_BYTES) fs.writeFileSync(target, fs.readFileSync(source));
    else await fs.promises.copyFile(source, target, fs.constants.COPYFILE_FICLONE);
    fs.utimesSync(target, atime, mtime);
    return true;
  } catch (error) {
    if (isAbsent(error)) return false;
    throw error;
  }
}
