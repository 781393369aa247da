import { setMaxListeners } from 'node:events';
import type { KubernetesObject } from '@kubernetes/client-node';
import { onAbort } from '../../../system/async';
import { type Api, hasStatus } from './api';
import { Informer } from './informer';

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
    for (const [key, { controller, interests: left }] of this.#watches) {
      if (left.length) continue;
      controller.abort();
      this.#watches.delete(key);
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
      const now = informer.all
        .filter(({ metadata }) => watch.interests.some(({ name }) => name === undefined || name === metadata?.name))
        .map(({ metadata }) => metadata?.resourceVersion)
        .join();
      if (now !== before) this.onChange();
      before = now;
    };
    informer.listen(check, watch.controller.signal).catch((error) => {
      // What a Role does not let us list is seen only when something else has changed.
      if (watch.controller.signal.aborted || hasStatus(error, 403, 404, 405, 406)) return;
      this.#watches.delete(key);
      this.onChange();
    });
    return watch;
  }
}
