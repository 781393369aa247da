import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import { messageOf } from '../../schema/errors';
import { debugCommands } from '../debug/debug';
import { Untrusted } from '../project';
import type { CommandArgs } from '../views/tree';
import type { Parts } from './parts';
import { Dismissed, NoBuildFile } from './pickers';
import { projectCommands } from './project-commands';
import { remoteCommands } from './remote-commands';
import { runCommands } from './run-commands';
import { sandboxCommands } from './sandbox-commands';
import { serviceCommands } from './service-commands';

export function registerCommands(parts: Parts): vscode.Disposable[] {
  const commands = {
    ...runCommands(parts),
    ...remoteCommands(parts),
    ...sandboxCommands(parts),
    ...serviceCommands(parts),
    ...projectCommands(parts),
    ...debugCommands(parts),
  };
  return Object.entries(commands).map(([name, action]) =>
    vscode.commands.registerCommand(`swage.${name}`, (...given) =>
      parts.projects
        .wake()
        .then(() => action(argsOf(given)))
        .then(() => noteSuccess(name), report),
    ),
  );
}

/** The palette gives nothing, and a key binding may give just the name of a task. */
function argsOf(given: (CommandArgs | string | undefined)[]): CommandArgs {
  const [first] = given;
  return typeof first === 'string' ? { task: first } : (first ?? {});
}

/** The walkthrough ticks a step by this. VS Code's own `onCommand` counts a command that failed or was dismissed. */
function noteSuccess(name: string): void {
  void vscode.commands.executeCommand('setContext', `swage.done.${name}`, true);
}

function report(error: unknown): void {
  if (error instanceof Dismissed) return;
  // An error with a button would stay on the screen after the file has been made.
  const show = error instanceof NoBuildFile ? vscode.window.showInformationMessage : vscode.window.showErrorMessage;
  void show(asText(messageOf(error)), ...remediesFor(error)).then(
    (chosen) => chosen && vscode.commands.executeCommand(chosen.command),
  );
}

function remediesFor(error: unknown): { title: string; command: string }[] {
  if (error instanceof Untrusted) return [{ title: 'Manage Workspace Trust', command: 'workbench.trust.manage' }];
  return error instanceof NoBuildFile ? [{ title: 'Create Build File', command: 'swage.createBuildFile' }] : [];
}
