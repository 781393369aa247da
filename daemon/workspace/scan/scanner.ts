import { isNeverOutput } from '../../analysis/keys/outputs';
import { foldersAbove, isWithin } from '../../analysis/paths';
import type { SourcePattern } from '../../analysis/patterns/sources';
import { hasExclusions, isExcluded, type SourceSet, textsOf } from '../../analysis/patterns/sources';
import { HashCache } from './hash-cache';
import { isFollowed, targetOf } from './links';
import { ManifestChecker } from './manifest-checker';
import { type ScannedEntry, Snapshot } from './snapshot';
import type { StatManifest } from './stat-manifest';
import { Walk } from './walk';

interface ScannerOptions {
  stampFile: string;
  workerScript: string;
  /** Files of Swage's own, which are neither sources nor outputs. */
  isOurs(path: string): boolean;
}

interface LastScan {
  /** The patterns or paths that were scanned. */
  request: string;
  snapshot: Snapshot;
  manifest: StatManifest | undefined;
}

/** Every scan lists the folders and stats every file. A file is read only if its stamp has changed. */
export class Scanner {
  readonly #hashes: HashCache;
  readonly #checker: ManifestChecker;
  readonly #lastScans = new Map<string, LastScan>();

  constructor(readonly options: ScannerOptions) {
    this.#hashes = new HashCache(options.stampFile);
    this.#checker = new ManifestChecker(options.workerScript);
  }

  /** If nothing changed since the last scan with this `id`, returns the same snapshot, whose digest is cached. */
  sources(id: string, base: string, sources: SourceSet): Promise<Snapshot> {
    const rules = sources.includes.flatMap((pattern) => pattern.skips?.stateAbove(pattern.base) ?? []);
    return this.#scan(id, base, [...textsOf(sources), ...rules].join('\0'), () => this.#walkSources(sources));
  }

  /** Links are not followed. What a glob finds comes with the folders that lead to it. */
  outputs(id: string, base: string, outputs: SourceSet): Promise<Snapshot> {
    return this.#scan(id, base, textsOf(outputs).join('\0'), async () => {
      const { isOurs } = this.options;
      const walk = new Walk(this.#hashes, isOurs);
      for (const pattern of outputs.includes) {
        walk.isLeftOut = (target) =>
          isOurs(target) || (target !== pattern.base && isNeverOutput(target)) || isExcluded(outputs, pattern, target);
        if (pattern.glob) await walkGlobOutput(walk, pattern, pattern.glob, base);
        else await walk.tree(pattern.base);
      }
      return { walk, mayRepeat: outputs.includes.length > 1 };
    });
  }

  /** Everything at and below the paths. Links are not followed. */
  trees(id: string, base: string, paths: string[]): Promise<Snapshot> {
    return this.#scan(id, base, paths.join('\0'), async () => {
      const walk = new Walk(this.#hashes, this.options.isOurs);
      for (const target of paths.toSorted()) await walk.tree(target);
      return { walk, mayRepeat: paths.length > 1 };
    });
  }

  /** Spares the next scan from reading files whose content is known to go with their stamps. */
  learn(entries: readonly ScannedEntry[]): void {
    for (const entry of entries) this.#hashes.set(entry);
  }

  /** Whether a scan is likely to be answered by another thread. */
  isCheap(id: string): boolean {
    return this.#checker.holds(id);
  }

  /** Hands the manifests to threads for the next scan. Starting them pays only in a daemon. */
  prepare(): void {
    this.#checker.spread(
      [...this.#lastScans].flatMap(([id, { manifest }]): [string, StatManifest][] =>
        manifest ? [[id, manifest]] : [],
      ),
    );
  }

  /** Lets the next process skip the hashing. */
  save(): void {
    this.#hashes.save();
  }

  async #scan(
    id: string,
    base: string,
    request: string,
    takeWalk: () => Promise<{ walk: Walk; mayRepeat: boolean }>,
  ): Promise<Snapshot> {
    const last = this.#lastScans.get(id);
    const before = last?.snapshot.base === base && last.request === request ? last.snapshot : undefined;
    if (before && last?.manifest && (await this.#checker.isUnchanged(id, last.manifest))) return before;

    const { walk, mayRepeat } = await takeWalk();
    const entries = mayRepeat ? [...new Map(walk.entries.map((entry) => [entry.path, entry])).values()] : walk.entries;
    const isSame =
      before?.items.length === entries.length && entries.every((entry, index) => entry === before.items[index]);
    const snapshot = isSame ? before : new Snapshot(base, entries);
    snapshot.gaps = walk.gaps;
    if (!isSame && before?.items.length) {
      const present = new Set(entries.map((entry) => entry.path));
      for (const entry of before.items) if (!present.has(entry.path)) this.#hashes.delete(entry.path);
    }
    this.#lastScans.set(id, { request, snapshot, manifest: walk.manifest });
    return snapshot;
  }

  async #walkSources(sources: SourceSet): Promise<{ walk: Walk; mayRepeat: boolean }> {
    const { isOurs } = this.options;
    const walk = new Walk(this.#hashes, isOurs);
    for (const pattern of sources.includes) {
      if (hasExclusions(sources)) walk.isLeftOut = (target) => isOurs(target) || isExcluded(sources, pattern, target);
      if (pattern.glob) await walk.matches(pattern, pattern.glob);
      else await walk.tree(pattern.base);
    }
    if (sources.includes.some(({ skips }) => skips)) walk.noteIgnoreFiles();
    // A task reads through a link, so what it points to is a source as well. The loop sees what it appends.
    const followed = new Set<string>();
    const { isLeftOut } = walk;
    for (const link of walk.links) {
      // Where a link leads can change without any stamp on the manifest changing.
      walk.manifest = undefined;
      const target = targetOf(link);
      if (!target || followed.has(target.path) || !isFollowed(link, target)) continue;
      followed.add(target.path);
      // An exclusion of the place that the link leads to does not keep the task from reading it.
      walk.isLeftOut = isLeftOut(target.path) ? isOurs : isLeftOut;
      await walk.tree(target.path);
    }
    return { walk, mayRepeat: sources.includes.length + followed.size > 1 };
  }
}

async function walkGlobOutput(
  walk: Walk,
  pattern: SourcePattern,
  glob: NonNullable<SourcePattern['glob']>,
  taskFolder: string,
): Promise<void> {
  const start = walk.entries.length;
  await walk.matches(pattern, glob, { followsLinks: false });
  const found = walk.entries.slice(start).map(({ path }) => path);
  const above = foldersAbove(found);
  for (const path of found) above.delete(path);
  for (const folder of above)
    if (isWithin(pattern.base, folder) && !isWithin(folder, taskFolder)) await walk.tree(folder, { isShallow: true });
}
