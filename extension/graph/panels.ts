import * as vscode from 'vscode';
import type { Status } from '../../schema/status';
import { loadPage } from '../pages/load';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { Refresher } from '../refresher';
import type { FromPage, ToPage } from './messages';
import { idOf, nodesOf } from './model';

const VIEW_TYPE = 'swage.graph';
const UPDATE_DELAY_MS = 50;
const COMMANDS = {
  task: { reveal: 'reveal', run: 'run', stop: 'stop', log: 'showLog' },
  service: { reveal: 'reveal', run: 'startService', stop: 'stopService', log: 'showContainerLog' },
};

const arrow = (id: string) =>
  `<marker id="${id}" viewBox="0 0 8 8" refX="8" refY="4" markerUnits="userSpaceOnUse" markerWidth="7" markerHeight="7" orient="auto"><path d="M0 0L8 4L0 8z"/></marker>`;
const BODY = `<header>
<input id="search" type="text" placeholder="Search names and states" aria-label="Search names and states" spellcheck="false">
<span id="matches" class="dim" role="status"></span>
<button id="unfocus" class="name" title="Show all tasks again"></button>
<span id="summary" class="name dim"></span>
<button id="packages"></button>
<button id="out" aria-label="Zoom out" title="Zoom out">−</button>
<button id="in" aria-label="Zoom in" title="Zoom in">+</button>
<button id="fit">Fit</button>
</header>
<p id="trouble" role="alert"></p>
<main id="canvas" role="application" aria-label="Dependency graph">
<svg aria-hidden="true">${arrow('arrow')}${arrow('traced-arrow')}</svg>
<div id="scene"></div>
</main>
<footer id="details"></footer>`;

/** One graph view for each project. */
export class GraphPanels implements vscode.Disposable {
  readonly #panels = new Map<Project, GraphPanel>();
  readonly #serializer: vscode.Disposable;

  constructor(
    projects: Projects,
    readonly extensionUri: vscode.Uri,
  ) {
    this.#serializer = vscode.window.registerWebviewPanelSerializer(VIEW_TYPE, {
      deserializeWebviewPanel: async (panel, saved: { file?: string } | undefined) => {
        await projects.wake();
        const project = projects.all.find(({ file }) => file === saved?.file);
        if (project && !this.#panels.has(project)) this.#attach(panel, project);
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
    if (task) shown.focus(task);
    shown.panel.reveal();
  }

  dispose(): void {
    this.#serializer.dispose();
  }

  #attach(panel: vscode.WebviewPanel, project: Project): GraphPanel {
    const shown = new GraphPanel(panel, project);
    this.#panels.set(project, shown);
    panel.onDidDispose(() => this.#panels.delete(project));
    loadPage(panel.webview, this.extensionUri, 'graph', BODY);
    return shown;
  }
}

/** Keeps one page current. A hidden page is unloaded, and says `ready` when it is back. */
class GraphPanel {
  readonly #updates = new Refresher(UPDATE_DELAY_MS, () => this.#send());
  /** What the page has, while there is a page. */
  #sent:
    | { listing?: Project['listing']; canRun?: boolean; trouble?: string; statuses: Map<string, Status> }
    | undefined;
  #pendingFocus: string | undefined;

  constructor(
    readonly panel: vscode.WebviewPanel,
    readonly project: Project,
  ) {
    const disposables = [
      this.#updates,
      panel.webview.onDidReceiveMessage((message: FromPage) => this.#receive(message)),
      panel.onDidChangeViewState(() => {
        if (!panel.visible) this.#sent = undefined;
      }),
      project.onEvent(() => this.#sent && this.#updates.request()),
      vscode.workspace.onDidGrantWorkspaceTrust(() => this.#updates.request()),
    ];
    panel.onDidDispose(() => {
      for (const disposable of disposables) disposable.dispose();
    });
  }

  focus(task: string): void {
    this.#pendingFocus = idOf('task', task);
    this.#send();
  }

  #receive(message: FromPage): void {
    if (message.type === 'ready') {
      this.#sent = { statuses: new Map() };
      this.#send();
      return;
    }
    const { type, kind, name } = message;
    // The file opens in another group, so that it does not cover the graph.
    const other = vscode.window.tabGroups.all.find(({ viewColumn }) => viewColumn !== this.panel.viewColumn);
    const viewColumn = other?.viewColumn ?? vscode.ViewColumn.Beside;
    const args = { file: this.project.file, [kind]: name, viewColumn };
    void vscode.commands.executeCommand(`swage.${COMMANDS[kind][type]}`, args);
  }

  #send(): void {
    const sent = this.#sent;
    if (!sent) return;
    const post = (message: ToPage) => void this.panel.webview.postMessage(message);
    const { file, listing } = this.project;
    const canRun = vscode.workspace.isTrusted;
    if (listing && (listing !== sent.listing || canRun !== sent.canRun))
      post({ type: 'graph', file, nodes: nodesOf(listing), canRun });
    if (listing && this.#pendingFocus) {
      post({ type: 'focus', id: this.#pendingFocus });
      this.#pendingFocus = undefined;
    }

    const statuses = statusesOf(this.project);
    const changes = [...new Set([...sent.statuses.keys(), ...statuses.keys()])]
      .filter((id) => statuses.get(id) !== sent.statuses.get(id))
      .map((id): [string, Status | null] => [id, statuses.get(id) ?? null]);
    const trouble = troubleOf(this.project);
    if (changes.length || trouble !== sent.trouble) post({ type: 'statuses', statuses: changes, trouble });
    this.#sent = { listing, canRun, trouble, statuses };
  }
}

function statusesOf({ tracker }: Project): Map<string, Status> {
  return new Map<string, Status>([
    ...[...tracker.tasks].map(([name, status]) => [idOf('task', name), status] as const),
    ...[...tracker.services].map(([name, status]) => [idOf('service', name), status] as const),
  ]);
}

function troubleOf({ trouble, listing }: Project): string | undefined {
  return trouble ?? (listing?.loads === false ? 'A build file has errors, so the graph may be incomplete.' : undefined);
}
