import path from 'node:path';
import { watch } from 'chokidar';
import { codeOf, messageOf } from '../../schema/errors';
import { groupBy } from '../../schema/groups';
import { ancestorsOf, isWithin } from '../analysis/paths';
import { isSource, mayHoldSources, type SourceSet } from '../analysis/sources';
import { lstatIfPresent } from '../system/files';

interface Interest {
  /** Single files, which need not exist. */
  files: string[];
  sources: SourceSet[];
  /** Left out although they match, because tasks write them. */
  skip: string[];
}

export interface Watcher {
  ready: Promise<void>;
  close(): Promise<void>;
}

const QUIET_MS = 80;
/** A constant writer must not put the call off for ever. */
const LONGEST_WAIT_MS = 2000;

/**
 * Calls `onChange` when something of interest may have changed. It does not say what: watchers drop events in a
 * burst, so the caller takes a fresh look at everything.
 */
export function watchFiles(
  interest: Interest,
  handlers: { onChange(): void; onTrouble(message: string): void },
): Watcher {
  const wanted = new Wanted(interest);
  const watcher = watch(wanted.roots, {
    ignoreInitial: true,
    ignorePermissionErrors: true,
    followSymlinks: false,
    ignored: (target, stats) => !wanted.includes(path.resolve(target), stats?.isDirectory()),
  });

  let timer: NodeJS.Timeout | undefined;
  let firstEventAt: number | undefined;
  watcher.on('all', () => {
    firstEventAt ??= Date.now();
    clearTimeout(timer);
    timer = setTimeout(
      () => {
        firstEventAt = undefined;
        handlers.onChange();
      },
      Math.min(QUIET_MS, firstEventAt + LONGEST_WAIT_MS - Date.now()),
    );
  });
  let hasComplained = false;
  watcher.on('error', (error) => {
    if (!hasComplained) handlers.onTrouble(describeTrouble(error));
    hasComplained = true;
  });
  return {
    ready: new Promise((resolve) => watcher.once('ready', resolve)),
    close() {
      clearTimeout(timer);
      return watcher.close();
    },
  };
}

function describeTrouble(error: unknown): string {
  const setting = { ENOSPC: 'max_user_watches', EMFILE: 'max_user_instances' }[codeOf(error) ?? ''];
  if (!setting) return `some changes may go unnoticed: ${messageOf(error)}`;
  return `the system's limit on file watches is reached, so some changes will go unnoticed. On Linux, raise fs.inotify.${setting}`;
}

/** Indexed by path, since the watcher asks about every file and a workspace may have thousands of patterns. */
class Wanted {
  readonly roots: string[];
  readonly #files: Set<string>;
  readonly #skip: Set<string>;
  readonly #onTheWay = new Set<string>();
  readonly #setsByBase: Map<string, SourceSet[]>;

  constructor({ files, sources, skip }: Interest) {
    this.#files = new Set(files);
    this.#skip = new Set(skip);
    this.#setsByBase = groupBy(sources, ({ includes }) => includes.map(({ base }) => base));
    // Watching from the parent survives the deletion and return of the path itself.
    const parents = new Set<string>();
    for (const target of [...files, ...this.#setsByBase.keys()]) {
      const ancestors = [...ancestorsOf(target)];
      for (const ancestor of ancestors) this.#onTheWay.add(ancestor);
      const isWholeProject = this.#setsByBase.has(target) && files.some((file) => isWithin(target, file));
      parents.add((!isWholeProject && ancestors.find((ancestor) => lstatIfPresent(ancestor))) || target);
    }
    this.roots = [...parents].filter((parent) => ![...ancestorsOf(parent)].some((above) => parents.has(above)));
  }

  includes(target: string, isFolder: boolean | undefined): boolean {
    if (this.#files.has(target)) return true;
    const chain = [target, ...ancestorsOf(target)];
    if (chain.some((link) => this.#skip.has(link))) return false;
    if (this.#onTheWay.has(target)) return true;
    const sets = chain.flatMap((link) => this.#setsByBase.get(link) ?? []);
    return sets.some((set) => isSource(set, target) || (isFolder !== false && mayHoldSources(set, target)));
  }
}
