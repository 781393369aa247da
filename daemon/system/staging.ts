import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { SELF } from './owner';

/** For files on their way into or out of a container. */
export function stagingFolder(stateFolder: string): string {
  return path.join(stateFolder, 'staging');
}

/** For a file or a folder. Its name begins with this process, so that a sweep can tell what a dead one left. */
export function newStagingPath(stateFolder: string): string {
  return path.join(stagingFolder(stateFolder), `${SELF}_${randomUUID()}`);
}
