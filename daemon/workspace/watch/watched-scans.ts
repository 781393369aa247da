import path from 'node:path';
import { isWithin } from '../../analysis/paths';
import { isSource, mayHoldSources, type SourceSet, textsOf } from '../../analysis/patterns/sources';
import type { Scanner } from '../scan/scanner';
import type { Snapshot } from '../scan/snapshot';
import { withParents } from './folder-watcher';

interface Scan {
  set: SourceSet;
  request: string;
  snapshot?: Snapshot;
  isCurrent: boolean;
  /** Where it looked, and so where a change to its result would show. */
  folders: Set<string>;
}

/** Answers a scan as before until it is told of a change. It serves what is shown, and never a cache decision. */
export class WatchedScans {
  readonly #byId = new Map<string, Scan>();
  readonly #idsByFolder = new Map<string, Set<string>>();

  constructor(
    readonly scanner: Scanner,
    readonly workspace: string,
  ) {}

  get folders(): Iterable<string> {
    return this.#idsByFolder.keys();
  }

  sources(id: string, base: string, set: SourceSet): Promise<Snapshot> {
    return this.#scan('sources', id, base, set);
  }

  outputs(id: string, base: string, set: SourceSet): Promise<Snapshot> {
    return this.#scan('outputs', id, base, set);
  }

  /** Returns the ids of the scans that a change at this path may have outdated. */
  touch(target: string): string[] {
    const ids = [...(this.#idsByFolder.get(path.dirname(target)) ?? [])];
    const outdated = ids.filter((id) => concerns(target, this.#byId.get(id) as Scan));
    for (const id of outdated) this.expire(id);
    return outdated;
  }

  expire(id: string): void {
    const scan = this.#byId.get(id);
    if (scan) scan.isCurrent = false;
  }

  keepOnly(isWanted: (id: string) => boolean): void {
    for (const [id, scan] of this.#byId) {
      if (isWanted(id)) continue;
      this.#index(id, scan, new Set());
      this.#byId.delete(id);
    }
  }

  async #scan(kind: 'sources' | 'outputs', id: string, base: string, set: SourceSet): Promise<Snapshot> {
    const scan = this.#byId.get(id) ?? { set, request: '', isCurrent: false, folders: new Set() };
    const request = scan.set === set && scan.request ? scan.request : [base, ...textsOf(set)].join('\0');
    const before = scan.request === request ? scan.snapshot : undefined;
    if (before && scan.isCurrent) return before;
    // Before the scan, so that a change during it counts.
    this.#byId.set(id, Object.assign(scan, { set, request, isCurrent: true, snapshot: undefined }));
    try {
      scan.snapshot = await this.scanner[kind](id, base, set);
      return scan.snapshot;
    } finally {
      if (!before || scan.snapshot !== before || before.gaps.searched.length)
        this.#index(id, scan, this.#foldersOf(scan));
    }
  }

  #foldersOf({ set, snapshot }: Scan): Set<string> {
    const looked = new Set([
      ...set.includes.map(({ base }) => path.dirname(base)),
      ...(snapshot?.gaps.searched ?? []),
      ...(snapshot?.items.map((item) => (item.kind === 'folder' ? item.path : path.dirname(item.path))) ?? []),
    ]);
    const folders = new Set<string>();
    for (const folder of looked) {
      const isReached = folders.has(path.dirname(folder));
      for (const each of isReached ? [folder] : withParents(folder, this.workspace)) folders.add(each);
    }
    return folders;
  }

  #index(id: string, scan: Scan, folders: Set<string>): void {
    for (const folder of scan.folders) {
      const ids = this.#idsByFolder.get(folder);
      if (!folders.has(folder) && ids?.delete(id) && !ids.size) this.#idsByFolder.delete(folder);
    }
    for (const folder of folders) this.#idsByFolder.set(folder, (this.#idsByFolder.get(folder) ?? new Set()).add(id));
    scan.folders = folders;
  }
}

/** What a link leads to is in the snapshot, although no pattern names it. */
function concerns(target: string, { set, snapshot }: Scan): boolean {
  if (!snapshot || isSource(set, target) || mayHoldSources(set, target) || snapshot.get(target)) return true;
  const folder = path.dirname(target);
  return !!snapshot.get(folder) && !set.includes.some(({ base }) => isWithin(base, folder));
}
