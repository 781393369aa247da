// Files that came and went between two scans, as with `git stash -u` and `git stash pop`.

import fs from 'node:fs';
import path from 'node:path';
import { ignore, tryOrUndefined } from '../../system/async';
import { decodePath, raw } from '../../system/file-names';
import { listIfPresent, lstatIfPresent } from '../../system/files';
import type { ScannedEntry, Snapshot } from './snapshot';

/** More watches would cost a quick task more than it takes, and other programs their share of the system's limit. */
const MOST_WATCHED = 2000;

/** Notes the names that come or go in some folders, until the function that it returns is called. */
export function watchNames(
  folders: Iterable<string>,
  isWanted: (target: string) => boolean,
): () => Promise<{ names: string[]; watched: Set<string> }> {
  const names = new Set<string>();
  const watchers = new Map<string, fs.FSWatcher>();
  // Elsewhere events come late, or a watch keeps its folder from being deleted.
  for (const folder of process.platform === 'linux' ? [...new Set(folders)].slice(0, MOST_WATCHED) : []) {
    const onEvent = (event: string, name: Buffer | null) => {
      const target = event === 'rename' && name && path.join(folder, decodePath(name));
      if (target && isWanted(target)) names.add(target);
    };
    tryOrUndefined(() =>
      watchers.set(
        folder,
        fs.watch(raw(folder), { persistent: false, encoding: 'buffer' }, onEvent).on('error', ignore),
      ),
    );
  }
  return async () => {
    // Two turns of the event loop hold one whole poll, which delivers all that has happened.
    for (let turn = 0; watchers.size && turn < 2; turn++) await new Promise(setImmediate);
    for (const watcher of watchers.values()) watcher.close();
    return { names: [...names], watched: new Set(watchers.keys()) };
  };
}

/** The folders whose last change was the removal of something that neither scan has seen. It tells no names. */
export function foldersWithTransients(before: Snapshot, after: Snapshot): string[] {
  if (before === after) return [];
  const hasLostSomething = ({ kind, path: folder, mtimeMs }: ScannedEntry) =>
    kind === 'folder' &&
    (before.get(folder)?.mtimeMs ?? mtimeMs) !== mtimeMs &&
    !listIfPresent(folder).some((name) => (lstatIfPresent(path.join(folder, name))?.ctimeMs ?? 0) >= mtimeMs);
  const changed = after.items.filter(hasLostSomething).map((item) => item.path);
  const explained = new Set(changed.length ? after.changedSince(before).map((target) => path.dirname(target)) : []);
  return changed.filter((folder) => !explained.has(folder));
}

/** Vim, Emacs and JetBrains editors make these beside a file that is merely open. */
export function isEditorScratch(target: string): boolean {
  return /^(\.#.*|#.*#|\..*\.sw[a-px]|4913|.*___jb_\w+___|.*~)$/.test(path.basename(target));
}
