import type { Events, RunRequest } from '../../../schema/protocol';
import type { Watch } from './watch';

type Listener = (update: Events['watch.updated']) => void;

/** The watches that have not ended, and who wants to hear of them. */
export class Watches {
  readonly #byId = new Map<string, Watch>();
  readonly #listeners = new Set<Listener>();

  get all(): Watch[] {
    return [...this.#byId.values()];
  }

  has(id: string): boolean {
    return this.#byId.has(id);
  }

  add(watch: Watch): void {
    this.#byId.set(watch.id, watch);
  }

  /** The watch that already does what a request asks for. One in the foreground has to be its terminal's own. */
  equalTo(request: RunRequest, targets: string[]): Watch | undefined {
    if (request.foreground) return undefined;
    const wanted = selectionOf(request, targets);
    return this.all.find(
      ({ request, status }) => status.state !== 'ended' && selectionOf(request, status.targets) === wanted,
    );
  }

  subscribe(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  readonly emit: Listener = (update) => {
    if (update.state === 'ended') this.#byId.delete(update.id);
    for (const listener of this.#listeners) listener(update);
  };
}

function selectionOf({ caller, up = false, args }: RunRequest, targets: string[]): string {
  return JSON.stringify([caller.file, caller.environment, caller.set, up, args, targets.toSorted()]);
}
