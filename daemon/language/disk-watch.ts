import { type Watcher, watchFiles } from '../workspace/watch/watcher';

/** A watch on a list of files. It starts anew only when the list changes. */
export class DiskWatch {
  #current: { watcher: Watcher; id: string } | undefined;

  constructor(readonly onChange: () => void) {}

  follow(files: string[]): void {
    const id = JSON.stringify(files);
    if (id === this.#current?.id) return;
    void this.#current?.watcher.close();
    const watcher = watchFiles({ files, sources: [], skip: [] }, { onChange: this.onChange, onTrouble: console.error });
    this.#current = { watcher, id };
    // Edits made before the watcher was ready raised no event.
    void watcher.ready.then(this.onChange);
  }
}
