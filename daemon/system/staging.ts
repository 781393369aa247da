import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { isAlive, SELF } from './owner';

/** For files on their way into or out of a container. */
export function stagingFolder(stateFolder: string): string {
  return path.join(stateFolder, 'staging');
}

/** For a file or a folder. Its name begins with this process, so that a sweep can tell what a dead one left. */
export function newStagingPath(stateFolder: string): string {
  return path.join(stagingFolder(stateFolder), `${SELF}_${randomUUID()}`);
}

const STAGED = /^\.swage-(\d+-\d+)_\d+\.tmp$/;
let stagedCount = 0;

/** For a file or a folder that is to be renamed to `target`. */
export function stagingBeside(target: string): string {
  return path.join(path.dirname(target), `.swage-${SELF}_${stagedCount++}.tmp`);
}

export function isStaged(target: string): boolean {
  return target.endsWith('.tmp') && STAGED.test(path.basename(target));
}

/** Whether it was staged by a process that has died since. */
export function isAbandoned(target: string): boolean {
  const owner = STAGED.exec(path.basename(target))?.[1];
  return owner !== undefined && !isAlive(owner);
}
