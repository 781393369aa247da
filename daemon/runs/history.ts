import path from 'node:path';
import { hasEnded, type RunRecord } from '../../schema/reports';
import { listIfPresent, readJson, removeTree, treeBytes, writeAtomically } from '../system/files';
import { isAlive, type Owner, SELF } from '../system/owner';

const FORMAT = 1;

interface StoredRun {
  version: number;
  owner: Owner;
  run: RunRecord;
}

/** Run records on disk: one folder a run, holding `run.json` and its logs. Ids sort by time. */
export class History {
  readonly #sizes = new Map<string, number>();

  constructor(readonly folder: string) {}

  /** Newest first. */
  ids(): string[] {
    return listIfPresent(this.folder).sort().reverse();
  }

  save(run: RunRecord): void {
    const stored: StoredRun = { version: FORMAT, owner: SELF, run };
    writeAtomically(this.#fileOf(run.id), JSON.stringify(stored));
  }

  load(id: string): RunRecord | undefined {
    const stored = this.#stored(id);
    if (!stored) return undefined;
    return hasEnded(stored.run.phase) || isAlive(stored.owner) ? stored.run : orphaned(stored.run);
  }

  /** The process that is still carrying a run out. */
  ownerOf(id: string): Owner | undefined {
    const stored = this.#stored(id);
    return stored && !hasEnded(stored.run.phase) && isAlive(stored.owner) ? stored.owner : undefined;
  }

  async prune(limits: { runs: number; bytes: number }, isInUse: (id: string) => boolean): Promise<void> {
    let bytes = 0;
    const ids = new Set(this.ids());
    // Another process may have pruned too.
    for (const id of this.#sizes.keys()) if (!ids.has(id)) this.#sizes.delete(id);
    for (const [index, id] of [...ids].entries()) {
      const folder = path.join(this.folder, id);
      if (isInUse(id) || (!this.#sizes.has(id) && this.ownerOf(id))) continue;
      const size = this.#sizes.get(id) ?? (await treeBytes(folder));
      this.#sizes.set(id, size);
      bytes += size;
      if (index >= limits.runs || (index > 0 && bytes > limits.bytes)) {
        await removeTree(folder);
        this.#sizes.delete(id);
      }
    }
  }

  #stored(id: string): StoredRun | undefined {
    const stored = readJson<StoredRun>(this.#fileOf(id));
    return stored?.version === FORMAT && Array.isArray(stored.run?.tasks) ? stored : undefined;
  }

  #fileOf(id: string): string {
    return path.join(this.folder, id, 'run.json');
  }
}

/** The record of a run whose process died before it could write the end. */
function orphaned(run: RunRecord): RunRecord {
  const error = 'the Swage process that ran it ended unexpectedly';
  return {
    ...run,
    phase: 'unknown',
    services: run.services.map((service) => (service.phase === 'failed' ? service : { ...service, phase: 'stopped' })),
    tasks: run.tasks.map((task) => {
      if (hasEnded(task.phase)) return task;
      return task.phase === 'pending'
        ? { ...task, phase: 'canceled' }
        : { ...task, phase: 'unknown', activity: undefined, error };
    }),
  };
}
