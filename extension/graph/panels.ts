import * as vscode from 'vscode';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { Refresher } from '../refresher';
import type { FromPage, GraphNode, NodeState, ToPage } from './messages';

const VIEW_TYPE = 'swage.graph';
const UPDATE_DELAY_MS = 100;

/** One graph view for each project. The page gets data by message only, never as markup. */
export class GraphPanels implements vscode.Disposable {
  readonly #panels = new Map<Project, { panel: vscode.WebviewPanel; focus(task: string): void }>();
  readonly #serializer: vscode.Disposable;

  constructor(
    readonly projects: Projects,
    readonly extensionUri: vscode.Uri,
  ) {
    this.#serializer = vscode.window.registerWebviewPanelSerializer(VIEW_TYPE, {
      deserializeWebviewPanel: async (panel, state: { file?: string } | undefined) => {
        await projects.ready;
        const project = projects.all.find(({ file }) => file === state?.file);
        if (project) this.#attach(panel, project);
        else panel.dispose();
      },
    });
  }

  show(project: Project, task: string | undefined): void {
    const shown =
      this.#panels.get(project) ??
      this.#attach(
        vscode.window.createWebviewPanel(VIEW_TYPE, `Graph: ${project.label}`, vscode.ViewColumn.Active),
        project,
      );
    shown.panel.reveal();
    if (task) shown.focus(task);
  }

  dispose(): void {
    this.#serializer.dispose();
  }

  #attach(panel: vscode.WebviewPanel, project: Project) {
    const { webview } = panel;
    const post = (message: ToPage) => void webview.postMessage(message);
    const states = new Refresher(UPDATE_DELAY_MS, () => post({ type: 'states', states: statesOf(project) }));
    let pendingFocus: string | undefined;
    const sendGraph = () => {
      post({ type: 'graph', file: project.file, nodes: nodesOf(project), canRun: vscode.workspace.isTrusted });
      states.request();
    };
    const onMessage = (message: FromPage) => {
      if (message.type !== 'ready') {
        const command =
          message.type === 'run' && message.kind === 'service'
            ? 'startService'
            : message.type === 'run'
              ? 'run'
              : 'reveal';
        return vscode.commands.executeCommand(`swage.${command}`, { file: project.file, [message.kind]: message.name });
      }
      sendGraph();
      if (pendingFocus) post({ type: 'focus', id: pendingFocus });
      pendingFocus = undefined;
    };
    const disposables = [
      states,
      webview.onDidReceiveMessage(onMessage),
      project.onEvent(({ what }) => (what === 'listing' ? sendGraph() : states.request())),
    ];
    panel.onDidDispose(() => {
      this.#panels.delete(project);
      for (const disposable of disposables) disposable.dispose();
    });
    webview.options = {
      enableScripts: true,
      localResourceRoots: ['dist', 'extension/media'].map((folder) => vscode.Uri.joinPath(this.extensionUri, folder)),
    };
    webview.html = this.#html(webview);

    // A hidden page is loaded anew when it is shown, and misses what was posted before it is ready.
    const focus = (task: string) => {
      pendingFocus = `task ${task}`;
      post({ type: 'focus', id: pendingFocus });
    };
    const shown = { panel, focus };
    this.#panels.set(project, shown);
    return shown;
  }

  #html(webview: vscode.Webview): string {
    const uri = (file: string) => webview.asWebviewUri(vscode.Uri.joinPath(this.extensionUri, file));
    return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${webview.cspSource}; script-src ${webview.cspSource}">
<link rel="stylesheet" href="${uri('extension/media/graph.css')}">
</head>
<body>
<header>
<select id="focus" aria-label="Focus on one task"></select>
<button id="out" aria-label="Zoom out" title="Zoom out">−</button>
<button id="in" aria-label="Zoom in" title="Zoom in">+</button>
<button id="fit">Fit</button>
<span id="hint"></span>
</header>
<svg id="canvas" role="group" aria-label="Dependency graph">
<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto"><path d="M0 0L8 4L0 8z"/></marker>
<g id="scene"></g>
</svg>
<script src="${uri('dist/graph.js')}"></script>
</body>
</html>`;
  }
}

function nodesOf({ listing }: Project): GraphNode[] {
  return (['task', 'service'] as const).flatMap((kind) =>
    (listing?.[`${kind}s`] ?? []).map(({ name, deps, needs }) => ({
      id: `${kind} ${name}`,
      kind,
      name,
      dependsOn: [...deps.map((dep) => `task ${dep}`), ...needs.map((need) => `service ${need}`)],
    })),
  );
}

function statesOf({ listing, tracker }: Project): Record<string, NodeState> {
  const states: Record<string, NodeState> = {};
  for (const { name } of listing?.tasks ?? []) {
    const status = tracker.tasks.get(name);
    if (status) states[`task ${name}`] = { tone: status.tone, text: status.text };
  }
  for (const run of tracker.runs.reverse()) {
    for (const { name, phase } of run.services) {
      const tone = ({ starting: 'running', ready: 'good', failed: 'bad', stopped: 'idle' } as const)[phase];
      states[`service ${name}`] = { tone, text: `service, ${phase}` };
    }
  }
  return states;
}
