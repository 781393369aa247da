import fs from 'node:fs';
import path from 'node:path';
import { overlap } from '../analysis/paths';
import { abortable, deferred, sleep } from '../system/async';
import { inFolderOf, listIfPresent, readJson, removeFile } from '../system/files';
import { isAlive, SELF } from '../system/owner';
import type { Progress } from './runtime';

const FOREIGN_POLL_MS = 60;

export interface Claim {
  /** The task's name, for messages. */
  task: string;
  /** No two claims with one id are held at once. */
  id: string;
  writes: string[];
  reads: string[];
}

/**
 * Reader and writer locks on paths, across processes. A process writes its claim and then reads the others'; of two
 * that race, at least one sees the other and steps back. A dead process's claims do not count.
 */
export class Locks {
  readonly #held = new Set<Claim>();
  #released = deferred();
  #count = 0;

  constructor(readonly folder: string) {}

  /** Resolves to the function that releases the claim. */
  async acquire(claim: Claim, { signal, activity }: Progress): Promise<() => void> {
    const file = path.join(this.folder, `${SELF}_${this.#count++}`);
    for (;;) {
      signal.throwIfAborted();
      const local = [...this.#held].find((other) => conflict(claim, other));
      if (local) {
        activity(waitingFor(claim, local));
        await abortable(this.#released.promise, signal);
        continue;
      }
      inFolderOf(file, () => fs.writeFileSync(file, JSON.stringify(claim)));
      const foreign = this.#foreignConflict(claim);
      if (!foreign) break;
      removeFile(file);
      activity(`${waitingFor(claim, foreign)} in another Swage process`);
      await sleep(FOREIGN_POLL_MS * (0.5 + Math.random()), signal);
    }
    this.#held.add(claim);
    return () => {
      if (!this.#held.delete(claim)) return;
      removeFile(file);
      this.#released.resolve();
      this.#released = deferred();
    };
  }

  #foreignConflict(claim: Claim): Claim | undefined {
    for (const name of listIfPresent(this.folder)) {
      const [owner = ''] = name.split('_');
      if (owner === SELF) continue;
      const file = path.join(this.folder, name);
      if (!isAlive(owner)) {
        removeFile(file);
        continue;
      }
      // A claim that cannot be read is still being written, and its owner has yet to read ours.
      const other = readJson<Claim>(file);
      if (other && conflict(claim, other)) return other;
    }
    return undefined;
  }
}

function conflict(a: Claim, b: Claim): boolean {
  const touches = (writer: Claim, paths: string[]) =>
    writer.writes.some((written) => paths.some((other) => overlap(written, other)));
  return a.id === b.id || touches(a, b.writes) || touches(a, b.reads) || touches(b, a.reads);
}

function waitingFor(claim: Claim, other: Claim): string {
  return claim.id === other.id
    ? 'waiting for its earlier run'
    : `waiting for ${other.task}, which uses the same outputs`;
}
