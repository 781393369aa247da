import * as vscode from 'vscode';
import { messageOf } from '../schema/errors';
import type { RunRecord } from '../schema/reports';
import type { Project } from './project';
import { RunTerminal } from './run-terminal';

/** One terminal for each thing that is run, used again the next time. */
export class LogTerminals implements vscode.Disposable {
  readonly #byName = new Map<string, { terminal: vscode.Terminal; pty: RunTerminal }>();

  showRun(project: Project, { id, title }: Pick<RunRecord, 'id' | 'title'>): void {
    const pty = this.#reveal(project, title);
    if (pty.runId !== id) pty.showRun(id).catch((error) => pty.say(messageOf(error)));
  }

  showLog(project: Project, name: string, log: string, runId?: string): void {
    const pty = this.#reveal(project, `${name} log`);
    pty.showLog(log, runId).catch((error) => pty.say(messageOf(error)));
  }

  dispose(): void {
    for (const { terminal } of this.#byName.values()) terminal.dispose();
  }

  #reveal(project: Project, name: string): RunTerminal {
    const key = `${project.file}\0${name}`;
    let known = this.#byName.get(key);
    if (!known) {
      const pty = new RunTerminal(project, { onClose: () => this.#byName.delete(key) });
      known = {
        pty,
        terminal: vscode.window.createTerminal({
          name: `Swage: ${name}`,
          pty,
          iconPath: new vscode.ThemeIcon('output'),
          isTransient: true,
        }),
      };
      this.#byName.set(key, known);
    }
    known.terminal.show(true);
    return known.pty;
  }
}
