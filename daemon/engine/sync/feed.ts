import { Semaphore } from '../../system/semaphore';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { signatureOf } from '../../workspace/scan/snapshot';
import type { Copy, CopyChanges } from '../runtime/copies';

/** What one scan saw, by container path. An unchanged scan gives the same object, which is then not looked into. */
export type Part = ReadonlyMap<string, FileEntry>;

interface FeedOptions {
  /** Of two parts that have a path, the earlier counts. */
  parts(): Promise<Part[]>;
  copies(): Copy[];
  /** Whether a path that a copy holds, or is to hold, is this feed's to change. */
  covers(target: string, item: FileEntry): boolean;
  /** Whether a task is at work on a host path, which then has to wait. */
  isBeingWritten(hostPath: string): boolean;
  /** Set if a new copy starts from an image: what that is known to have been built from, which may be gone by now. */
  builtIn?(): Part;
}

/** How far one copy has got. */
interface Position {
  parts: Part[];
  /** The paths that may differ. */
  suspects: Set<string>;
}

/** Two watches may share a service, and an older change must not land after a newer one. */
const turns = new WeakMap<Copy, Semaphore>();

/** Keeps copies equal to some host files. It compares scans with what it has sent, and never lists a container. */
export class Feed {
  readonly #positions = new WeakMap<Copy, Position>();
  readonly #deleted = new Map<string, FileEntry>();
  #parts: Part[] = [];

  constructor(readonly options: FeedOptions) {}

  /** Returns the host paths that had changed again by the time that they were read. Calls must not overlap. */
  async send(signal: AbortSignal): Promise<string[]> {
    const parts = await this.options.parts();
    if (this.options.builtIn) this.#noteDeletions(parts);
    this.#parts = parts;
    const sending = this.options.copies().map(async (copy) => {
      const turn = turns.get(copy) ?? new Semaphore(1);
      turns.set(copy, turn);
      const leave = await turn.take(signal);
      return this.#sendTo(copy, signal).finally(leave);
    });
    // One broken pod must not cut the others' transfers short.
    await Promise.allSettled(sending);
    return (await Promise.all(sending)).flat();
  }

  async #sendTo(copy: Copy, signal: AbortSignal): Promise<string[]> {
    const { held } = copy;
    const position = this.#positions.get(copy) ?? this.#meet(copy);
    for (const target of differences(position.parts, this.#parts)) position.suspects.add(target);
    position.parts = this.#parts;

    const { put, remove } = this.#changesFor(held, position.suspects);
    if (!put.size && !remove.length) return [];
    const before = new Map([...put.keys(), ...remove].map((target) => [target, held.get(target)]));
    // After a failure each may be old or new, so that even an undo has to be sent.
    for (const [target, item] of before) held.set(target, unknown((put.get(target) ?? item) as FileEntry));
    const passedOver = new Set(await copy.apply({ put, remove }, signal));
    for (const [target, item] of before) {
      const now = passedOver.has(target) ? item : put.get(target);
      if (now) held.set(target, now);
      else held.delete(target);
      if (!passedOver.has(target)) position.suspects.delete(target);
    }
    return [...passedOver].flatMap((target) => put.get(target)?.path ?? []);
  }

  #meet(copy: Copy): Position {
    const { builtIn } = this.options;
    // Only what a copy is taken to hold is ever deleted in it.
    for (const part of builtIn ? [this.#deleted, ...this.#parts, builtIn()] : [])
      for (const [target, item] of part) if (!copy.held.has(target)) copy.held.set(target, unknown(item));
    const position = { parts: [], suspects: new Set(copy.held.keys()) };
    this.#positions.set(copy, position);
    return position;
  }

  /** Clears the suspects that need no change. */
  #changesFor(held: Copy['held'], suspects: Set<string>): CopyChanges {
    const { covers, isBeingWritten } = this.options;
    const changes: CopyChanges = { put: new Map(), remove: [] };
    for (const target of suspects) {
      const [wanted, present] = [lookUp(this.#parts, target), held.get(target)];
      const item = wanted ?? present;
      const isSame = wanted && present && signatureOf(wanted) === signatureOf(present);
      if (!item || isSame || !covers(target, item)) suspects.delete(target);
      else if (isBeingWritten(item.path)) continue;
      else if (wanted) changes.put.set(target, wanted);
      else changes.remove.push(target);
    }
    return changes;
  }

  #noteDeletions(parts: Part[]): void {
    for (const target of differences(this.#parts, parts)) {
      const gone = !lookUp(parts, target) && lookUp(this.#parts, target);
      if (gone) this.#deleted.set(target, gone);
      else this.#deleted.delete(target);
    }
  }
}

function lookUp(parts: Part[], target: string): FileEntry | undefined {
  return parts.find((part) => part.has(target))?.get(target);
}

/** The scanner hands out the same entry for as long as a file is unchanged. */
function* differences(before: Part[], after: Part[]): Generator<string> {
  for (let index = 0; index < Math.max(before.length, after.length); index++) {
    const [old, now] = [before[index], after[index]];
    if (old === now) continue;
    for (const [target, item] of now ?? []) if (old?.get(target) !== item) yield target;
    for (const target of old?.keys() ?? []) if (!now?.has(target)) yield target;
  }
}

/** Equal to nothing that a scan can see. */
function unknown(item: FileEntry): FileEntry {
  return { ...item, kind: 'file', content: '' };
}
