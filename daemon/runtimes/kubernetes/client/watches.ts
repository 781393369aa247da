import { setMaxListeners } from 'node:events';
import type { KubernetesObject } from '@kubernetes/client-node';
import { ignore, onAbort, sleep } from '../../../system/async';
import { type Api, hasStatus } from './api';
import { Informer } from './informer';

/** Whoever is told of a change keeps its interests anew, and so starts a failed watch again. */
const RETRY_MS = 5000;

export interface Interest {
  /** Of a collection. */
  path: string;
  labels?: string;
  /** Without it, every object counts. */
  name?: string;
}

interface Watch {
  controller: AbortController;
  interests: Interest[];
  /** Set once the collection is listed. */
  check?(): void;
}

/** Tells of changes to a set of objects that itself changes. One watch serves a collection, and reads only metadata. */
export class Watches {
  readonly #watches = new Map<string, Watch>();

  constructor(
    readonly api: Api,
    readonly onChange: () => void,
    readonly signal: AbortSignal,
  ) {
    setMaxListeners(0, signal);
    onAbort(signal, () => this.keep([]));
  }

  keep(interests: Interest[]): void {
    const keyOf = ({ path, labels = '' }: Interest) => `${path}?${labels}`;
    for (const watch of this.#watches.values()) watch.interests = [];
    for (const interest of this.signal.aborted ? [] : interests) {
      const key = keyOf(interest);
      const watch = this.#watches.get(key) ?? this.#start(key, interest);
      this.#watches.set(key, watch);
      watch.interests.push(interest);
    }
    for (const [key, { controller, interests: left, check }] of this.#watches) {
      // An object may have changed before its name was of interest.
      if (left.length) check?.();
      else {
        controller.abort();
        this.#watches.delete(key);
      }
    }
  }

  #start(key: string, { path, labels }: Interest): Watch {
    const watch: Watch = { controller: new AbortController(), interests: [] };
    const informer = new Informer<KubernetesObject>(this.api, path, labels, {
      onlyMetadata: true,
      onCut: this.onChange,
    });
    let before: string | undefined;
    const check = () => {
      watch.check = check;
      const names = new Set(watch.interests.map(({ name }) => name));
      const objects = informer.all.filter(({ metadata }) => names.has(undefined) || names.has(metadata?.name));
      const now = JSON.stringify([[...names].sort(), objects.map(({ metadata }) => metadata?.resourceVersion)]);
      if (now !== before) this.onChange();
      before = now;
    };
    const { signal } = watch.controller;
    const retry = async (error: unknown) => {
      // What a Role does not let us list is seen only when something else has changed.
      if (hasStatus(error, 403, 404, 405, 406)) return;
      await sleep(RETRY_MS, signal);
      this.#watches.delete(key);
      this.onChange();
    };
    informer.listen(check, signal).catch(retry).catch(ignore);
    return watch;
  }
}
