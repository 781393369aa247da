import path from 'node:path';
import { foldersAbove } from '../analysis/paths';
import type { Seen } from '../workspace/project/validate';
import { type FolderWatcher, watchFolders } from '../workspace/watch/folder-watcher';

/** Tells when a source may have come or gone. It watches folders one by one, so typing a path disturbs no other watch. */
export class SourceWatch {
  #watcher: FolderWatcher | undefined;
  #matters = (_target: string) => false;

  constructor(readonly onChange: () => void) {}

  /** `roots` are the projects' folders. */
  follow({ paths, listed }: Seen, roots: string[]): void {
    if (!roots[0]) return;
    this.#watcher ??= watchFolders(roots[0], {
      onChange: (target) => this.#matters(target) && this.onChange(),
      onTrouble: console.error,
    });
    const [above, aboveRoots] = [foldersAbove(paths), foldersAbove(roots)];
    this.#matters = (target) => paths.has(target) || above.has(target) || listed.has(path.dirname(target));
    const folders = [...above].filter((folder) => !aboveRoots.has(folder));
    const parents = [...paths].map((each) => path.dirname(each));
    // Changes made before a watch began raised no event.
    if (this.#watcher.follow([...folders, ...parents, ...listed])) this.onChange();
  }
}
