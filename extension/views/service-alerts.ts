import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import type { ServiceStatus } from '../../schema/service-status';
import type { Project } from '../project';

/** Tells of a service that has died. */
export async function announce({ file }: Project, { name, alert, pods, lifetime }: ServiceStatus): Promise<void> {
  if (!alert) return;
  const commands = new Map<string, string>();
  if (lifetime === 'up' && pods.length) commands.set('Show Log', 'swage.showContainerLog');
  commands.set('Start Again', 'swage.restartService');
  const command = commands.get((await vscode.window.showWarningMessage(asText(alert), ...commands.keys())) ?? '');
  if (command) await vscode.commands.executeCommand(command, { file, service: name });
}
