import path from 'node:path';
import { hasEnded, type RunRecord } from '../../schema/reports';
import { listIfPresent, readJson, removeTree, treeBytes, writeAtomically } from '../system/files';
import { isAlive, type Owner, SELF } from '../system/owner';
import { endedAs } from './ended-as';

const FORMAT = 1;
/** A watch's rounds before these are the first to go, so that an afternoon of saving pushes no other run out. */
const NEWEST_ROUNDS = 5;

interface StoredRun {
  version: number;
  owner: Owner;
  run: RunRecord;
}

/** Run records on disk: one folder a run, holding `run.json` and its logs. Ids sort by time. */
export class History {
  /** Of runs that have ended. `logFolders` are the runs whose folders hold its logs. */
  readonly #measured = new Map<string, { size: number; logFolders: string[]; watch?: string }>();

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
    if (hasEnded(stored.run.phase) || isAlive(stored.owner)) return stored.run;
    return endedAs(stored.run, 'unknown', 'the Swage process that ran it ended unexpectedly');
  }

  /** The process that is still carrying a run out. */
  ownerOf(id: string): Owner | undefined {
    const stored = this.#stored(id);
    return isGoing(stored) ? stored?.owner : undefined;
  }

  /** A run that shared a task or a service with a later one stays for as long as that does, since it holds their log. */
  async prune(
    limits: { runs: number; bytes: number },
    { isInUse, beforeRemoval }: { isInUse(id: string): boolean; beforeRemoval(): void },
  ): Promise<void> {
    const ids = new Set(this.ids());
    // Another process may have pruned too.
    for (const id of this.#measured.keys()) if (!ids.has(id)) this.#measured.delete(id);
    if (await this.#fit(ids, limits)) return;
    const rounds = new Map<string | undefined, number>();
    const runs = [];
    for (const id of ids) {
      const stored = this.#measured.has(id) ? undefined : this.#stored(id);
      const isOpen = isInUse(id) || isGoing(stored);
      const measured = this.#measured.get(id) ?? { size: isOpen ? 0 : await this.#sizeOf(id), ...linksOf(stored?.run) };
      if (!isOpen) this.#measured.set(id, measured);
      const round = measured.watch ? (rounds.get(measured.watch) ?? 0) + 1 : 0;
      rounds.set(measured.watch, round);
      runs.push({ ...measured, id, isOpen, rank: round > NEWEST_ROUNDS ? 1 : 0 });
    }

    let bytes = 0;
    const kept = runs
      .sort((a, b) => a.rank - b.rank)
      .filter(({ size, isOpen }, index) => {
        bytes += size;
        return isOpen || index === 0 || (index < limits.runs && bytes <= limits.bytes);
      });
    for (const { id, logFolders } of kept) for (const needed of [id, ...logFolders]) ids.delete(needed);
    if (ids.size) beforeRemoval();
    for (const id of ids) {
      await removeTree(path.join(this.folder, id));
      this.#measured.delete(id);
    }
  }

  /** Whether all can stay, which is known without reading a record. */
  async #fit(ids: Set<string>, limits: { runs: number; bytes: number }): Promise<boolean> {
    if (ids.size > limits.runs) return false;
    let bytes = 0;
    for (const id of ids) bytes += this.#measured.get(id)?.size ?? (await this.#sizeOf(id));
    return bytes <= limits.bytes;
  }

  #sizeOf(id: string): Promise<number> {
    return treeBytes(path.join(this.folder, id));
  }

  #stored(id: string): StoredRun | undefined {
    const stored = readJson<StoredRun>(this.#fileOf(id));
    return stored?.version === FORMAT && Array.isArray(stored.run?.tasks) ? stored : undefined;
  }

  #fileOf(id: string): string {
    return path.join(this.folder, id, 'run.json');
  }
}

function isGoing(stored: StoredRun | undefined): boolean {
  return !!stored && !hasEnded(stored.run.phase) && isAlive(stored.owner);
}

function linksOf({ tasks = [], services = [], watch }: Partial<RunRecord> = {}): {
  logFolders: string[];
  watch?: string;
} {
  const attempts = tasks.flatMap(({ failedAttempts = [] }) => failedAttempts);
  const logFolders = [...tasks, ...attempts, ...services].flatMap(({ log }) => (log ? path.posix.dirname(log) : []));
  return { logFolders: [...new Set(logFolders)], watch };
}
