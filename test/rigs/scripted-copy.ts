import fs from 'node:fs';
import path from 'node:path';
import type { Copies, Copy, CopyChanges } from '../../daemon/engine/runtime/copies';
import type { PlaceFiles } from '../../daemon/engine/runtime/places';
import type { FileEntry } from '../../daemon/workspace/scan/snapshot';

/** A container's files, as texts by path. Each change is an event such as `sync web +a -b`. */
export class ScriptedCopy implements Copy {
  readonly held = new Map<string, FileEntry>();
  readonly texts = new Map<string, string>();
  /** While it is set, changes are made and then reported as failed, as when the answer is lost. */
  failure: string | undefined;
  refusesRestart = false;
  beforeTransfer: (() => void) | undefined;

  constructor(
    readonly name: string,
    readonly events: string[],
  ) {}

  fill(items: readonly FileEntry[]): this {
    for (const item of items) this.held.set(item.path, item);
    this.#write(this.held);
    return this;
  }

  async apply({ put, remove }: CopyChanges): Promise<string[]> {
    this.beforeTransfer?.();
    const gone = [...put].filter(([, item]) => !fs.lstatSync(item.path, { throwIfNoEntry: false }));
    const passedOver = gone.map(([target]) => target);
    this.#write([...put].filter(([target]) => !passedOver.includes(target)));
    for (const target of remove) this.texts.delete(target);
    if (this.failure) throw new Error(this.failure);
    const named = (sign: string, targets: string[]) => targets.map((target) => sign + path.basename(target)).sort();
    this.events.push(['sync', this.name, ...named('+', [...put.keys()]), ...named('-', remove)].join(' '));
    return passedOver;
  }

  asPlaceFiles(): PlaceFiles {
    return {
      isMounted: () => false,
      syncIn: async (items) => void this.fill(items),
      collect: async ({ wants }) => [...this.held.values()].filter((item) => wants(item.path, item.kind)),
      goLive: () => ({ copy: this, mounts: [] }),
    };
  }

  asCopies(ended: AbortSignal): Copies {
    const restart = async () => {
      if (this.refusesRestart) throw new Error('refused');
      this.events.push(`restart ${this.name}`);
    };
    return { ended, mounts: [], current: () => [this], restart };
  }

  #write(items: Iterable<[string, FileEntry]>): void {
    for (const [target, item] of items)
      if (item.kind === 'file') this.texts.set(target, fs.readFileSync(item.path, 'utf8'));
  }
}
