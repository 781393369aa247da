import fs from 'node:fs';
import { isWithin } from '../analysis/paths';

export interface LinkTarget {
  path: string;
  isFolder: boolean;
}

export function targetOf(link: string): LinkTarget | undefined {
  try {
    return { path: fs.realpathSync.native(link), isFolder: fs.statSync(link).isDirectory() };
  } catch {
    return undefined;
  }
}

/** Whether what a link among the sources leads to is a source too. A stray link may lead to a whole disk. */
export function isFollowed(
  link: string,
  target: LinkTarget,
  { isDeclared, workspace }: { isDeclared: boolean; workspace: string | undefined },
): boolean {
  if (isWithin(target.path, link)) return false;
  return !target.isFolder || isDeclared || (workspace !== undefined && isWithin(workspace, target.path));
}
