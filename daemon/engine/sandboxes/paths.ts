import path from 'node:path';
import { UserError } from '../../../schema/errors';
import { containerPathOf } from '../../analysis/paths';

const { posix } = path;

/** A caller's path as one from the workspace, without `..`. It may be absolute, as programs in the sandbox print it. */
export function projectPathOf(workspace: string, given: string): string {
  const top = containerPathOf(workspace);
  const relative = posix.relative(top, posix.resolve(top, given));
  if (given.includes('\0')) throw new UserError('a path cannot hold a NUL');
  if (relative === '..' || relative.startsWith('../'))
    throw new UserError(`"${given}" leads out of the sandbox's project folder. Give a path from ${top}`);
  return relative || '.';
}
