import * as vscode from 'vscode';
import { registerCommands } from './commands';
import { linkProvider } from './file-links';
import { GraphPanels } from './graph/panels';
import { Language } from './language';
import { LogTerminals } from './log-terminals';
import { offerMcpServers } from './mcp';
import { Projects } from './projects';
import { RunsView } from './runs-view';
import { ServicesView } from './services-view';
import { Status } from './status';
import { TaskProvider } from './task-provider';
import { TasksView } from './tasks-view';

/** Wires the parts together. It waits for nothing: the views fill as the daemons answer. */
export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel('Swage', { log: true });
  const projects = new Projects({
    daemonScript: context.asAbsolutePath('dist/daemon.js'),
    state: context.workspaceState,
    log,
  });
  const parts = {
    projects,
    terminals: new LogTerminals(projects),
    servicesView: new ServicesView(projects),
    graph: new GraphPanels(projects, context.extensionUri),
  };
  context.subscriptions.push(
    log,
    ...Object.values(parts),
    new Language(projects),
    new TasksView(projects),
    new RunsView(projects),
    new Status(projects),
    vscode.tasks.registerTaskProvider('swage', new TaskProvider(projects)),
    vscode.window.registerTerminalLinkProvider(linkProvider(parts.terminals)),
    offerMcpServers(projects, context),
    ...registerCommands(parts),
  );
}
