import * as vscode from 'vscode';
import type { Project } from './project';
import type { Projects } from './projects';

export interface Wish {
  /** The daemon is asked again only if this changes. */
  about: unknown;
  ask(): Promise<unknown>;
}

/** Keeps one kind of watch going in each project's daemon, through reconnections and changes of environment. */
export class Watches implements vscode.Disposable {
  readonly #asked = new WeakMap<Project, string>();
  readonly #listeners: vscode.Disposable[];

  constructor(
    readonly projects: Projects,
    readonly wishOf: (project: Project) => Wish | undefined,
  ) {
    this.#listeners = [
      vscode.workspace.onDidGrantWorkspaceTrust(() => this.ensureAll()),
      projects.onEvent((event) => {
        if (event.what === 'connected') this.renew(event.project);
        else if (event.what === 'environment' || event.what === 'listing') this.#ensure(event.project);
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
    const wish = vscode.workspace.isTrusted && project.listing && !project.trouble && this.wishOf(project);
    if (!wish) return;
    const about = JSON.stringify([wish.about]);
    if (this.#asked.get(project) === about) return;
    this.#asked.set(project, about);
    wish.ask().catch((error) => {
      this.#asked.delete(project);
      this.projects.host.log.error(error);
    });
  }
}
