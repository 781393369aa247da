import path from 'node:path';
import type { Settings } from '../../../schema/settings';
import { sizeBytes } from '../../../schema/units';
import { enforceLimit } from '../../cache/eviction';
import type { Store } from '../../cache/store';
import type { Runs } from '../../runs/runs';
import { logFailure } from '../../system/cleanup';
import { listIfPresent, removeTree } from '../../system/files';
import { isAlive } from '../../system/owner';
import { stagingFolder } from '../../system/staging';
import type { Scanner } from '../../workspace/scan/scanner';
import { pruneTrash } from '../../workspace/write/trash';
import { expireCheckouts } from './expire-checkouts';

const LULL_MS = 3000;
/** Without a lull, the limits on what is kept are enforced after this many runs, or this long. */
const MOST_RUNS_PUT_OFF = 20;
const LONGEST_PUT_OFF_MS = 10_000;

interface Uses {
  store: Store;
  scanner: Scanner;
  runs: Runs;
  workspace: string;
  home: string;
  stateFolder: string;
  settings(): Settings;
}

/** Saving and tidying after runs. It waits for a lull, so that it costs no run anything. */
export class IdleMaintenance {
  #timer: NodeJS.Timeout | undefined;
  #putOff: { runs: number; since: number } | undefined;
  #working: Promise<unknown> = Promise.resolve();

  #hasExpired = false;

  constructor(readonly uses: Uses) {}

  get idle(): Promise<unknown> {
    return this.#working;
  }

  beforeRun(): void {
    clearTimeout(this.#timer);
  }

  afterRun(): void {
    const { store, settings } = this.uses;
    // At once, since a disk may be filling up, but after the run's end has been sent.
    if (store.addedBytes)
      this.#queue(() => new Promise(setImmediate).then(() => enforceLimit(store, sizeBytes(settings().cacheSize))));
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => void this.doAll(), LULL_MS).unref();
    this.#putOff ??= { runs: 0, since: Date.now() };
    if (++this.#putOff.runs >= MOST_RUNS_PUT_OFF || Date.now() - this.#putOff.since > LONGEST_PUT_OFF_MS)
      this.#enforceLimits();
  }

  async doAll(): Promise<void> {
    clearTimeout(this.#timer);
    const { store, scanner, workspace, stateFolder } = this.uses;
    const staging = stagingFolder(stateFolder);
    this.#queue(() => store.recordUse());
    this.#queue(() => scanner.save());
    this.#enforceLimits();
    if (!this.#hasExpired) this.#queue(() => expireCheckouts(workspace, stateFolder));
    this.#hasExpired = true;
    this.#queue(async () => {
      for (const name of listIfPresent(staging))
        if (!isAlive(name.split('_')[0] ?? '')) await removeTree(path.join(staging, name));
    });
    await this.#working;
  }

  #enforceLimits(): void {
    const { runs, home, settings } = this.uses;
    this.#putOff = undefined;
    this.#queue(() => runs.prune({ runs: settings().historyRuns, bytes: sizeBytes(settings().historySize) }));
    this.#queue(() => pruneTrash(path.join(home, 'trash'), sizeBytes(settings().trashSize)));
  }

  /** A step that fails is tried again after the next run. */
  #queue(step: () => unknown): void {
    this.#working = this.#working.then(step).catch(logFailure('idle maintenance'));
  }
}
