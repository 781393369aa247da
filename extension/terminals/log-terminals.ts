import * as vscode from 'vscode';
import { messageOf } from '../../schema/errors';
import type { Params } from '../../schema/protocol';
import type { RunRecord } from '../../schema/reports';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { endOfLog, endOfStream } from './endings';
import { RunTerminal } from './run-terminal';
import { ShellTerminal } from './shell-terminal';
import { Unfinished } from './unfinished';

interface Shown {
  project: Project;
  /** Terminals of one topic may take each other's place. */
  topic: string;
  terminal: vscode.Terminal;
  pty: RunTerminal;
  /** Closes the daemon's log stream behind this terminal. */
  release?(): void;
}

/** The terminals of runs, logs and shells. Those of unfinished runs are reopened after a reload. */
export class LogTerminals implements vscode.Disposable {
  readonly #shown = new Set<Shown>();
  readonly #unfinished: Unfinished<null>;

  constructor(readonly projects: Projects) {
    this.#unfinished = new Unfinished(projects, 'terminals of unfinished runs', (project, run) =>
      this.showRun(project, run),
    );
  }

  /** The project and task that a terminal of ours shows. */
  ptyOf(terminal: vscode.Terminal): RunTerminal | undefined {
    return [...this.#shown].find((shown) => shown.terminal === terminal)?.pty;
  }

  /** It takes the terminal of an earlier run of the same tasks, unless that is still at work. */
  showRun(project: Project, run: RunRecord): void {
    const name = run.watch ? `${run.title} (watch)` : run.title;
    const topic = `run ${name}`;
    const alike = this.#about(project, topic);
    const showing = alike.find(
      ({ pty }) => pty.runId === run.id || (pty.isLive && run.watch && pty.watch === run.watch),
    );
    const { pty, terminal } = showing ?? alike.find(({ pty }) => !pty.isLive) ?? this.#open(project, topic, name);
    terminal.show(true);
    this.#unfinished.add(project, run, null);
    if (!showing) pty.showRun(run).catch((error) => pty.say(messageOf(error)));
  }

  /** The log of a task or a service in a run. */
  showLog(project: Project, { name, log, runId }: { name: string; log: string; runId?: string }): void {
    const { pty } = this.#reveal(project, `log ${name}`, `${name} log`);
    void pty.showLog({ log, runId, task: name, ending: () => endOfLog(project, log, runId) });
  }

  /** Follows the log that the engine keeps. `label` names the terminal, if `request.name` is no good for that. */
  async showContainerLog(project: Project, request: Params<'stream.log'>, label = request.name): Promise<void> {
    const connection = await project.connection();
    const { id, log } = await connection.call('stream.log', { ...request, follow: true });
    const topic = JSON.stringify([request.caller.environment, request.name, request.container]);
    const shown = this.#reveal(project, topic, `${withContainer(label, request)} log`);
    shown.release?.();
    shown.release = () => void connection.call('stream.close', { id }).catch(() => {});
    void shown.pty.showLog({ log, task: label, ending: () => endOfStream(connection, id) });
  }

  openShell(project: Project, request: Params<'stream.shell'>, label = request.name): void {
    const pty = new ShellTerminal(project, request);
    this.#create(project, `${withContainer(label, request)} shell`, pty, 'vm').show();
  }

  dispose(): void {
    this.#unfinished.dispose();
  }

  #about(project: Project, topic: string): Shown[] {
    return [...this.#shown].filter((shown) => shown.project === project && shown.topic === topic);
  }

  #reveal(project: Project, topic: string, name: string): Shown {
    const shown = this.#about(project, topic)[0] ?? this.#open(project, topic, name);
    shown.terminal.show(true);
    return shown;
  }

  #open(project: Project, topic: string, name: string): Shown {
    const onClose = () => {
      shown.release?.();
      this.#shown.delete(shown);
    };
    const pty = new RunTerminal(project, { onClose });
    const shown: Shown = { project, topic, pty, terminal: this.#create(project, name, pty, 'output') };
    this.#shown.add(shown);
    return shown;
  }

  /** Under a name that no other tab has. */
  #create(project: Project, wanted: string, pty: vscode.Pseudoterminal, icon: string): vscode.Terminal {
    const base = this.projects.all.length > 1 ? `${wanted} (${project.label})` : wanted;
    const taken = new Set(vscode.window.terminals.map(({ creationOptions }) => creationOptions.name));
    let name = base;
    for (let count = 2; taken.has(name); count++) name = `${base} ${count}`;
    return vscode.window.createTerminal({ name, pty, iconPath: new vscode.ThemeIcon(icon), isTransient: true });
  }
}

function withContainer(label: string, { container }: { container?: string }): string {
  return container ? `${label}/${container}` : label;
}
