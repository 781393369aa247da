import fs from 'node:fs';
import path from 'node:path';
import * as vscode from 'vscode';
import { buildFileIn } from '../daemon/client/discover';
import { findProjects, isBelowSkippedFolder } from '../daemon/client/find-projects';
import { isBuildFileName, standsForBuildFile } from '../schema/discovery';
import { Project, type ProjectEvent, type ProjectHost } from './project';

/** One search for a burst of file events. */
const SEARCH_DELAY_MS = 300;
/** Each project starts a daemon. Beyond this many in a folder, a project is opened only when it is used. */
const MOST_PROJECTS_A_FOLDER = 8;

/**
 * The outermost build files of the window's folders, and any other that a task was run from. Projects without a build
 * file join them at `wake`, since most people who open a package.json have not asked for Swage.
 */
export class Projects implements vscode.Disposable {
  readonly #byFile = new Map<string, Project>();
  readonly #events = new vscode.EventEmitter<
    (ProjectEvent & { project: Project }) | { what: 'projects'; project?: undefined }
  >();
  readonly onEvent = this.#events.event;
  readonly #searched = new vscode.EventEmitter<void>();
  readonly onSearched = this.#searched.event;
  /** The files whose tasks and services each project listed last. */
  readonly #listed = new WeakMap<Project, Set<string>>();
  /** By the last search. */
  #found: string[] = [];
  #isAwake = false;
  #timer: NodeJS.Timeout | undefined;
  readonly #disposables: vscode.Disposable[];
  /** Resolves when the folders have been searched. */
  ready: Promise<void>;

  constructor(readonly host: ProjectHost) {
    // A folder that is moved or deleted raises one event, and none for the build files in it.
    const watcher = vscode.workspace.createFileSystemWatcher('**/*', false, true, false);
    // Whether this one is ours depends on its text.
    const shared = vscode.workspace.createFileSystemWatcher('**/build.yaml', true, false, true);
    this.#disposables = [
      watcher,
      shared,
      watcher.onDidCreate((uri) => this.#onDiskEvent(uri)),
      watcher.onDidDelete((uri) => this.#onDiskEvent(uri)),
      shared.onDidChange((uri) => this.#onDiskEvent(uri)),
      vscode.workspace.onDidChangeWorkspaceFolders(() => this.search()),
    ];
    this.ready = this.#search();
  }

  search(): Promise<void> {
    this.ready = this.ready.then(() => this.#search());
    return this.ready;
  }

  /** The user has turned to Swage. Resolves as `ready` does. */
  wake(): Promise<void> {
    if (this.#isAwake) return this.ready;
    this.#isAwake = true;
    return this.search();
  }

  get all(): Project[] {
    return [...this.#byFile.values()];
  }

  /** The project that the active editor's file is in, or else the first. */
  get current(): Project | undefined {
    const file = vscode.window.activeTextEditor?.document.uri.fsPath ?? '';
    const around = this.all.filter(({ uri }) => file.startsWith(uri.fsPath + path.sep));
    return around.sort((a, b) => b.directory.length - a.directory.length)[0] ?? this.all[0];
  }

  of(file: string): Project {
    const existing = this.#byFile.get(file);
    if (existing) return existing;
    // A command may be from before the folder got its build file.
    const successor = standsForBuildFile(path.basename(file)) && buildFileIn(path.dirname(file));
    if (successor) return this.of(successor);
    const folder = folders().find(({ real }) => file.startsWith(real + path.sep));
    const uri = folder
      ? vscode.Uri.joinPath(folder.uri, path.relative(folder.real, path.dirname(file)))
      : vscode.Uri.file(path.dirname(file));
    const project = new Project(file, uri, this.host);
    project.onEvent((event) => {
      if (event.what === 'listing') this.#dropNewlyListed(project);
      this.#events.fire({ ...event, project });
    });
    this.#byFile.set(file, project);
    this.#events.fire({ what: 'projects' });
    return project;
  }

  at({ fsPath }: vscode.Uri): Project {
    return this.of(path.join(fs.realpathSync.native(path.dirname(fsPath)), path.basename(fsPath)));
  }

  dispose(): void {
    clearTimeout(this.#timer);
    for (const disposable of [...this.#disposables, ...this.all, this.#events, this.#searched]) disposable.dispose();
    this.#byFile.clear();
  }

  #onDiskEvent({ fsPath }: vscode.Uri): void {
    const folder = vscode.workspace.getWorkspaceFolder(vscode.Uri.file(fsPath));
    if (this.#timer || (folder && isBelowSkippedFolder(path.relative(folder.uri.fsPath, fsPath)))) return;
    const name = path.basename(fsPath);
    const matters =
      isBuildFileName(name) ||
      standsForBuildFile(name) ||
      isFolder(fsPath) ||
      this.all.some(({ file }) => !fs.existsSync(file));
    if (!matters) return;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      void this.search();
    }, SEARCH_DELAY_MS);
  }

  async #search(): Promise<void> {
    const open = folders();
    const searches = open.map(({ real }) => findProjects(real, { outermost: true }).catch(() => []));
    const results = (await Promise.all(searches)).flat();
    const found = results.flatMap(({ buildFiles, implied }) =>
      [...buildFiles, ...(this.#isAwake ? implied : [])].slice(0, MOST_PROJECTS_A_FOLDER),
    );
    const added = found.filter((file) => !this.#found.includes(file));
    const before = this.all;
    // As in a new window, a build file that is new takes the place of those beside and below it.
    const isReplaced = (file: string) =>
      this.#found.includes(file) || added.some((outer) => file.startsWith(path.dirname(outer) + path.sep));
    const isThere = (file: string) => fs.existsSync(file) && open.some(({ real }) => file.startsWith(real + path.sep));
    for (const project of before) {
      const { file, directory } = project;
      if (found.includes(file) || (isThere(file) && !isReplaced(file))) continue;
      const successor = added.find((each) => path.dirname(each) === directory && !this.#byFile.has(each));
      if (successor) this.#move(project, successor);
      else this.#drop(file);
    }
    this.#found = found;
    for (const file of found) this.of(file);
    const idle = results.some(({ implied }) => implied.length) ? 'quiet' : 'empty';
    await vscode.commands.executeCommand('setContext', 'swage.state', this.#byFile.size ? 'ready' : idle);
    if (!before.length || before.some((project) => !this.all.includes(project)))
      this.#events.fire({ what: 'projects' });
    this.#searched.fire();
  }

  /** A project that was opened for a run is one no longer when another begins to list its tasks. */
  #dropNewlyListed(outer: Project): void {
    if (!outer.listing) return;
    const before = this.#listed.get(outer);
    const { tasks, services } = outer.listing;
    const now = new Set([...tasks, ...services].map(({ location }) => path.resolve(outer.directory, location.file)));
    this.#listed.set(outer, now);
    for (const file of before ? now : []) {
      if (before?.has(file) || file === outer.file || this.#found.includes(file) || !this.#byFile.has(file)) continue;
      this.#drop(file);
      this.#events.fire({ what: 'projects' });
    }
  }

  #move(project: Project, file: string): void {
    this.#byFile.delete(project.file);
    this.#byFile.set(file, project);
    project.moveTo(file).catch((error) => this.host.log.error(error));
    this.#events.fire({ what: 'projects' });
  }

  #drop(file: string): void {
    this.#byFile.get(file)?.dispose();
    this.#byFile.delete(file);
  }
}

function folders(): { uri: vscode.Uri; real: string }[] {
  const local = (vscode.workspace.workspaceFolders ?? []).filter(
    ({ uri }) => uri.scheme === 'file' && fs.existsSync(uri.fsPath),
  );
  return local.map(({ uri }) => ({ uri, real: fs.realpathSync.native(uri.fsPath) }));
}

function isFolder(target: string): boolean {
  try {
    return fs.statSync(target).isDirectory();
  } catch {
    return false;
  }
}
