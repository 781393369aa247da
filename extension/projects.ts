import fs from 'node:fs';
import path from 'node:path';
import * as vscode from 'vscode';
import { findBuildFiles } from '../daemon/client/find-projects';
import { BUILD_FILE_NAMES } from '../schema/discovery';
import { Project, type ProjectEvent, type ProjectHost } from './project';

export const BUILD_FILE_GLOB = `**/{${BUILD_FILE_NAMES.join(',')}}`;
/** Each project starts a daemon. Beyond this many in a folder, a project is opened only when it is used. */
const MOST_PROJECTS_A_FOLDER = 8;

/** The outermost build files of the window's folders, and any other that a task was run from. */
export class Projects implements vscode.Disposable {
  readonly #byFile = new Map<string, Project>();
  readonly #events = new vscode.EventEmitter<
    (ProjectEvent & { project: Project }) | { what: 'projects'; project?: undefined }
  >();
  readonly onEvent = this.#events.event;
  readonly #disposables: vscode.Disposable[];
  /** Resolves when the folders have been searched. */
  ready: Promise<void>;

  constructor(readonly host: ProjectHost) {
    const watcher = vscode.workspace.createFileSystemWatcher(BUILD_FILE_GLOB, false, true, false);
    const search = () => {
      this.ready = this.ready.then(() => this.#search());
    };
    this.#disposables = [
      watcher,
      watcher.onDidCreate(search),
      watcher.onDidDelete(search),
      vscode.workspace.onDidChangeWorkspaceFolders(search),
    ];
    this.ready = this.#search();
  }

  get all(): Project[] {
    return [...this.#byFile.values()];
  }

  /** The project that the active editor's file is in, or else the first. */
  get current(): Project | undefined {
    const file = vscode.window.activeTextEditor?.document.uri.fsPath ?? '';
    return this.all.find(({ uri }) => file.startsWith(uri.fsPath + path.sep)) ?? this.all[0];
  }

  of(file: string): Project {
    const existing = this.#byFile.get(file);
    if (existing) return existing;
    const folder = folders().find(({ real }) => file.startsWith(real + path.sep));
    const uri = folder
      ? vscode.Uri.joinPath(folder.uri, path.relative(folder.real, path.dirname(file)))
      : vscode.Uri.file(path.dirname(file));
    const project = new Project(file, uri, this.host);
    project.onEvent((event) => this.#events.fire({ ...event, project }));
    this.#byFile.set(file, project);
    this.#events.fire({ what: 'projects' });
    return project;
  }

  at({ fsPath }: vscode.Uri): Project {
    return this.of(path.join(fs.realpathSync.native(path.dirname(fsPath)), path.basename(fsPath)));
  }

  dispose(): void {
    for (const disposable of [...this.#disposables, ...this.all, this.#events]) disposable.dispose();
    this.#byFile.clear();
  }

  async #search(): Promise<void> {
    const open = folders();
    const found = await Promise.all(open.map(({ real }) => findBuildFiles(real, { outermost: true }).catch(() => [])));
    for (const [file, project] of this.#byFile) {
      if (fs.existsSync(file) && open.some(({ real }) => file.startsWith(real + path.sep))) continue;
      project.dispose();
      this.#byFile.delete(file);
    }
    for (const file of found.flatMap((files) => files.slice(0, MOST_PROJECTS_A_FOLDER))) this.of(file);
    await vscode.commands.executeCommand('setContext', 'swage.state', this.#byFile.size ? 'ready' : 'empty');
    this.#events.fire({ what: 'projects' });
  }
}

function folders(): { uri: vscode.Uri; real: string }[] {
  const local = (vscode.workspace.workspaceFolders ?? []).filter(
    ({ uri }) => uri.scheme === 'file' && fs.existsSync(uri.fsPath),
  );
  return local.map(({ uri }) => ({ uri, real: fs.realpathSync.native(uri.fsPath) }));
}
