import fs from 'node:fs';
import path from 'node:path';
import { overlap } from '../../analysis/paths';
import { abortable, deferred, sleep, tryOrUndefined } from '../../system/async';
import { inFolderOf, listIfPresent, readJson } from '../../system/files';
import { isAlive, type Owner, pidOf, SELF } from '../../system/owner';
import type { Progress } from '../runtime/runtime';

const FOREIGN_POLL_MS = 60;

export interface LockRequest {
  /** The task's name, for messages. */
  task: string;
  /** No two claims with one id are held at once. */
  id: string;
  /** It is held for a moment only, so one copy of it will do. */
  isBrief?: boolean;
  writes: string[];
  reads: string[];
  /** The process that ends the task's commands if this one dies. The claim counts until it has. */
  supervisor?: Owner;
}

/**
 * Reader and writer locks on paths, across processes. A process writes its claim and then reads the others'; of two
 * that race, at least one sees the other and steps back. A dead process's claims do not count.
 * Each claim is written to several folders, so that it holds when one of them is deleted or full.
 */
export class Locks {
  readonly #held = new Set<LockRequest>();
  #released = deferred();
  #count = 0;

  constructor(readonly folders: string[]) {}

  /** Resolves to the function that releases the claim. */
  async acquire(claim: LockRequest, { signal, activity }: Progress): Promise<() => void> {
    const name = `${SELF}_${this.#count++}`;
    let written: string[];
    for (;;) {
      signal.throwIfAborted();
      const local = [...this.#held].find((other) => conflict(claim, other));
      if (local) {
        activity(waitingFor(claim, local));
        await abortable(this.#released.promise, signal);
        continue;
      }
      written = this.#write(name, claim);
      const foreign = this.#foreignConflict(claim);
      if (!foreign) break;
      remove(written);
      activity(foreign);
      await sleep(FOREIGN_POLL_MS * (0.5 + Math.random()), signal);
    }
    this.#held.add(claim);
    return () => {
      if (!this.#held.delete(claim)) return;
      remove(written);
      this.#released.resolve();
      this.#released = deferred();
    };
  }

  #filesOf(name: string): string[] {
    return this.folders.map((folder) => path.join(folder, name));
  }

  /** A full disk may still take an empty file, and that is claim enough. */
  #write(name: string, claim: LockRequest): string[] {
    const written: string[] = [];
    let failure: unknown;
    for (const file of this.#filesOf(name)) {
      if (claim.isBrief && written.length) break;
      try {
        inFolderOf(file, () => fs.writeFileSync(file, JSON.stringify(claim)));
        written.push(file);
      } catch (error) {
        if (fs.existsSync(file)) written.push(file);
        failure ??= error;
      }
    }
    if (!written.length) throw failure;
    return written;
  }

  /** Says what there is to wait for. */
  #foreignConflict(claim: LockRequest): string | undefined {
    for (const name of new Set(this.folders.flatMap((folder) => listIfPresent(folder)))) {
      const [owner = ''] = name.split('_');
      if (owner === SELF) continue;
      const files = this.#filesOf(name);
      const other = files.map((file) => readJson<LockRequest>(file)).find(Boolean);
      const where = `in another Swage process (pid ${pidOf(owner)})`;
      if (!isAlive(owner) && !isAlive(other?.supervisor ?? '')) remove(files);
      else if (other && conflict(claim, other)) return `${waitingFor(claim, other)} ${where}`;
      // A claim that cannot be read may be to anything.
      else if (!other && files.some((file) => fs.existsSync(file))) return `waiting for a task ${where}`;
    }
    return undefined;
  }
}

function remove(files: string[]): void {
  for (const file of files) tryOrUndefined(() => fs.unlinkSync(file));
}

function conflict(a: LockRequest, b: LockRequest): boolean {
  const touches = (writer: LockRequest, paths: string[]) =>
    writer.writes.some((written) => paths.some((other) => overlap(written, other)));
  return a.id === b.id || touches(a, b.writes) || touches(a, b.reads) || touches(b, a.reads);
}

function waitingFor(claim: LockRequest, other: LockRequest): string {
  return claim.id === other.id
    ? 'waiting for its earlier run'
    : `waiting for ${other.task}, which uses the same outputs`;
}
