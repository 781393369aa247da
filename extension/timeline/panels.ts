import * as vscode from 'vscode';
import { messageOf } from '../../schema/errors';
import { hasEnded } from '../../schema/reports';
import { loadPage } from '../pages/load';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { Refresher } from '../refresher';
import type { FromPage, Saved, ToPage } from './messages';

const VIEW_TYPE = 'swage.timeline';
/** Bars grow without an event, and a run of another process sends none, so a run in progress is read this often. */
const LIVE_DELAY_MS = 300;

const BODY = `<header>
<h1 id="title"></h1>
<select id="filter" aria-label="Tasks to show">
<option value="all">All tasks</option>
<option value="worked">Without cached</option>
<option value="critical">Critical path</option>
</select>
<button id="out" aria-label="Zoom out" title="Zoom out">−</button>
<button id="in" aria-label="Zoom in" title="Zoom in">+</button>
</header>
<p id="trouble" role="alert"></p>
<dl id="figures"></dl>
<main id="scroller"><div id="chart"><div id="axis" aria-hidden="true"></div><div id="rows" role="listbox" aria-label="Tasks"></div></div></main>
<footer id="details"></footer>`;

/** One timeline for each run that the user opens. */
export class TimelinePanels implements vscode.Disposable {
  readonly #panels = new Map<string, vscode.WebviewPanel>();
  readonly #serializer: vscode.Disposable;

  constructor(
    projects: Projects,
    readonly extensionUri: vscode.Uri,
  ) {
    this.#serializer = vscode.window.registerWebviewPanelSerializer(VIEW_TYPE, {
      deserializeWebviewPanel: async (panel, saved: Saved | undefined) => {
        await projects.wake();
        const project = projects.all.find(({ file }) => file === saved?.file);
        if (project && saved?.run && !this.#panels.has(saved.run)) this.#attach(panel, project, saved.run);
        else panel.dispose();
      },
    });
  }

  show(project: Project, run: string): void {
    const shown = this.#panels.get(run);
    if (shown) shown.reveal();
    else this.#attach(vscode.window.createWebviewPanel(VIEW_TYPE, 'Timeline', vscode.ViewColumn.Active), project, run);
  }

  dispose(): void {
    this.#serializer.dispose();
  }

  #attach(panel: vscode.WebviewPanel, project: Project, id: string): void {
    const { webview } = panel;
    const { file } = project;
    const isOpen = () => this.#panels.get(id) === panel;
    const send = async () => {
      const message = await project.call('run.get', { id }).then(
        (run): ToPage => ({ type: 'run', file, run, now: Date.now() }),
        (error): ToPage => ({ type: 'trouble', text: `This run cannot be read: ${messageOf(error)}` }),
      );
      if (!isOpen()) return;
      const trouble = message.type === 'run' && message.run.remote?.trouble;
      // Its bars must not grow on.
      void webview.postMessage(trouble ? { type: 'trouble', text: `No news of this run: ${trouble}` } : message);
      if (message.type !== 'run') return;
      panel.title = `Timeline: ${message.run.title}`;
      if (!hasEnded(message.run.phase) && panel.visible) live.request();
    };
    const live = new Refresher(LIVE_DELAY_MS, send);
    const disposables = [
      live,
      webview.onDidReceiveMessage((message: FromPage) =>
        message.type === 'ready'
          ? send()
          : vscode.commands.executeCommand('swage.showLog', { file, run: id, task: message.task, log: message.log }),
      ),
      project.onEvent(({ what }) => what === 'connected' && live.request()),
    ];
    panel.onDidDispose(() => {
      this.#panels.delete(id);
      for (const disposable of disposables) disposable.dispose();
    });
    this.#panels.set(id, panel);
    loadPage(webview, this.extensionUri, 'timeline', BODY);
  }
}
