import { dirname } from 'node:path/posix';
import { containerPathOf } from '../../../analysis/paths';
import type { Tree } from '../../../engine/runtime/places';
import type { Progress } from '../../../engine/runtime/progress';
import { TaskEnd } from '../../../engine/runtime/task-end';
import type { FileEntry } from '../../../workspace/scan/snapshot';
import { aroundTrees, type Layout } from '../../container/layout';
import type { Mirror } from '../../container/mirror';
import { send } from '../../container/send';
import { modeInContainer } from '../../container/tar';
import { outputOf } from '../../container/tools';
import { changesScript, parseChanges, removalScript, sealScript } from './tree-scripts';

interface Held {
  digest: string;
  items: readonly FileEntry[];
  /** The container paths that are not as `items` says, with all below them. */
  spoilt: Set<string>;
}

/**
 * The large outputs of deps that a pod keeps from one run to the next, which its mirror leaves alone. An unprivileged
 * pod has no copy-on-write, so a task writes to the tree itself, and the helper finds out afterwards what it wrote.
 */
export class PodTrees {
  /** By host path. */
  readonly #held = new Map<string, Held>();

  constructor(
    readonly mirror: Mirror,
    /** That of the present turn. */
    readonly layout: () => Layout,
  ) {}

  get paths(): string[] {
    return [...this.#held.keys()];
  }

  /** For the mirror. */
  get layoutAround(): Layout {
    return aroundTrees(
      this.layout(),
      this.paths.map((path) => ({ path })),
    );
  }

  isExact({ path, digest }: Tree): boolean {
    const held = this.#held.get(path);
    return held?.digest === digest && !held.spoilt.size;
  }

  /** Makes the pod hold these trees and no others. `syncRest` runs once the mirror knows which files are its own. */
  async hold(trees: readonly Tree[], syncRest: () => Promise<void>, progress: Progress): Promise<void> {
    await this.#giveBack(
      this.paths.filter((path) => !trees.some((tree) => tree.path === path)),
      progress,
    );
    const pairs = trees.map((tree) => ({ tree, held: this.#held.get(tree.path) ?? this.#takeOver(tree.path) }));
    await syncRest();
    for (const { tree, held } of pairs) {
      if (this.isExact(tree)) continue;
      // A transfer that breaks off leaves a tree of which nothing is known.
      this.#held.set(tree.path, unknownAt(tree.path));
      this.#held.set(tree.path, await this.#retry(() => this.#update(held, tree, progress), progress));
    }
  }

  /** After a run, in a quiet pod: removes what it added, and notes what it changed for the next `hold` to send again. */
  async check(signal: AbortSignal): Promise<void> {
    const { tools } = this.mirror.options;
    for (const [path, held] of this.#held) {
      const { spoilt, strays } = parseChanges(await outputOf(tools, changesScript(containerPathOf(path)), signal));
      await this.#remove(new Set([...spoilt, ...strays]), signal);
      for (const target of spoilt) held.spoilt.add(target);
    }
  }

  /** As for the task that makes them. */
  async #giveBack(paths: string[], progress: Progress): Promise<void> {
    if (!paths.length) return;
    const given = paths.flatMap((path) => this.#held.get(path) ?? []);
    for (const path of paths) this.#held.delete(path);
    await this.#retry(() => this.mirror.prepare(this.layoutAround, ':', progress.signal), progress);
    for (const { items, spoilt } of given)
      this.mirror.vouchFor(items.filter(({ path }) => !isAtOrBelow(spoilt, containerPathOf(path))));
  }

  /** The task that made it may have had the last turn. */
  #takeOver(path: string): Held {
    const items = this.mirror.handOver(containerPathOf(path));
    const held = items ? { digest: '', items, spoilt: new Set<string>() } : unknownAt(path);
    this.#held.set(path, held);
    return held;
  }

  async #update(held: Held, tree: Tree, progress: Progress): Promise<Held> {
    const [before, after] = [byTarget(held.items), byTarget(tree.items)];
    const removed = new Set(held.spoilt);
    const missing = new Map<string, FileEntry>();
    for (const [target, old] of before) {
      const item = after.get(target);
      const isKept = item?.kind === old.kind && item.content === old.content;
      if (!isKept || (old.kind === 'file' && modeInContainer(old) !== modeInContainer(item))) removed.add(target);
    }
    for (const [target, item] of after) {
      const old = before.get(target);
      if (!old || modeInContainer(old) !== modeInContainer(item) || isAtOrBelow(removed, target))
        missing.set(target, item);
    }
    await this.#remove(removed, progress.signal);
    const { options } = this.mirror;
    const { contents, printed } = await send(options, missing, () => sealScript(containerPathOf(tree.path)), progress);
    // `tar` takes an archive that ends between two files for a whole one.
    if (Number(printed) !== after.size - (missing.size - contents.size))
      throw new TaskEnd('failed', `${tree.path} did not arrive whole in the pod`);
    const outdated = [...missing].filter(([target, { content }]) => contents.get(target) !== content);
    return { digest: tree.digest, items: tree.items, spoilt: new Set(outdated.map(([target]) => target)) };
  }

  async #remove(targets: Set<string>, signal: AbortSignal): Promise<void> {
    const outermost = [...targets].filter((target) => !isAtOrBelow(targets, dirname(target)));
    if (outermost.length) await outputOf(this.mirror.options.tools, removalScript(outermost), signal);
  }

  #retry<T>(action: () => Promise<T>, { signal }: Progress): Promise<T> {
    return this.mirror.options.tools.retry?.(action, signal) ?? action();
  }
}

function unknownAt(path: string): Held {
  return { digest: '', items: [], spoilt: new Set([containerPathOf(path)]) };
}

function byTarget(items: readonly FileEntry[]): Map<string, FileEntry> {
  return new Map(items.map((item) => [containerPathOf(item.path), item]));
}

function isAtOrBelow(targets: Set<string>, target: string): boolean {
  for (let step = target; targets.size && step !== '/'; step = dirname(step)) if (targets.has(step)) return true;
  return false;
}
