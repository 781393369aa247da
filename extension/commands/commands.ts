import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import { messageOf } from '../../schema/errors';
import { Untrusted } from '../project';
import type { CommandArgs } from '../views/tree';
import type { Parts } from './parts';
import { Dismissed } from './pickers';
import { projectCommands } from './project-commands';
import { runCommands } from './run-commands';
import { serviceCommands } from './service-commands';

export function registerCommands(parts: Parts): vscode.Disposable[] {
  const commands = { ...runCommands(parts), ...serviceCommands(parts), ...projectCommands(parts) };
  return Object.entries(commands).map(([name, action]) =>
    vscode.commands.registerCommand(`swage.${name}`, (...given) => action(argsOf(given)).catch(report)),
  );
}

/** The palette gives nothing, and a key binding may give just the name of a task. */
function argsOf(given: (CommandArgs | string | undefined)[]): CommandArgs {
  const [first] = given;
  return typeof first === 'string' ? { task: first } : (first ?? {});
}

function report(error: unknown): void {
  if (error instanceof Dismissed) return;
  const actions = error instanceof Untrusted ? ['Manage Workspace Trust'] : [];
  void vscode.window
    .showErrorMessage(asText(messageOf(error)), ...actions)
    .then((chosen) => chosen && vscode.commands.executeCommand('workbench.trust.manage'));
}
