// `run --ref`: a clean checkout of one revision, made without writing to the user's repository.
import fs from 'node:fs';
import path from 'node:path';
import { UserError } from '../../schema/errors';
import { rootFileIn } from '../client/discover';
import { printable } from '../client/text/style';
import { ignore } from '../system/async';
import { listIfPresent, removeFile, removeTree } from '../system/files';
import { Git } from '../system/git';
import { isAlive, SELF } from '../system/owner';
import type { Context } from './context';

export async function moveToRevision(context: Context, ref: string): Promise<void> {
  const git = new Git(context.env);
  const { workspace, stateFolder } = context.address;
  const repository = await git.run(workspace, 'rev-parse', '--show-toplevel').catch(({ message }) => {
    throw new UserError(`--ref needs a git repository: ${message}`);
  });
  const commit = await git.commitOf(repository, ref);
  if (!commit) throw new UserError(`the repository has no commit "${ref}"`);

  const checkout = claimFolder(path.join(stateFolder, 'revisions'));
  await removeTree(checkout);
  await git.clone(repository, checkout);
  await git.checkOut(checkout, commit);
  await addSubmodules(git, repository, checkout);

  const folder = path.join(checkout, await git.run(workspace, 'rev-parse', '--show-prefix'));
  const same = path.join(folder, path.basename(context.file));
  const file = fs.existsSync(same) ? same : rootFileIn(folder);
  if (!file) throw new UserError(`there is no build file here at ${ref}`);
  context.say(context.style('dim', printable(`Running ${commit.slice(0, 12)} in ${path.dirname(file)}`)));
  context.moveTo(file);
}

/** The first folder that no living process uses. The same path each time lets volumes and file stamps be reused. */
function claimFolder(parent: string): string {
  fs.mkdirSync(parent, { recursive: true, mode: 0o700 });
  for (let slot = 0; ; slot++) {
    const claim = path.join(parent, `${slot}_${SELF}`);
    fs.writeFileSync(claim, '');
    const others = listIfPresent(parent).filter((name) => name.startsWith(`${slot}_`) && name !== path.basename(claim));
    const dead = others.filter((name) => !isAlive(name.split('_')[1] ?? ''));
    for (const name of dead) removeFile(path.join(parent, name));
    if (dead.length === others.length) return path.join(fs.realpathSync.native(parent), String(slot));
    removeFile(claim);
  }
}

/** From the working tree's own submodules where they have the commit, so that this works offline. */
async function addSubmodules(git: Git, source: string, checkout: string): Promise<void> {
  if (!fs.existsSync(path.join(checkout, '.gitmodules'))) return;
  // A submodule's URL may be relative to its parent's.
  const origin = await git.run(source, 'remote', 'get-url', 'origin').catch(ignore);
  if (origin) await git.run(checkout, 'remote', 'set-url', '--', 'origin', origin);
  await git.run(checkout, 'submodule', 'init');
  const listed = await git
    .run(checkout, 'config', '-z', '-f', '.gitmodules', '--get-regexp', '\\.path$')
    .catch(() => '');
  for (const [, section, folder = ''] of listed.matchAll(/([^\0]*)\.path\n([^\0]*)/g)) {
    const commit = await git.run(checkout, 'rev-parse', '--verify', `HEAD:${folder}`).catch(ignore);
    if (!commit) continue;
    const local = path.join(source, folder);
    const isAtHand = fs.existsSync(path.join(local, '.git')) && (await git.commitOf(local, commit));
    if (isAtHand) await git.run(checkout, 'config', `${section}.url`, local);
    await git.run(checkout, '-c', 'protocol.file.allow=always', 'submodule', 'update', '--quiet', '--', folder);
    await addSubmodules(git, isAtHand ? local : path.join(checkout, folder), path.join(checkout, folder));
  }
}
