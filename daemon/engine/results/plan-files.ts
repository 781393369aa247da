import { messageOf, UserError } from '../../../schema/errors';
import { addToGroup } from '../../../schema/groups';
import { outputHolding } from '../../analysis/keys/outputs';
import { ancestorsOf } from '../../analysis/paths';
import type { SourcePattern, SourceSet } from '../../analysis/patterns/sources';
import { isSource, mayHoldSources, textsOf } from '../../analysis/patterns/sources';
import type { Task, Work } from '../../analysis/resolved';
import { shownError } from '../../analysis/shown';
import { ignore } from '../../system/async';
import { withParts } from '../../workspace/packages/parts';
import type { Scanner } from '../../workspace/scan/scanner';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { Snapshot } from '../../workspace/scan/snapshot';
import type { Changes } from '../../workspace/write/rewrite';
import type { Plan } from '../plan/plan';
import { exportedPaths, unexportedPaths } from '../plan/task-paths';
import type { Release } from '../runtime/deployer';
import type { Tree } from '../runtime/places';
import type { Spec } from '../runtime/spec';
import { largeTrees, outside } from './large-trees';

export const NO_FILES = new Snapshot('', []);

/** A scan this recent is not repeated before a task runs. The one after the run still notices any edit. */
export const RECENT_MS = 250;

const scanIds = new WeakMap<Work, [sources: string, outputs: string]>();

/** Under which the scanner remembers its sources, and a task's outputs. The scripts of a package mostly have equal sources. */
export function scanIdsOf(work: Work): [sources: string, outputs: string] {
  let ids = scanIds.get(work);
  if (!ids) {
    const { kind, name, directory, sources, definition } = work;
    const shared = definition.imported?.sources && [directory, ...textsOf(sources)].join('\0');
    ids = [shared ?? `${kind} ${name}`, `outputs of ${kind} ${name}`];
    scanIds.set(work, ids);
  }
  return ids;
}

interface Scan {
  snapshot: Promise<Snapshot>;
  endedAt?: number;
}

/** The large trees that a task sees, and the scans of its deps' outputs that they are from. */
export interface Trees {
  trees: readonly Tree[];
  scans: Map<Task, Snapshot>;
}

export const NO_TREES: Trees = { trees: [], scans: new Map() };

interface Uses {
  plan: Plan;
  scanner: Scanner;
  /** Stands in for the scanner where nothing is decided. */
  scans?: Pick<Scanner, 'sources' | 'outputs'>;
}

/** Scans the sources and outputs of one plan's tasks and services. */
export class PlanFiles {
  readonly #ahead = new Map<Task, Promise<Snapshot | undefined>>();
  readonly #lastScans = new Map<Task, Scan>();

  /** For a forecast: what restores would do to the disk. */
  readonly #pretended = {
    at: new Map<string, Changes[]>(),
    below: new Map<string, Changes[]>(),
    order: new Map<Changes, number>(),
  };

  constructor(readonly uses: Uses) {}

  /** As its key sees them. */
  async sources(work: Work): Promise<Snapshot> {
    return withParts(await this.wholeSources(work), work.sources);
  }

  /** As a container gets them. */
  async wholeSources(work: Work): Promise<Snapshot> {
    const [{ directory, sources }, { scanner, scans = scanner }] = [work, this.uses];
    if (!sources.includes.length) return NO_FILES;
    return this.#asPretended(await scans.sources(scanIdsOf(work)[0], directory, sources).catch(failFor(work)), sources);
  }

  outputs(task: Task): Promise<Snapshot> {
    const scan: Scan = { snapshot: this.#scanOutputs(task) };
    this.#lastScans.set(task, scan);
    const end = () => {
      scan.endedAt = Date.now();
    };
    scan.snapshot.then(end, end);
    return scan.snapshot;
  }

  /** For a container, which is given what the scan saw, or else is caught by the check after its run. */
  recentOutputs(dep: Task): Promise<Snapshot> {
    const last = this.uses.plan.paths.sharersOf(dep).length ? undefined : this.#lastScans.get(dep);
    return last && Date.now() - (last.endedAt ?? Date.now()) < RECENT_MS ? last.snapshot : this.outputs(dep);
  }

  /** After a task has run, since its dependents must see what it wrote, declared or not. */
  forgetRecent(): void {
    this.#lastScans.clear();
  }

  async #scanOutputs(task: Task): Promise<Snapshot> {
    const [{ directory, outputSet }, { scanner, scans = scanner }] = [task, this.uses];
    if (!outputSet.includes.length) return NO_FILES;
    return this.#asPretended(
      await scans.outputs(scanIdsOf(task)[1], directory, outputSet).catch(failFor(task)),
      outputSet,
      true,
    );
  }

  /** Those that are not lazy. */
  eagerOutputs(task: Task): Promise<Snapshot> {
    const { directory, outputs, outputSet } = task;
    const includes = outputs.filter((output) => !output.isLazy).map(({ pattern }) => pattern);
    return this.uses.scanner
      .outputs(`eager ${scanIdsOf(task)[1]}`, directory, { ...outputSet, includes })
      .catch(failFor(task));
  }

  /** From now on, scans answer as if these changes had been made to a task's outputs. */
  pretend(task: Task, changes: Changes): void {
    this.#pretended.order.set(changes, this.#pretended.order.size);
    for (const root of exportedPaths(task)) {
      addToGroup(this.#pretended.at, root, changes);
      for (const folder of ancestorsOf(root)) addToGroup(this.#pretended.below, folder, changes);
    }
  }

  manifests({ name, directory, form }: Release): Promise<Snapshot> {
    return this.uses.scanner.sources(`manifests ${name}`, directory, form.manifests);
  }

  /** Starts the scans that no task of the plan can affect, so that they proceed side by side and not layer by layer. */
  scanAhead(): void {
    const { plan, scanner } = this.uses;
    const isUntouched = ({ base }: SourcePattern) =>
      !plan.paths.isAboveOutput(base) && !plan.paths.writersOf(base).length;
    for (const task of plan.tasks) {
      if (scanner.isCheap(scanIdsOf(task)[0]) && task.sources.includes.every(isUntouched))
        this.#ahead.set(task, this.sources(task).catch(ignore));
    }
  }

  scannedAhead(task: Task): Promise<Snapshot | undefined> | undefined {
    return this.#ahead.get(task);
  }

  /** A command may write more than it declares, so no scan from before it will do. */
  forgetAhead(): void {
    this.#ahead.clear();
  }

  /** A task makes the folders above its outputs, so one that appears among the sources is no edit. */
  isFolderForOutput(path: string, sources: Snapshot): boolean {
    return sources.get(path)?.kind === 'folder' && this.uses.plan.paths.isAboveOutput(path);
  }

  /** A watch changes single files under a continuous task, so that has copies of its own. */
  async treesFor(task: Task, fewestFiles: number): Promise<Trees> {
    if (!task.image || task.continuous) return NO_TREES;
    const owners = this.uses.plan.visibleTo(task);
    const scans = new Map<Task, Snapshot>();
    for (const dep of owners.slice(1)) if (dep.kind === 'task') scans.set(dep, await this.recentOutputs(dep));
    return { trees: largeTrees(task, owners, scans, fewestFiles), scans };
  }

  /** A container sees its sources and its outputs, and those of all its deps. This leaves out the trees that it has. */
  async visibleTo(work: Work, { trees, scans }: Trees = NO_TREES): Promise<FileEntry[]> {
    const items = new Map<string, FileEntry>();
    const add = (found: readonly FileEntry[]) => {
      for (const item of found) items.set(item.path, item);
    };
    for (const owner of this.uses.plan.visibleTo(work)) {
      add(outside(trees, await this.wholeSources(owner)));
      if (owner.kind !== 'task') continue;
      const scan = trees.some(({ path }) => exportedPaths(owner).includes(path)) && scans.get(owner);
      if (!scan) add(outside(trees, await this.outputs(owner)));
      // The task's own outputs may have been reset since that scan.
      else add(outside(trees, scan).filter(({ path }) => work.kind !== 'task' || !outputHolding(work, path)));
    }
    return [...items.values()];
  }

  pathsVisibleTo(work: Work): Pick<Spec, 'paths' | 'unexportedPaths' | 'itemsAt'> {
    const { plan, scanner } = this.uses;
    const owners = (work.kind === 'task' ? !work.image : work.form.type === 'host') ? [] : plan.visibleTo(work);
    const tasks = owners.filter((owner) => owner.kind === 'task');
    const bases = owners.flatMap(({ sources }) => sources.includes.map(({ base }) => base));
    return {
      paths: [...new Set([...bases, ...tasks.flatMap(exportedPaths)])],
      unexportedPaths: [...new Set(tasks.flatMap(unexportedPaths))],
      itemsAt: async (target) => (await scanner.trees(`mount ${target}`, target, [target])).items,
    };
  }

  #asPretended(snapshot: Snapshot, set: SourceSet, isOutputs = false): Snapshot {
    const { at, below, order } = this.#pretended;
    if (!order.size) return snapshot;
    const near = set.includes.flatMap(({ base }) => [
      below.get(base) ?? [],
      ...[base, ...ancestorsOf(base)].map((each) => at.get(each) ?? []),
    ]);
    const pretended = [...new Set(near.flat())].sort((a, b) => (order.get(a) ?? 0) - (order.get(b) ?? 0));
    if (!pretended.length) return snapshot;
    const items = new Map(snapshot.items.map((item) => [item.path, item]));
    for (const { remove, create } of pretended) {
      for (const item of remove) items.delete(item.path);
      for (const item of create)
        if (isSource(set, item.path) || (item.kind === 'folder' && isOutputs && mayHoldSources(set, item.path)))
          items.set(item.path, { ...item, mtimeMs: 0, ctimeMs: 0, ino: 0, isSettled: false });
    }
    return new Snapshot(snapshot.base, [...items.values()]);
  }
}

function failFor(work: Work): (error: unknown) => never {
  return (error) => {
    const shown = shownError(work, error);
    throw shown === messageOf(error) ? error : new UserError(shown);
  };
}
