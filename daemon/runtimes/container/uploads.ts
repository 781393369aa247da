import fs from 'node:fs';
import path from 'node:path';
import type { Mount } from '../../analysis/keys/fields';
import { portablePath } from '../../analysis/paths';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { ensureMountSource } from './layout';

/** The content of mounts by container path, for an engine that does not share this machine's disk. */
export async function mountContents(
  mounts: Mount[],
  itemsAt: (hostPath: string) => Promise<readonly FileEntry[]>,
): Promise<Map<string, FileEntry>> {
  const contents = new Map<string, FileEntry>();
  for (const mount of mounts) {
    ensureMountSource(mount);
    const source = fs.realpathSync.native(mount.hostPath);
    for (const item of await itemsAt(source))
      contents.set(path.posix.join(mount.containerPath, portablePath(source, item.path)), item);
  }
  return contents;
}
