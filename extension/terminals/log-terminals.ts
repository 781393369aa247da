import * as vscode from 'vscode';
import { messageOf } from '../../schema/errors';
import { hasEnded, type RunRecord } from '../../schema/reports';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { RunTerminal } from './run-terminal';

const UNFINISHED = 'runs shown and unfinished';

interface Shown {
  terminal: vscode.Terminal;
  pty: RunTerminal;
  /** Closes the daemon's log stream behind this terminal. */
  release?(): void;
}

/** One reused terminal for each run title or log. Those of unfinished runs are reopened after a reload. */
export class LogTerminals implements vscode.Disposable {
  readonly #byName = new Map<string, Shown>();
  readonly #listener: vscode.Disposable;

  constructor(readonly projects: Projects) {
    const toRestore = new Set(this.#unfinished);
    this.#listener = projects.onEvent((event) => {
      if (event.what === 'runs' && event.run && !event.run.watch && hasEnded(event.run.phase))
        this.#setUnfinished(event.run.id, false);
      if (event.what !== 'connected') return;
      const { project } = event;
      for (const run of project.tracker.runs.filter(({ id }) => toRestore.delete(id))) {
        // For a watch, show its newest round.
        const shown = project.tracker.runs.find(({ watch }) => watch && watch === run.watch) ?? run;
        this.#setUnfinished(run.id, false);
        if (!run.watch || project.tracker.watches.has(run.watch)) this.showRun(project, shown);
      }
    });
  }

  /** The project and task that a terminal of ours shows. */
  ptyOf(terminal: vscode.Terminal): RunTerminal | undefined {
    return [...this.#byName.values()].find((shown) => shown.terminal === terminal)?.pty;
  }

  showRun(project: Project, { id, title }: Pick<RunRecord, 'id' | 'title'>): void {
    const { pty } = this.#reveal(project, title);
    const run = project.tracker.run(id);
    if (!run || run.watch || !hasEnded(run.phase)) this.#setUnfinished(id, true);
    if (pty.runId !== id) pty.showRun(id).catch((error) => pty.say(messageOf(error)));
  }

  showLog(
    project: Project,
    { name, log, runId, release }: { name: string; log: string; runId?: string; release?(): void },
  ): void {
    const shown = this.#reveal(project, `${name} log`);
    shown.release?.();
    shown.release = release;
    shown.pty.task = name;
    shown.pty.showLog(log, runId).catch((error) => shown.pty.say(messageOf(error)));
  }

  dispose(): void {
    this.#listener.dispose();
  }

  get #unfinished(): string[] {
    return this.projects.host.state.get(UNFINISHED, []);
  }

  #setUnfinished(id: string, isUnfinished: boolean): void {
    const others = this.#unfinished.filter((other) => other !== id);
    if (isUnfinished || others.length < this.#unfinished.length)
      void this.projects.host.state.update(UNFINISHED, isUnfinished ? [...others.slice(-20), id] : others);
  }

  #reveal(project: Project, name: string): Shown {
    const key = `${project.file}\0${name}`;
    let shown = this.#byName.get(key);
    if (!shown) {
      const onClose = () => {
        this.#byName.get(key)?.release?.();
        this.#byName.delete(key);
      };
      const pty = new RunTerminal(project, { onClose });
      const where = this.projects.all.length > 1 ? ` (${project.label})` : '';
      shown = {
        pty,
        terminal: vscode.window.createTerminal({
          name: `${name}${where}`,
          pty,
          iconPath: new vscode.ThemeIcon('output'),
          isTransient: true,
        }),
      };
      this.#byName.set(key, shown);
    }
    shown.terminal.show(true);
    return shown;
  }
}
