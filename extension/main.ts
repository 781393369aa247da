import * as vscode from 'vscode';
import { messageOf } from '../schema/errors';
import { Language } from './language';
import { LogTerminals } from './log-terminals';
import { asText } from './looks';
import { Projects } from './projects';
import { TasksView } from './tasks-view';
import type { Subject } from './tree';

/** Wires the parts together. It waits for nothing: the views fill as the daemons answer. */
export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel('Swage', { log: true });
  const projects = new Projects({
    daemonScript: context.asAbsolutePath('dist/daemon.js'),
    state: context.workspaceState,
    log,
  });
  const terminals = new LogTerminals();
  const start = async ({ file = '', task = '' }: Subject, watch: boolean) => {
    const project = projects.of(file);
    const { id } = await project.call('run.start', { caller: project.caller(), names: [task], watch });
    terminals.showRun(project, { id, title: task });
  };
  const commands: Record<string, (subject: Subject) => Promise<unknown>> = {
    run: (subject) => start(subject, false),
    watch: (subject) => start(subject, true),
    stop: ({ file = '', task }) => projects.of(file).call('run.cancel', { task }),
  };
  const register = ([name, action]: [string, (subject: Subject) => Promise<unknown>]) =>
    vscode.commands.registerCommand(`swage.${name}`, (subject) =>
      action(subject).catch((error) => vscode.window.showErrorMessage(asText(messageOf(error)))),
    );
  context.subscriptions.push(
    log,
    projects,
    terminals,
    new Language(projects),
    new TasksView(projects),
    ...Object.entries(commands).map(register),
  );
}
