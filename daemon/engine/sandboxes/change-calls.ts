// The calls that show a sandbox's changes, and apply them. They work on one that has stopped or expired too.

import { EXIT_NOT_FOUND, UserError } from '../../../schema/errors';
import type { Request, Result } from '../../../schema/protocol';
import { apply as write } from './apply';
import { changesIn, reportOf } from './changes';
import { contentOf } from './file-calls';
import { gitDiff } from './git-diff';
import { projectPathOf } from './paths';
import type { Sandboxes } from './sandboxes';

export function changes(
  sandboxes: Sandboxes,
  request: Request<'sandbox.changes'>,
  signal: AbortSignal,
): Promise<Result<'sandbox.changes'>> {
  return sandboxes.withFiles(request, signal, async (files) => ({
    changes: (await changesIn(sandboxes.uses.workspace, files, request.paths)).map(reportOf),
  }));
}

export async function diff(
  sandboxes: Sandboxes,
  request: Request<'sandbox.diff'>,
  signal: AbortSignal,
): Promise<Result<'sandbox.diff'>> {
  const { workspace, masks } = sandboxes.uses;
  if (request.mask) await sandboxes.learnSecrets(request);
  return sandboxes.withFiles(request, signal, async (files, folder) => {
    const found = await changesIn(workspace, files, request.paths);
    const text = await gitDiff(found, (state) =>
      request.mask ? masks.hideIn(folder.bytesOf(state)) : folder.bytesOf(state),
    );
    return { changes: found.map(reportOf), diff: text };
  });
}

export function sides(
  sandboxes: Sandboxes,
  request: Request<'sandbox.sides'>,
  signal: AbortSignal,
): Promise<Result<'sandbox.sides'>> {
  const file = projectPathOf(sandboxes.uses.workspace, request.path);
  return sandboxes.withFiles(request, signal, async ({ base, latest }, folder) => {
    const [before, after] = [base.get(file), latest.get(file)].map(
      (state) => state && contentOf(folder.bytesOf(state)),
    );
    if (!before && !after)
      throw new UserError(`the sandbox has no file at "${request.path}"`, { exitCode: EXIT_NOT_FOUND });
    return { before, after };
  });
}

export function apply(
  sandboxes: Sandboxes,
  request: Request<'sandbox.apply'>,
  signal: AbortSignal,
): Promise<Result<'sandbox.apply'>> {
  return sandboxes.withFiles(request, signal, async (files, folder) => {
    const found = await changesIn(sandboxes.uses.workspace, files, request.paths);
    const notes = await write(sandboxes.uses, folder, found);
    for (const { path, after } of found) {
      if (after) files.base.set(path, after);
      else files.base.delete(path);
    }
    folder.saveFiles(files);
    return { applied: found.map(reportOf), notes };
  });
}
