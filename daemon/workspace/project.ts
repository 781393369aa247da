import { analyse } from '../analysis/analyse';
import type { Model } from '../analysis/model';
import { DiskTexts } from './disk-texts';

/** One root build file and its analysis, which is redone when a file that it rests on has changed. */
export class Project {
  #current: { model: Model; texts: DiskTexts } | undefined;
  #isStale = false;

  constructor(
    readonly rootFile: string,
    readonly buffers: ReadonlyMap<string, string> = new Map(),
  ) {}

  /** The analysis after a fresh look at the disk. */
  model(): Model {
    if (this.#current && !this.#isStale && !this.#current.texts.isCurrent()) this.invalidate();
    return this.lastModel();
  }

  /** The analysis without a look at the disk, for callers that hear of changes and call `invalidate`. */
  lastModel(): Model {
    if (!this.#current || this.#isStale) {
      const texts = new DiskTexts(this.buffers, this.#current?.texts.parsed ?? new Map());
      this.#current = { model: analyse(this.rootFile, texts), texts };
      this.#isStale = false;
    }
    return this.#current.model;
  }

  invalidate(): void {
    this.#isStale = true;
  }

  /** The files whose change, or appearance, would change the analysis. */
  get files(): string[] {
    return this.#current?.texts.files ?? [this.rootFile];
  }
}
