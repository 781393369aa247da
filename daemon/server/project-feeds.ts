import type { Caller, Events } from '../../schema/protocol';
import { allDefinitions } from '../analysis/analyse';
import type { Model } from '../analysis/model';
import { resolve } from '../analysis/resolve';
import type { Engine } from '../engine/engine';
import { type Watcher, watchFiles } from '../workspace/watch/watcher';

interface Subscriber {
  caller: Caller;
  sources: boolean;
  tell(change: Events['project.changed']): void;
}

/** Watches a project's build files, and on request its sources, for as long as a client wants to hear of changes. */
export class ProjectFeeds {
  readonly #feeds = new Map<string, { subscribers: Set<Subscriber>; watcher?: Watcher; model?: Model }>();

  constructor(readonly engine: Engine) {}

  subscribe(subscriber: Subscriber): () => void {
    const { file } = subscriber.caller;
    const feed = this.#feeds.get(file) ?? { subscribers: new Set() };
    this.#feeds.set(file, feed);
    feed.subscribers.add(subscriber);
    this.#follow(file);
    return () => {
      feed.subscribers.delete(subscriber);
      if (feed.subscribers.size) return;
      void feed.watcher?.close();
      this.#feeds.delete(file);
    };
  }

  #follow(file: string): void {
    const feed = this.#feeds.get(file);
    if (!feed) return;
    const project = this.engine.project(file);
    const model = project.model();
    const caller = [...feed.subscribers].find(({ sources }) => sources)?.caller;
    const works = caller ? allDefinitions(model).map((definition) => resolve(model, definition, caller)) : [];
    const outputs = works.flatMap((work) =>
      work.kind === 'task' ? work.outputs.flatMap(({ path, pattern }) => (pattern.glob ? [] : path)) : [],
    );
    const bases = new Set(works.flatMap(({ sources }) => sources.includes.map(({ base }) => base)));
    const onChange = () => {
      const what = project.model() === feed.model ? 'sources' : 'build-files';
      if (what === 'build-files') this.#follow(file);
      for (const subscriber of feed.subscribers)
        if (what === 'build-files' || subscriber.sources) subscriber.tell({ what });
    };
    void feed.watcher?.close();
    feed.model = model;
    feed.watcher = watchFiles(
      {
        files: project.files,
        sources: works.map(({ sources }) => sources),
        skip: [...outputs.filter((path) => !bases.has(path)), this.engine.options.home],
      },
      { onChange, onTrouble: (message) => console.error(message) },
    );
    // Edits made before the watcher was ready raised no event.
    void feed.watcher.ready.then(onChange);
  }
}
