// Build files from git. A checkout stays at its commit until `includes pull` moves it.
import fs from 'node:fs';
import path from 'node:path';
import { messageOf, UserError } from '../../../schema/errors';
import type { Caller } from '../../../schema/protocol';
import type { GitInclude } from '../../../schema/reports';
import type { Checkout } from '../../analysis/model';
import { error } from '../../analysis/problem';
import { refuseErrors } from '../../analysis/text/positions';
import { removeTree, temporaryBeside } from '../../system/files';
import { Git } from '../../system/git';
import type { Project } from './project';

interface FetchOptions {
  caller: Caller;
  /** Also those that have been fetched before. */
  renew?: boolean;
  signal?: AbortSignal;
  onFetch?(source: { url: string; ref: string }): void;
}

/** Goes on until nothing is missing, since a fetched file may name more repositories. */
export async function fetchIncludes(
  project: Project,
  { caller, renew, signal, onFetch }: FetchOptions,
): Promise<GitInclude[]> {
  const fetched = new Map<string, GitInclude>();
  const idOf = ({ url, ref }: Checkout) => `${url}\0${ref}`;
  for (;;) {
    const model = project.model();
    const next = model.checkouts.find((each) => (renew || !each.isFetched) && !fetched.has(idOf(each)));
    if (!next) return [...fetched.values()];
    const source = { url: withoutCredentials(next.url), ref: next.ref };
    onFetch?.(source);
    try {
      fetched.set(idOf(next), { ...source, ...(await fetchCheckout(new Git(caller.env, signal), next)) });
    } catch (thrown) {
      signal?.throwIfAborted();
      const message = `cannot fetch ${source.url}: ${withoutCredentials(messageOf(thrown))}`;
      refuseErrors(model, [error('not-fetched', next.written.at, message)]);
    }
    project.invalidate('disk');
  }
}

/** Fetches into a sibling folder and renames it, so that a failure keeps the old checkout. */
async function fetchCheckout(git: Git, { url, ref, folder, isFetched }: Checkout) {
  const [fresh, old] = [temporaryBeside(folder), temporaryBeside(folder)];
  fs.mkdirSync(path.dirname(folder), { recursive: true, mode: 0o700 });
  try {
    await git.clone(url, fresh);
    const commit = (await git.commitOf(fresh, ref)) ?? (await git.commitOf(fresh, `origin/${ref}`));
    if (!commit) throw new UserError(`it has no commit, tag or branch "${ref}"`);
    await git.checkOut(fresh, commit);
    const before = isFetched ? await git.commitOf(folder, 'HEAD') : undefined;
    if (isFetched && before !== commit) fs.renameSync(folder, old);
    // Another run may have fetched it meanwhile.
    if (!fs.existsSync(folder)) fs.renameSync(fresh, folder);
    return { commit, before };
  } finally {
    await Promise.all([fresh, old].map(removeTree));
  }
}

function withoutCredentials(text: string): string {
  return text.replace(/(?<=https?:\/\/)[^/@\s]+@/g, '');
}
