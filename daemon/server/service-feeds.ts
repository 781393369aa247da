import type { Caller } from '../../schema/protocol';
import { hasEnded } from '../../schema/reports';
import type { ServicesReport, ServicesUpdate } from '../../schema/service-status';
import type { Engine } from '../engine/engine';
import type { ProjectFeeds } from './project-feeds';

type Tell = (update: ServicesUpdate) => void;

const NO_REPORT: ServicesReport = { services: [], pods: [], troubles: [], awaitsConnect: false };

/** Sends clients the changes in the status of services. */
export class ServiceFeeds {
  /** Oldest first. */
  readonly #watches = new Set<{ file: string; report: ServicesReport }>();
  readonly #mirrors = new Set<{ file: string; send(report: ServicesReport): void }>();

  constructor(
    readonly engine: Engine,
    readonly projects: ProjectFeeds,
  ) {}

  watch(caller: Caller, tell: Tell): () => void {
    const watch = { file: caller.file, report: NO_REPORT };
    const send = changesTo(caller.file, tell);
    this.#watches.add(watch);
    const board = this.engine.watchServices(caller, (report) => {
      watch.report = report;
      send(report);
      this.#reflect();
    });
    void board.arrange();
    const undo = [
      this.projects.subscribe({
        caller,
        sources: !caller.passive,
        tell: ({ what }) => (what === 'sources' ? board.compareSoon() : void board.arrange()),
      }),
      // A run may have built an image that a release names.
      this.engine.runs.subscribe(({ phase }) => hasEnded(phase) && board.compareSoon()),
    ];
    return () => {
      for (const step of undo) step();
      board.close();
      this.#watches.delete(watch);
      this.#reflect();
    };
  }

  /** Passes on what the newest watch of a project hears, for a client that does not know the editor's environment. */
  mirror(file: string, tell: Tell): () => void {
    const mirror = { file, send: changesTo(file, tell) };
    this.#mirrors.add(mirror);
    this.#reflect();
    return () => this.#mirrors.delete(mirror);
  }

  #reflect(): void {
    for (const { file, send } of this.#mirrors)
      send([...this.#watches].findLast((watch) => watch.file === file)?.report ?? NO_REPORT);
  }
}

/** Takes whole reports, and tells how each differs from the one before. */
function changesTo(file: string, tell: Tell): (report: ServicesReport) => void {
  let sent = new Map<string, string>();
  let sentRest = '';
  return ({ services, ...surroundings }) => {
    const texts = new Map(services.map((status) => [status.name, JSON.stringify({ ...status, alert: undefined })]));
    const changed = services.filter(({ name }) => texts.get(name) !== sent.get(name));
    const removed = [...sent.keys()].filter((name) => !texts.has(name));
    const rest = { ...surroundings, names: [...texts.keys()] };
    if (changed.length || JSON.stringify(rest) !== sentRest) tell({ file, changed, removed, ...rest });
    [sent, sentRest] = [texts, JSON.stringify(rest)];
  };
}
