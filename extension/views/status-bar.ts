import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import { hasEnded } from '../../schema/reports';
import type { TaskStatus } from '../../schema/status';
import type { Projects } from '../projects';
import { Refresher } from '../refresher';

const REDRAW_DELAY_MS = 100;
const MOST_NAMED = 20;
const TRANSFER = /^(pulling|pushing|sending|receiving|restoring|storing|downloading|writing|removing) /;

/** The status bar: the environment, what runs, has failed or is watched, and the progress of pulls and copies. */
export class Status implements vscode.Disposable {
  readonly #environment = vscode.window.createStatusBarItem('swage.environment', vscode.StatusBarAlignment.Left);
  readonly #running = vscode.window.createStatusBarItem('swage.running', vscode.StatusBarAlignment.Left);
  readonly #disposables: vscode.Disposable[];
  #progress: { report(message: string): void; end(): void } | undefined;

  constructor(readonly projects: Projects) {
    Object.assign(this.#environment, { name: 'Swage Environment', command: 'swage.switchEnvironment' });
    Object.assign(this.#running, {
      name: 'Swage Tasks',
      command: 'swage.runs.focus',
    });
    const redraw = new Refresher(REDRAW_DELAY_MS, () => this.#draw());
    const request = () => redraw.request();
    this.#disposables = [
      this.#environment,
      this.#running,
      redraw,
      projects.onEvent(request),
      vscode.window.onDidChangeActiveTextEditor(request),
    ];
  }

  dispose(): void {
    this.#progress?.end();
    for (const disposable of this.#disposables) disposable.dispose();
  }

  #draw(): void {
    const project = this.projects.current;
    if (project?.listing) {
      const isCluster = project.environmentKind === 'kubernetes';
      this.#environment.text = `$(${isCluster ? 'cloud' : 'vm'}) Swage: ${asText(project.environment ?? (isCluster ? 'default' : 'Docker'))}`;
      this.#environment.tooltip = `Switch where the containers of ${project.label} run`;
      this.#environment.show();
    } else {
      this.#environment.hide();
    }

    const active = this.projects.all
      .flatMap(({ tracker, remote }) => [...tracker.runs, ...remote.own])
      .filter(({ phase, remote }) => !hasEnded(phase) && !remote?.trouble);
    const tasks = active.flatMap((run) => run.tasks);
    this.#drawCounts();

    const uploads = tasks.flatMap(({ name, upload }) => (upload ? { name, activity: upload } : []));
    const transfer =
      [...tasks, ...active.flatMap(({ services }) => services)].find(({ activity }) => TRANSFER.test(activity ?? '')) ??
      uploads[0];
    this.#showProgress(transfer && asText(`${transfer.name}: ${transfer.activity}`));
  }

  #drawCounts(): void {
    const trackers = this.projects.all.map(({ tracker }) => tracker);
    const statuses = trackers.flatMap(({ tasks }) => [...tasks.values()]);
    const namesIn = (wanted: TaskStatus['state']) =>
      statuses.filter(({ state }) => state === wanted).map(({ name }) => name);
    const watches = trackers.flatMap(({ watches }) => [...watches.values()].map(({ title }) => title));
    const remote = this.projects.all.flatMap(({ remote }) => remote.own).filter(({ phase }) => !hasEnded(phase));
    const titlesOf = (isInDoubt: boolean) =>
      remote.filter((run) => !!run.remote?.trouble === isInDoubt).map(({ title }) => title);
    const kinds = [
      { icon: 'loading~spin', word: 'running', names: namesIn('running') },
      { icon: 'cloud', word: 'remote', names: titlesOf(false) },
      { icon: 'question', word: 'out of reach', names: titlesOf(true) },
      { icon: 'error', word: 'failed', names: namesIn('failed') },
      { icon: 'eye', word: 'watched', names: watches },
    ].filter(({ names }) => names.length);
    this.#running.text = kinds.map(({ icon, word, names }) => `$(${icon}) ${names.length} ${word}`).join('  ');
    this.#running.tooltip = kinds
      .map(({ word, names }) => `${word}: ${names.slice(0, MOST_NAMED).join(', ')}`)
      .join('\n');
    const isWatchFailing = statuses.some(({ state, watches }) => state === 'failed' && watches.length);
    this.#running.backgroundColor = isWatchFailing ? new vscode.ThemeColor('statusBarItem.errorBackground') : undefined;
    if (kinds.length) this.#running.show();
    else this.#running.hide();
  }

  #showProgress(message: string | undefined): void {
    if (message && !this.#progress) {
      void vscode.window.withProgress(
        { location: vscode.ProgressLocation.Window },
        (progress) =>
          new Promise<void>((end) => {
            this.#progress = { report: (text) => progress.report({ message: text }), end };
          }),
      );
    }
    if (message) this.#progress?.report(message);
    else this.#progress?.end();
    if (!message) this.#progress = undefined;
  }
}
