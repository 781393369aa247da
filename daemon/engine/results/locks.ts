import fs from 'node:fs';
import path from 'node:path';
import { overlap } from '../../analysis/paths';
import { abortable, deferred, sleep, tryOrUndefined } from '../../system/async';
import { inFolderOf, listIfPresent, readJson } from '../../system/files';
import { isAlive, type Owner, pidOf, SELF } from '../../system/owner';
import type { Progress } from '../runtime/progress';

const FOREIGN_POLL_MS = 60;

export interface LockRequest {
  /** The task's name, for messages. */
  task: string;
  /** No two requests with one id are held at once. */
  id: string;
  /** It is held for a moment only, so one copy of it will do. */
  isBrief?: boolean;
  writes: string[];
  reads: string[];
  /** The process that ends the task's commands if this one dies. The request counts until it has. */
  supervisor?: Owner;
}

/**
 * Reader and writer locks on paths, across processes. A process writes its request and then reads the others'; of two
 * that race, at least one sees the other and steps back. A dead process's requests do not count.
 * Each request is written to several folders, since a cleaner of /tmp or a full disk may take one of them away.
 */
export class Locks {
  readonly #held = new Set<LockRequest>();
  #released = deferred();
  #count = 0;

  constructor(readonly folders: string[]) {}

  /** Resolves to the function that releases the request. */
  async acquire(request: LockRequest, { signal, activity }: Progress): Promise<() => void> {
    const name = `${SELF}_${this.#count++}`;
    let written: string[];
    for (;;) {
      signal.throwIfAborted();
      const local = [...this.#held].find((other) => conflict(request, other));
      if (local) {
        activity(waitingFor(request, local));
        await abortable(this.#released.promise, signal);
        continue;
      }
      written = this.#write(name, request);
      const foreign = this.#foreignConflict(request);
      if (!foreign) break;
      remove(written);
      activity(foreign);
      await sleep(FOREIGN_POLL_MS * (0.5 + Math.random()), signal);
    }
    this.#held.add(request);
    return () => {
      if (!this.#held.delete(request)) return;
      remove(written);
      this.#released.resolve();
      this.#released = deferred();
    };
  }

  #filesOf(name: string): string[] {
    return this.folders.map((folder) => path.join(folder, name));
  }

  /** A full disk may still take an empty file, and that is enough. */
  #write(name: string, request: LockRequest): string[] {
    const written: string[] = [];
    let failure: unknown;
    for (const file of this.#filesOf(name)) {
      if (request.isBrief && written.length) break;
      try {
        inFolderOf(file, () => fs.writeFileSync(file, JSON.stringify(request)));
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
  #foreignConflict(request: LockRequest): string | undefined {
    for (const name of new Set(this.folders.flatMap((folder) => listIfPresent(folder)))) {
      const [owner = ''] = name.split('_');
      if (owner === SELF) continue;
      const files = this.#filesOf(name);
      const other = files.map((file) => readJson<LockRequest>(file)).find(Boolean);
      const where = `in another Swage process (pid ${pidOf(owner)})`;
      if (!isAlive(owner) && !isAlive(other?.supervisor ?? '')) remove(files);
      else if (other && conflict(request, other)) return `${waitingFor(request, other)} ${where}`;
      // A request that cannot be read may be to anything.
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

function waitingFor(request: LockRequest, other: LockRequest): string {
  return request.id === other.id
    ? 'waiting for its earlier run'
    : `waiting for ${other.task}, which uses the same outputs`;
}
