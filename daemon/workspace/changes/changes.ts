// How the working tree differs from a commit, whether that is committed, staged, unstaged or untracked.
import fs from 'node:fs';
import path from 'node:path';
import { ancestorsOf, isWithin } from '../../analysis/paths';
import { tryOrUndefined } from '../../system/async';
import type { Git } from '../../system/git';

export interface Change {
  /** Absolute. A rename is two changes. */
  path: string;
  /** Anything below the path may have changed: it is a link, or a repository that cannot be looked into. */
  isTree: boolean;
  isDeleted?: boolean;
  /** Its text at the base. Absent if it was no file there. */
  before?(): Promise<string>;
}

const [SUBMODULE, LINK] = ['160000', '120000'];
/** A repository's own settings can name a program for git to start. */
const READ_ONLY = ['--no-optional-locks', '-c', 'core.fsmonitor=false'];

export async function changesSince(git: Git, top: string, commit: string): Promise<Change[]> {
  const [changes, index] = await Promise.all([
    changesIn(git, top, commit),
    git.run(top, ...READ_ONLY, 'ls-files', '-z', '--stage'),
  ]);
  const links = index
    .split('\0')
    .filter((entry) => entry.startsWith(LINK))
    .map((entry) => path.join(top, entry.slice(entry.indexOf('\t') + 1)));
  return [...changes, ...links.flatMap((link) => seenThrough(link, changes))];
}

async function changesIn(git: Git, top: string, commit: string): Promise<Change[]> {
  const flags = ['--raw', '-z', '--no-abbrev', '--no-renames', '--no-ext-diff', '--ignore-submodules=none'];
  const [diff, untracked] = await Promise.all([
    git.run(top, ...READ_ONLY, 'diff', ...flags, commit, '--'),
    git.run(top, ...READ_ONLY, 'ls-files', '-z', '--others', '--exclude-standard'),
  ]);
  const changes = new Map<string, Change>();
  for (const name of untracked.split('\0').filter(Boolean)) {
    const file = path.resolve(top, name);
    changes.set(file, { path: file, isTree: name.endsWith('/') });
  }
  for (const [, oldMode = '', newMode, object = '', status, name = ''] of diff.matchAll(
    /:(\d+) (\d+) (\w+) \w+ (\w+)\0([^\0]+)\0/g,
  )) {
    const file = path.resolve(top, name);
    const isOpen = oldMode === SUBMODULE && fs.existsSync(path.join(file, '.git'));
    if (isOpen && newMode === SUBMODULE && (await git.commitOf(file, object))) {
      for (const change of await changesIn(git, file, object)) changes.set(change.path, change);
      continue;
    }
    let text: Promise<string> | undefined;
    changes.set(file, {
      path: file,
      isTree: [oldMode, newMode].some((mode) => mode === SUBMODULE || mode === LINK),
      isDeleted: status === 'D' && !changes.has(file),
      before: oldMode.startsWith('100') ? () => (text ??= git.blob(top, object)) : undefined,
    });
  }
  return [...changes.values()];
}

/** A task may know a changed file only by a link that leads to it. */
function seenThrough(link: string, changes: Change[]): Change[] {
  const target =
    tryOrUndefined(() => fs.realpathSync.native(link)) ??
    tryOrUndefined(() => path.resolve(path.dirname(link), fs.readlinkSync(link)));
  if (!target) return [];
  const above = new Set(ancestorsOf(target));
  return changes.flatMap((change) => {
    if (isWithin(target, change.path)) return { ...change, path: link + change.path.slice(target.length) };
    return change.isTree && above.has(change.path) ? { path: link, isTree: true } : [];
  });
}
