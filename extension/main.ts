import * as vscode from 'vscode';
import { registerCommands } from './commands/commands';
import { registerDebugger } from './debug/debug';
import { GraphPanels } from './graph/panels';
import { Language } from './language';
import { offerMcpServers } from './mcp';
import { Projects } from './projects';
import { awaitRemoteRuns } from './remote/awaiting';
import { linkProvider } from './terminals/file-links';
import { LogTerminals } from './terminals/log-terminals';
import { TaskProvider } from './terminals/task-provider';
import { Testing } from './testing/testing';
import { TimelinePanels } from './timeline/panels';
import { RunsView } from './views/runs-view';
import { SandboxesView } from './views/sandboxes-view';
import { ServicesView } from './views/services-view';
import { Status } from './views/status-bar';
import { TasksView } from './views/tasks-view';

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
    sandboxesView: new SandboxesView(projects),
    graph: new GraphPanels(projects, context.extensionUri),
    timelines: new TimelinePanels(projects, context.extensionUri),
  };
  const taskProvider = new TaskProvider(projects, parts.terminals);
  context.subscriptions.push(
    log,
    ...Object.values(parts),
    new Language(projects),
    new TasksView(projects),
    new RunsView(projects),
    new Status(projects),
    new Testing(projects),
    awaitRemoteRuns(projects, parts.terminals),
    taskProvider,
    vscode.tasks.registerTaskProvider('swage', taskProvider),
    vscode.window.registerTerminalLinkProvider(linkProvider(parts.terminals)),
    offerMcpServers(projects, context),
    registerDebugger(parts),
    ...registerCommands(parts),
  );
}
