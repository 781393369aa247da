import fs from 'node:fs';
import path from 'node:path';
import { type FSWatcher, watch } from 'chokidar';
import { codeOf, messageOf } from '../../../schema/errors';
import { tryOrUndefined } from '../../system/async';
import { type Interest, WatchFilter } from './watch-filter';

export interface Watcher {
  ready: Promise<void>;
  close(): Promise<void>;
}

const QUIET_MS = 80;
/** Bounds the debounce, so that constant writes cannot delay `onChange` for ever. */
const LONGEST_WAIT_MS = 2000;

/**
 * Calls `onChange` when something of interest may have changed. It does not say what: watchers drop events in a
 * burst, so the caller scans everything again.
 */
export function watchFiles(
  interest: Interest,
  handlers: { onChange(): void; onTrouble(message: string): void },
  quietMs = QUIET_MS,
): Watcher {
  const filter = new WatchFilter(interest);
  let watcher: FSWatcher;
  let isClosed = false;
  let hasComplained = false;
  let timer: NodeJS.Timeout | undefined;
  let firstEventAt: number | undefined;

  // chokidar would follow every link or none, and misses one that is pointed elsewhere.
  async function start(): Promise<void> {
    watcher = watch(filter.roots, {
      ignoreInitial: true,
      ignorePermissionErrors: true,
      followSymlinks: false,
      ignored: (target, stats) => !filter.includes(path.resolve(target), stats),
    });
    watcher.on('all', onEvent).on('error', (error) => {
      if (!hasComplained) handlers.onTrouble(describeTrouble(error));
      hasComplained = true;
    });
    // chokidar misses a change of mode if the file has been read since it was written.
    watcher.on('raw', (event, name, details) => {
      const target = path.resolve((details as { watchedPath?: string }).watchedPath ?? '', name ?? '');
      const stats = event === 'change' ? tryOrUndefined(() => fs.lstatSync(target)) : undefined;
      if (stats?.isFile() && filter.includes(target, stats)) onEvent();
    });
    await new Promise<void>((resolve) => watcher.once('ready', resolve));
    await followLinks();
  }

  async function followLinks(): Promise<void> {
    if (isClosed || !filter.resolveLinks()) return;
    void watcher.close();
    await start();
  }

  function onEvent(): void {
    firstEventAt ??= Date.now();
    clearTimeout(timer);
    timer = setTimeout(
      async () => {
        firstEventAt = undefined;
        await followLinks();
        if (!isClosed) handlers.onChange();
      },
      Math.min(quietMs, firstEventAt + LONGEST_WAIT_MS - Date.now()),
    );
  }

  return {
    ready: start(),
    close() {
      isClosed = true;
      clearTimeout(timer);
      return watcher.close();
    },
  };
}

export function describeTrouble(error: unknown): string {
  const setting = { ENOSPC: 'max_user_watches', EMFILE: 'max_user_instances' }[codeOf(error) ?? ''];
  if (!setting) return `some changes may go unnoticed: ${messageOf(error)}`;
  return `the system's limit on file watches is reached, so some changes will go unnoticed. On Linux, raise fs.inotify.${setting}`;
}
