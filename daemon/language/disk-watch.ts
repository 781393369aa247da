import type { Interest } from '../workspace/watch/watch-filter';
import { type Watcher, watchFiles } from '../workspace/watch/watcher';

/** A watch on paths that change as the user types. It starts anew only when they do. */
export class DiskWatch {
  #current: { watcher: Watcher; id: string } | undefined;

  constructor(readonly onChange: () => void) {}

  follow({ files, sources }: Omit<Interest, 'skip'>): void {
    const globs = sources.flatMap(({ includes }) => includes.flatMap(({ base, text }) => [base, text]));
    const id = JSON.stringify([files, globs]);
    if (id === this.#current?.id) return;
    void this.#current?.watcher.close();
    const watcher = watchFiles({ files, sources, skip: [] }, { onChange: this.onChange, onTrouble: console.error });
    this.#current = { watcher, id };
    // Edits made before the watcher was ready raised no event.
    void watcher.ready.then(this.onChange);
  }
}
