import fs from 'node:fs';
import path from 'node:path';
import { analyse } from '../../analysis/analyse';
import type { Model, Texts } from '../../analysis/model';
import { shortHash } from '../../system/hash';
import { DiskTexts } from './disk-texts';

/** Where a repository with build files is kept. */
export function checkoutFolder(stateFolder: string, url: string, ref: string): string {
  return path.join(stateFolder, 'git', shortHash(`${url}\0${ref}`));
}

/** One root build file and its analysis, which is redone when one of its files has changed. */
export class Project {
  #current: { model: Model; texts: DiskTexts } | undefined;
  #staleness: 'buffers' | 'disk' | undefined;

  constructor(
    readonly rootFile: string,
    /** Swage's own folder for this workspace. */
    readonly stateFolder: string,
    readonly buffers: ReadonlyMap<string, string> = new Map(),
  ) {}

  get exists(): boolean {
    return this.buffers.has(this.rootFile) || fs.existsSync(this.rootFile);
  }

  /** The analysis, after checking the disk for changes. */
  model(): Model {
    if (this.#staleness !== 'disk' && this.#current?.texts.isCurrent() === false) this.invalidate('disk');
    return this.lastModel();
  }

  /** The analysis without checking the disk, for callers that hear of changes and call `invalidate`. */
  lastModel(): Model {
    if (!this.#current || this.#staleness) {
      const texts = this.#newTexts({ isDiskUnchanged: this.#staleness === 'buffers' });
      this.#current = { model: analyse(this.rootFile, texts), texts };
      this.#staleness = undefined;
    }
    return this.#current.model;
  }

  /** The analysis of other texts, which lie over those on disk. It is not kept. */
  modelOver(layOver: (disk: Texts) => Texts): Model {
    return analyse(this.rootFile, layOver(this.#newTexts({ isDiskUnchanged: false })));
  }

  #newTexts(options: { isDiskUnchanged: boolean }): DiskTexts {
    const checkoutOf = (url: string, ref: string) => checkoutFolder(this.stateFolder, url, ref);
    return new DiskTexts(this.buffers, checkoutOf, this.#current?.texts, options);
  }

  /** The analysis from before the latest edits to buffers, if nothing else has happened since. */
  get modelBeforeEdits(): Model | undefined {
    return this.#staleness === 'disk' ? undefined : this.#current?.model;
  }

  invalidate(what: 'buffers' | 'disk'): void {
    if (this.#staleness !== 'disk') this.#staleness = what;
  }

  /** The files whose change, or appearance, would change the analysis. */
  get files(): string[] {
    return this.#current?.texts.files ?? [this.rootFile];
  }
}
