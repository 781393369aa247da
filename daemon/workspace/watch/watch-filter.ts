import fs from 'node:fs';
import nodePath from 'node:path';
import { groupBy } from '../../../schema/groups';
import { ancestorsOf, foldersAbove, isWithin } from '../../analysis/paths';
import { isSource, mayHoldSources, type SourceSet } from '../../analysis/patterns/sources';
import { tryOrUndefined } from '../../system/async';
import { isFollowed, type LinkTarget, realPathOf, targetOf } from '../scan/links';

export interface Interest {
  /** Single files, which need not exist. `folder/*` stands for any folder in one. */
  files: string[];
  sources: SourceSet[];
  /** Left out although they match, because tasks write them. */
  skip: string[];
}

/**
 * The paths that a watcher has to cover. They are indexed, since it asks about every file and a workspace may have
 * thousands of patterns. A path behind a link is judged by its name, which is how the build file reaches it.
 */
export class WatchFilter {
  readonly #files: Set<string>;
  readonly #skip: Set<string>;
  readonly #setsByBase: Map<string, SourceSet[]>;
  readonly #aboveNames: Set<string>;
  /** The name of each link that the watcher has met. */
  readonly #links = new Map<string, string>();
  #aliases = new Map<string, Alias[]>();
  #aboveAliases = new Set<string>();

  constructor(readonly interest: Interest) {
    this.#files = new Set(interest.files);
    this.#skip = new Set(interest.skip);
    this.#setsByBase = groupBy(interest.sources, ({ includes }) => includes.map(({ base }) => base));
    this.#aboveNames = foldersAbove([...this.#files, ...this.#setsByBase.keys()]);
  }

  get roots(): string[] {
    // Watching from the parent survives the deletion and return of the path itself.
    const parents = new Set(
      [...this.#files, ...this.#setsByBase.keys(), ...this.#aliases.keys()].map((target) => {
        const isWholeProject = this.#setsByBase.has(target) && this.interest.files.some((f) => isWithin(target, f));
        return (!isWholeProject && [...ancestorsOf(target)].find((ancestor) => fs.existsSync(ancestor))) || target;
      }),
    );
    return [...parents].filter((parent) => ![...ancestorsOf(parent)].some((above) => parents.has(above)));
  }

  /** Also records the links that it includes, for `resolveLinks`. */
  includes(target: string, stats: fs.Stats | undefined): boolean {
    const chain = [target, ...ancestorsOf(target)];
    if (!this.#files.has(target) && chain.some((step) => this.#skip.has(step))) return false;
    const aliased = chain.flatMap((step) =>
      (this.#aliases.get(step) ?? []).map(({ name }) => name + target.slice(step.length)),
    );
    const name = [target, ...aliased].find((candidate) => this.#takes(candidate, !stats?.isFile()));
    if (name && stats?.isSymbolicLink() && !this.#links.has(target)) this.#links.set(target, name);
    return name !== undefined || this.#aboveAliases.has(target);
  }

  /** Resolves the recorded links again. Returns whether the paths to watch have changed. */
  resolveLinks(): boolean {
    const aliases = [...this.#links].flatMap(([link, name]): Alias[] => {
      if (!tryOrUndefined(() => fs.lstatSync(link))?.isSymbolicLink()) return [];
      // What is missing may come back, as it does when git changes branches.
      const target = targetOf(link) ?? { path: realPathOf(link), isFolder: false };
      return this.#leadsToMore(link, name, target) ? [{ name, path: target.path }] : [];
    });
    const byPath = groupBy(aliases, ({ path }) => [path]);
    if (JSON.stringify([...byPath]) === JSON.stringify([...this.#aliases])) return false;
    this.#aliases = byPath;
    this.#aboveAliases = foldersAbove(byPath.keys());
    return true;
  }

  #takes(name: string, mayBeFolder: boolean): boolean {
    if (this.#files.has(name) || this.#aboveNames.has(name)) return true;
    if (mayBeFolder && this.#files.has(nodePath.join(name, '..', '*'))) return true;
    return this.#setsAround(name).some((set) => isSource(set, name) || (mayBeFolder && mayHoldSources(set, name)));
  }

  /** Whether a scan of the sources follows the link to files that it would not reach otherwise. */
  #leadsToMore(link: string, name: string, target: LinkTarget): boolean {
    if (this.#isSource(target.path)) return false;
    if (this.#files.has(name) || this.#aboveNames.has(name)) return true;
    if (this.#setsByBase.has(name) || this.#isSource(name)) return isFollowed(link, target);
    return this.#setsAround(name).some((set) =>
      mayHoldSources({ ...set, includes: set.includes.filter(({ glob }) => Number.isFinite(glob?.depth)) }, name),
    );
  }

  #isSource(name: string): boolean {
    return this.#setsAround(name).some((set) => isSource(set, name));
  }

  #setsAround(name: string): SourceSet[] {
    return [name, ...ancestorsOf(name)].flatMap((step) => this.#setsByBase.get(step) ?? []);
  }
}

interface Alias {
  name: string;
  path: string;
}
