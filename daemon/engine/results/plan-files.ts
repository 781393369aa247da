import type { Task, Work } from '../../analysis/resolved';
import type { SourcePattern } from '../../analysis/sources';
import { ignore } from '../../system/async';
import type { Scanner } from '../../workspace/scan/scanner';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { Snapshot } from '../../workspace/scan/snapshot';
import type { Plan } from '../plan/plan';
import { exportedPaths, unexportedPaths } from '../plan/task-paths';
import type { Release } from '../runtime/deployer';
import type { Spec } from '../runtime/spec';

export const NO_FILES = new Snapshot('', []);

/** Scans the sources and outputs of one plan's tasks and services. */
export class PlanFiles {
  readonly #ahead = new Map<Task, Promise<Snapshot | undefined>>();

  constructor(readonly uses: { plan: Plan; scanner: Scanner }) {}

  async sources({ kind, name, directory, sources }: Work): Promise<Snapshot> {
    return sources.includes.length ? this.uses.scanner.sources(`${kind} ${name}`, directory, sources) : NO_FILES;
  }

  async outputs(task: Task): Promise<Snapshot> {
    const paths = exportedPaths(task);
    return paths.length ? this.uses.scanner.trees(`outputs ${task.name}`, task.directory, paths) : NO_FILES;
  }

  manifests({ name, directory, form }: Release): Promise<Snapshot> {
    return this.uses.scanner.sources(`manifests ${name}`, directory, form.manifests);
  }

  /** Starts the scans that no task of the plan can affect, so that they proceed side by side and not layer by layer. */
  scanAhead(): void {
    const { plan, scanner } = this.uses;
    const isUntouched = ({ base }: SourcePattern) => !plan.isAboveOutput(base) && !plan.writersOf(base).length;
    for (const task of plan.tasks) {
      if (scanner.isCheap(`task ${task.name}`) && task.sources.includes.every(isUntouched))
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
    return sources.get(path)?.kind === 'folder' && this.uses.plan.isAboveOutput(path);
  }

  /** A container sees its sources and its outputs, and those of all its deps. */
  async visibleTo(work: Work): Promise<FileEntry[]> {
    const items = new Map<string, FileEntry>();
    for (const owner of this.uses.plan.visibleTo(work)) {
      const snapshots = [await this.sources(owner), ...(owner.kind === 'task' ? [await this.outputs(owner)] : [])];
      for (const snapshot of snapshots) for (const item of snapshot.items) items.set(item.path, item);
    }
    return [...items.values()];
  }

  pathsVisibleTo(work: Work): Pick<Spec, 'paths' | 'unexportedPaths' | 'itemsAt'> {
    const { plan, scanner } = this.uses;
    const owners = work.kind === 'task' && !work.image ? [] : plan.visibleTo(work);
    const tasks = owners.filter((owner) => owner.kind === 'task');
    const bases = owners.flatMap(({ sources }) => sources.includes.map(({ base }) => base));
    return {
      paths: [...new Set([...bases, ...tasks.flatMap(exportedPaths)])],
      unexportedPaths: [...new Set(tasks.flatMap(unexportedPaths))],
      itemsAt: async (target) => (await scanner.trees(`mount ${target}`, target, [target])).items,
    };
  }
}
