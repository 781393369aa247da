import path from 'node:path';
import { sizeBytes } from '../../../schema/units';
import { ignore } from '../../system/async';
import { listIfPresent, removeTree } from '../../system/files';
import { isAlive } from '../../system/owner';
import { stagingFolder } from '../../system/staging';
import { pruneTrash } from '../../workspace/write/trash';
import type { Parts } from '../parts';

const LULL_MS = 3000;
/** Without a lull, the limits on what is kept are enforced after this many runs, or this long. */
const MOST_RUNS_PUT_OFF = 20;
const LONGEST_PUT_OFF_MS = 10_000;

/** Saving and tidying after runs. It waits for a lull, so that it costs no run anything. */
export class IdleMaintenance {
  #timer: NodeJS.Timeout | undefined;
  #putOff: { runs: number; since: number } | undefined;
  #working: Promise<unknown> = Promise.resolve();

  constructor(readonly parts: Parts) {}

  beforeRun(): void {
    clearTimeout(this.#timer);
  }

  afterRun(): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => void this.doAll(), LULL_MS).unref();
    this.#putOff ??= { runs: 0, since: Date.now() };
    if (++this.#putOff.runs >= MOST_RUNS_PUT_OFF || Date.now() - this.#putOff.since > LONGEST_PUT_OFF_MS)
      this.#enforceLimits();
  }

  async doAll(): Promise<void> {
    clearTimeout(this.#timer);
    const { store, scanner, stateFolder } = this.parts;
    const staging = stagingFolder(stateFolder);
    this.#queue(() => store.recordUse());
    this.#queue(() => scanner.save());
    this.#enforceLimits();
    this.#queue(async () => {
      for (const name of listIfPresent(staging))
        if (!isAlive(name.split('_')[0] ?? '')) await removeTree(path.join(staging, name));
    });
    await this.#working;
  }

  #enforceLimits(): void {
    const { runs, home, settings } = this.parts;
    this.#putOff = undefined;
    this.#queue(() => runs.prune({ runs: settings().historyRuns, bytes: sizeBytes(settings().historySize) }));
    this.#queue(() => pruneTrash(path.join(home, 'trash'), sizeBytes(settings().trashSize)));
  }

  /** A chore that fails is tried again after the next run. */
  #queue(chore: () => unknown): void {
    this.#working = this.#working.then(chore).catch(ignore);
  }
}
