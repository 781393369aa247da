import fs from 'node:fs';
import path from 'node:path';
import { isSuccess } from '../../../schema/reports';
import type { Mount } from '../../analysis/keys/fields';
import { containerPathOf, isWithin, portablePath } from '../../analysis/paths';
import { isSource } from '../../analysis/patterns/sources';
import type { SyncRule, Task, Work } from '../../analysis/resolved';
import { tryOrUndefined } from '../../system/async';
import type { Scanner } from '../../workspace/scan/scanner';
import type { FileEntry, Snapshot } from '../../workspace/scan/snapshot';
import type { Plan } from '../plan/plan';
import { NO_FILES, PlanFiles } from '../results/plan-files';
import type { Part } from './feed';

/** How a task ended. */
export type Ending = Promise<{ phase: Parameters<typeof isSuccess>[0]; result?: { key: string; outputs: Snapshot } }>;

/** Gives a host path's place in the container, if it has one. */
type Placing = (hostPath: string) => string | undefined;

const NOTHING: Part = new Map();

/**
 * The host's side of one watch's syncing. Sources are scanned at each look. Outputs are taken as their tasks left them,
 * so a save costs nothing for a `node_modules`, and half a build is never sent.
 */
export class HostFiles {
  /** All four by task name, since an edited build file makes new objects. */
  readonly #imageSources = new Map<string, Snapshot>();
  readonly #outputs = new Map<string, Snapshot>();
  readonly #keys = new Map<string, string>();
  readonly #atWork = new Map<string, Ending>();
  readonly #parts = new WeakMap<Snapshot, Part>();

  constructor(
    readonly scanner: Scanner,
    readonly plan: () => Plan,
  ) {}

  /** Resolves when the task has ended. */
  async follow({ name }: Task, ending: Ending): Promise<void> {
    this.#atWork.set(name, ending);
    const { phase, result } = await ending;
    if (this.#atWork.get(name) !== ending) return;
    this.#atWork.delete(name);
    if (!isSuccess(phase) || !result) return;
    // An install that is found in place lists no files, so they are scanned, once for each key.
    if (result.outputs !== NO_FILES) this.#outputs.set(name, result.outputs);
    else if (this.#keys.get(name) !== result.key) this.#outputs.delete(name);
    this.#keys.set(name, result.key);
  }

  noteSources(work: Work, sources: Snapshot): void {
    if (work.kind === 'task' && work.build) this.#imageSources.set(work.name, sources);
  }

  /** A task that waits for `reader`, or never ends, would hold the path back for good. */
  isBeingWritten(hostPath: string, reader: Work): boolean {
    const plan = this.plan();
    const writers = plan.paths.writersOf(hostPath).filter((task) => this.#atWork.has(task.name) && !task.continuous);
    return writers.some((task) => !plan.servicesOf(task).some(({ name }) => name === reader.name));
  }

  /** Something other than its task has changed an output, so that has to be scanned. */
  distrust(hostPath: string): void {
    for (const { name } of this.plan().paths.writersOf(hostPath))
      if (!this.#atWork.has(name)) this.#outputs.delete(name);
  }

  /** Its sources and those of its deps, and then their outputs. Its own outputs are the program's. */
  async visibleTo(work: Work): Promise<Part[]> {
    const plan = this.plan();
    const files = new PlanFiles({ plan, scanner: this.scanner });
    const owners = plan.visibleTo(work);
    const snapshots: Snapshot[] = [];
    for (const owner of owners) snapshots.push(await files.wholeSources(owner));
    for (const dep of owners.slice(1).filter((owner) => owner.kind === 'task')) {
      const outputs = this.#outputs.get(dep.name) ?? (await files.outputs(dep));
      if (!this.#outputs.has(dep.name)) this.#outputs.set(dep.name, outputs);
      snapshots.push(outputs);
    }
    return snapshots.map((snapshot) => this.#partOf(snapshot, containerPathOf));
  }

  async mounted({ hostPath, containerPath }: Mount): Promise<Part> {
    const source = tryOrUndefined(() => fs.realpathSync.native(hostPath));
    if (!source) return NOTHING;
    const snapshot = await this.scanner.trees(`mount ${source} at ${containerPath}`, source, [source]);
    return this.#partOf(snapshot, placing(source, containerPath));
  }

  async namedBy({ path: source, files, to }: SyncRule, release: Work): Promise<Part> {
    const id = `sync ${release.name} ${JSON.stringify(to)} ${source}`;
    return this.#partOf(await this.scanner.sources(id, source, files), placing(source, to));
  }

  /** What a rule named when the release's images were built. */
  builtInto(release: Work, { path: source, files, to }: SyncRule): Part {
    const images = this.plan().depsOf(release);
    const items = images.flatMap(({ name }) => this.#imageSources.get(name)?.items ?? []);
    const named = items.filter(({ path }) => isSource(files, path));
    return placed(named, placing(source, to));
  }

  #partOf(snapshot: Snapshot, place: Placing): Part {
    const part = this.#parts.get(snapshot) ?? placed(snapshot.items, place);
    this.#parts.set(snapshot, part);
    return part;
  }
}

function placed(items: readonly FileEntry[], place: Placing): Part {
  const targets = items.map((item) => [place(item.path), item] as const);
  return new Map(targets.flatMap(([target, item]) => (target ? [[target, item]] : [])));
}

/** A scan also has what links lead to, which may lie elsewhere. */
function placing(source: string, target: string): Placing {
  return (hostPath) =>
    isWithin(source, hostPath) ? path.posix.join(target, portablePath(source, hostPath)) : undefined;
}
