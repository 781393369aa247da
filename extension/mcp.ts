import * as vscode from 'vscode';
import type { Projects } from './projects';

/** Offers `swage mcp` for each project to the editor's agents. It runs on the editor's own Node. */
export function offerMcpServers(projects: Projects, context: vscode.ExtensionContext): vscode.Disposable {
  const changed = new vscode.EventEmitter<void>();
  const definitionOf = ({ label, file }: { label: string; file: string }) =>
    new vscode.McpStdioServerDefinition(
      projects.all.length > 1 ? `Swage (${label})` : 'Swage',
      process.execPath,
      [context.asAbsolutePath('dist/swage.js'), 'mcp', '--daemon', '--file', file],
      { ELECTRON_RUN_AS_NODE: '1' },
      context.extension.packageJSON.version,
    );
  return vscode.Disposable.from(
    changed,
    projects.onEvent(({ what }) => what === 'projects' && changed.fire()),
    vscode.workspace.onDidGrantWorkspaceTrust(() => changed.fire()),
    vscode.lm.registerMcpServerDefinitionProvider('swage', {
      onDidChangeMcpServerDefinitions: changed.event,
      provideMcpServerDefinitions: () => (vscode.workspace.isTrusted ? projects.all.map(definitionOf) : []),
    }),
  );
}
