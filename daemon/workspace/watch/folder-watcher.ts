import fs from 'node:fs';
import path from 'node:path';
import { codeOf } from '../../../schema/errors';
import { ancestorsOf, isWithin } from '../../analysis/paths';
import { ignore } from '../../system/async';
import { decodePath, raw } from '../../system/file-names';
import { isAbsent } from '../../system/files';
import { describeTrouble } from './watcher';

export interface FolderWatcher {
  /** Watches these folders, which need not exist, and no others. Returns whether a watch has begun. */
  follow(folders: Iterable<string>): boolean;
  close(): void;
}

interface Handlers {
  onChange(target: string): void;
  onTrouble(message: string): void;
}

/** Elsewhere the system watches a whole tree as one, and a watch on a folder inside would keep it from being moved. */
const WATCHES_TREES = process.platform !== 'linux';

/**
 * Tells the paths that change in some folders, such as those that a scan has listed. It reads no folder and costs
 * nothing for each file, so it can follow a `node_modules`.
 */
export function watchFolders(workspace: string, { onChange, onTrouble }: Handlers): FolderWatcher {
  const watchers = new Map<string, fs.FSWatcher>();

  /** A watch follows its folder to where that is moved, and ends with it. Either way the path needs a new one. */
  function forget(target: string): void {
    for (const [folder, watcher] of watchers) {
      if (!isWithin(target, folder)) continue;
      watcher.close();
      watchers.delete(folder);
    }
  }

  function begin(folder: string): boolean {
    const options = {
      persistent: false,
      recursive: WATCHES_TREES && folder === workspace,
      encoding: 'buffer',
    } as const;
    try {
      const watcher = fs.watch(raw(folder), options, (event, name) => {
        const target = path.join(folder, name ? decodePath(name) : '');
        if (event === 'rename' && watchers.has(target)) forget(target);
        onChange(target);
      });
      watchers.set(folder, watcher.on('error', ignore));
      return true;
    } catch (error) {
      if (!isAbsent(error) && codeOf(error) !== 'EACCES') onTrouble(describeTrouble(error));
      return false;
    }
  }

  return {
    follow(folders) {
      const wanted = new Set(
        [...folders].map((each) => (WATCHES_TREES && isWithin(workspace, each) ? workspace : each)),
      );
      for (const [folder, watcher] of watchers) {
        if (wanted.has(folder)) continue;
        watcher.close();
        watchers.delete(folder);
      }
      return [...wanted].filter((folder) => !watchers.has(folder) && begin(folder)).length > 0;
    },
    close() {
      for (const watcher of watchers.values()) watcher.close();
      watchers.clear();
    },
  };
}

/** A folder, and those above it whose events tell that it has come, gone or moved. */
export function withParents(folder: string, workspace: string): string[] {
  if (!isWithin(workspace, folder)) return [folder, path.dirname(folder)];
  return [folder, ...[...ancestorsOf(folder)].filter((above) => isWithin(workspace, above))];
}
