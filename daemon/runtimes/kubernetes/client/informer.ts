import type { KubernetesObject } from '@kubernetes/client-node';
import split from 'split2';
import { abortable, ignore, onAbort, sleep, withSignals } from '../../../system/async';
import { type Api, asConnectionLost, ConnectionLost } from './api';

/** The server ends each watch after this long. One that stays open longer has died unnoticed. */
const WATCH = { seconds: 60, graceSeconds: 15 };
/** For what is shown to a user, who has to learn of a dead connection soon. */
const SHORT_WATCH = { seconds: 15, graceSeconds: 5 };

interface List<T> {
  /** An empty list of metadata has null here. */
  items: T[] | null;
  metadata: { resourceVersion: string };
}

interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK' | 'ERROR';
  object: T;
}

/** A list of objects that one shared watch keeps current, for as long as anyone listens. */
export class Informer<T extends KubernetesObject> {
  #objects = new Map<string, T>();
  readonly #listeners = new Set<(deleted: T | undefined) => void>();
  #watch: { controller: AbortController; listed: Promise<unknown> } | undefined;

  constructor(
    readonly api: Api,
    readonly path: string,
    readonly labelSelector: string | undefined,
    /** `onCut` is told when the watch fails, so that `all` may be out of date, and `onRelist` how each new list went. */
    readonly options: { onlyMetadata?: boolean; onCut?(): void; onRelist?(error?: unknown): void } = {},
  ) {}

  get all(): T[] {
    return [...this.#objects.values()];
  }

  /** Resolves after the first list, so that a missing permission is an error and not an endless retry. */
  async listen(listener: (deleted: T | undefined) => void, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    this.#listeners.add(listener);
    const leave = () => {
      this.#listeners.delete(listener);
      if (this.#listeners.size) return;
      this.#watch?.controller.abort();
      this.#watch = undefined;
    };
    const stopListening = onAbort(signal, leave);
    if (!this.#watch) {
      const controller = new AbortController();
      const listed = this.#list(controller.signal);
      listed.then((version) => this.#follow(version, controller.signal)).catch(ignore);
      this.#watch = { controller, listed };
    }
    await abortable(this.#watch.listed, signal).catch((error) => {
      // When all have left, the next to listen gets a new list and not this failure.
      stopListening();
      leave();
      throw error;
    });
    listener(undefined);
  }

  /** Resolves with the first value of `probe` that is not undefined, and rejects with what it throws. */
  until<R>(probe: () => R | undefined, signal: AbortSignal): Promise<R> {
    return withSignals([signal], (each) => {
      const found = new Promise<R>((resolve, reject) => {
        const check = () => {
          try {
            const value = probe();
            if (value !== undefined) resolve(value);
          } catch (error) {
            reject(error);
          }
        };
        this.listen(check, each).catch(reject);
      });
      return abortable(found, each);
    });
  }

  async #list(signal: AbortSignal): Promise<string> {
    const query = { labelSelector: this.labelSelector };
    const { items, metadata } = await this.api.call<List<T>>(this.path, {
      query,
      signal,
      accept: this.#accept('PartialObjectMetadataList'),
    });
    const before = this.#objects;
    this.#objects = new Map(items?.map((item) => [item.metadata?.uid ?? '', item]));
    for (const [uid, object] of before) if (!this.#objects.has(uid)) this.#tell(object);
    this.#tell(undefined);
    return metadata.resourceVersion;
  }

  async #follow(listedAt: string, signal: AbortSignal): Promise<void> {
    let version: string | undefined = listedAt;
    while (!signal.aborted) {
      try {
        if (version === undefined) {
          version = await this.#list(signal).catch((error) => {
            this.options.onRelist?.(error);
            throw error;
          });
          this.options.onRelist?.();
        }
        const from: string = version;
        const watch = () =>
          this.#watchFrom(from, signal).catch((error) => {
            if (error instanceof ConnectionLost && !signal.aborted) this.options.onCut?.();
            throw error;
          });
        version = await this.api.retry(watch, signal);
      } catch {
        version = undefined;
        await sleep(1000, signal);
      }
    }
  }

  /** Returns where to go on from; undefined if the server has forgotten that far back (410), so a new list is due. */
  async #watchFrom(resourceVersion: string, signal: AbortSignal): Promise<string | undefined> {
    const { seconds, graceSeconds } = this.options.onCut ? SHORT_WATCH : WATCH;
    const query = {
      watch: true,
      allowWatchBookmarks: true,
      timeoutSeconds: seconds,
      labelSelector: this.labelSelector,
      resourceVersion,
    };
    const accept = this.#accept('PartialObjectMetadata');
    const response = await this.api.open(this.path, {
      query,
      signal,
      accept,
      silenceMs: (seconds + graceSeconds) * 1000,
    });
    const events = split(JSON.parse);
    response.on('error', (error) => events.destroy(error)).pipe(events);
    let version = resourceVersion;
    try {
      for await (const { type, object } of events as AsyncIterable<WatchEvent<T>>) {
        if (type === 'ERROR') return undefined;
        version = object.metadata?.resourceVersion ?? version;
        if (type === 'BOOKMARK') continue;
        if (type === 'DELETED') this.#objects.delete(object.metadata?.uid ?? '');
        else this.#objects.set(object.metadata?.uid ?? '', object);
        this.#tell(type === 'DELETED' ? object : undefined);
      }
    } catch (error) {
      if (version === resourceVersion) asConnectionLost(error);
      if (!signal.aborted) this.options.onCut?.();
    } finally {
      response.destroy();
    }
    return version;
  }

  #accept(kind: string): string | undefined {
    return this.options.onlyMetadata ? `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json` : undefined;
  }

  #tell(deleted: T | undefined): void {
    for (const listener of this.#listeners) listener(deleted);
  }
}
