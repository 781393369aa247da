import type * as vscode from 'vscode';
import { hasEnded, type RunRecord } from '../../schema/reports';
import type { Project } from '../project';
import type { Projects } from '../projects';

const MOST_KEPT = 20;

/** Remembers the local runs and watches that terminals show, so that those still at work come back after a reload. */
export class Unfinished<Note> implements vscode.Disposable {
  readonly #listener: vscode.Disposable;

  constructor(
    readonly projects: Projects,
    readonly stateKey: string,
    /** For a watch, it gets the newest round. */
    reopen: (project: Project, run: RunRecord, note: Note) => void,
  ) {
    const toReopen = new Map(this.#kept);
    this.#listener = projects.onEvent((event) => {
      if (event.what === 'runs' && event.run && !event.run.watch && hasEnded(event.run.phase)) this.#drop(event.run.id);
      if (event.what !== 'connected') return;
      const { project } = event;
      for (const [id, note] of toReopen) {
        const run = project.tracker.runs.find((each) => idOf(each) === id);
        if (!run) continue;
        toReopen.delete(id);
        this.#drop(id);
        if (!run.watch || project.tracker.watches.has(run.watch)) reopen(project, run, note);
      }
    });
  }

  add(project: Project, run: RunRecord, note: Note): void {
    if (run.remote) return;
    if (run.watch || !hasEnded((project.tracker.run(run.id) ?? run).phase))
      this.#save([...this.#kept.filter(([id]) => id !== idOf(run)).slice(-MOST_KEPT), [idOf(run), note]]);
  }

  dispose(): void {
    this.#listener.dispose();
  }

  get #kept(): [id: string, note: Note][] {
    return this.projects.host.state.get(this.stateKey, []);
  }

  #drop(id: string): void {
    const others = this.#kept.filter(([other]) => other !== id);
    if (others.length < this.#kept.length) this.#save(others);
  }

  #save(kept: [string, Note][]): void {
    void this.projects.host.state.update(this.stateKey, kept);
  }
}

function idOf({ id, watch }: RunRecord): string {
  return watch ?? id;
}
