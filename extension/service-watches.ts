import * as vscode from 'vscode';
import { asText } from '../schema/editor-text';
import type { ServiceStatus } from '../schema/service-status';
import type { Project } from './project';
import type { Projects } from './projects';

/** Has each project's daemon observe the chosen environment, and announces a service that dies. */
export class ServiceWatches implements vscode.Disposable {
  /** What each project's watch was asked for. */
  readonly #asked = new WeakMap<Project, string>();
  readonly #listeners: vscode.Disposable[];

  constructor(
    readonly projects: Projects,
    readonly isShown: () => boolean,
  ) {
    this.#listeners = [
      vscode.workspace.onDidGrantWorkspaceTrust(() => this.ensureAll()),
      projects.onEvent((event) => {
        if (event.what === 'connected') this.renew(event.project);
        else if (event.what === 'environment' || event.what === 'listing') this.#ensure(event.project);
        else if (event.what === 'runs') for (const status of event.services ?? []) void announce(event.project, status);
      }),
    ];
  }

  ensureAll(): void {
    for (const project of this.projects.all) this.#ensure(project);
  }

  renew(project: Project): void {
    this.#asked.delete(project);
    this.#ensure(project);
  }

  dispose(): void {
    for (const listener of this.#listeners) listener.dispose();
  }

  #ensure(project: Project): void {
    const { listing, trouble, wasAsked, environment } = project;
    if (!vscode.workspace.isTrusted || !listing || trouble) return;
    const wanted = JSON.stringify([environment, wasAsked]);
    if (this.#asked.get(project) === wanted || !(listing.services.length || this.isShown())) return;
    this.#asked.set(project, wanted);
    project.call('services.watch', { caller: wasAsked ? project.caller() : project.passiveCaller }).catch((error) => {
      this.#asked.delete(project);
      this.projects.host.log.error(error);
    });
  }
}

async function announce({ file }: Project, { name, alert, pods, lifetime }: ServiceStatus): Promise<void> {
  if (!alert) return;
  const commands = new Map<string, string>();
  if (lifetime === 'up' && pods.length) commands.set('Show Log', 'swage.showContainerLog');
  commands.set('Start Again', 'swage.restartService');
  const command = commands.get((await vscode.window.showWarningMessage(asText(alert), ...commands.keys())) ?? '');
  if (command) await vscode.commands.executeCommand(command, { file, service: name });
}
