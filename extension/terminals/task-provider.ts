import path from 'node:path';
import * as vscode from 'vscode';
import { messageOf } from '../../schema/errors';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { relativeToFolder } from './file-links';
import { RunTerminal } from './run-terminal';

/** Closing a task's terminal stops its run after this delay. A reload closes it too, but exits before the timer. */
const STOP_DELAY_MS = 1000;

interface Definition extends vscode.TaskDefinition {
  task: string;
  /** Relative to the workspace folder. Default: the folder's first project. */
  file?: string;
  environment?: string;
  args?: string[];
  force?: boolean;
  watch?: boolean;
}

/** The `swage` type of tasks.json. */
export class TaskProvider implements vscode.TaskProvider {
  constructor(readonly projects: Projects) {}

  async provideTasks(): Promise<vscode.Task[]> {
    await this.projects.ready;
    await Promise.allSettled(this.projects.all.filter(({ listing }) => !listing).map((project) => project.refresh()));
    return this.projects.all.flatMap((project) => {
      const folder = vscode.workspace.getWorkspaceFolder(project.uri);
      if (!folder) return [];
      const isFirst = this.#projectsIn(folder)[0] === project;
      const file = isFirst ? undefined : path.relative(folder.uri.fsPath, project.uriOf(project.file).fsPath);
      return (project.listing?.tasks ?? []).map(({ name, description }) => {
        const task = this.#taskOf(
          { type: 'swage', task: name, ...(file && { file }) },
          folder,
          file ? `${name} - ${path.dirname(file)}` : name,
        );
        task.detail = description;
        task.group = { build: vscode.TaskGroup.Build, test: vscode.TaskGroup.Test }[name.replace(/.*:/, '')];
        return task;
      });
    });
  }

  resolveTask({ definition, scope, name }: vscode.Task): vscode.Task | undefined {
    const folder = typeof scope === 'object' ? scope : vscode.workspace.workspaceFolders?.[0];
    return folder && this.#taskOf(definition as Definition, folder, name);
  }

  #taskOf(definition: Definition, folder: vscode.WorkspaceFolder, name: string): vscode.Task {
    const execution = new vscode.CustomExecution((resolved) => this.#terminalFor(resolved as Definition, folder));
    const task = new vscode.Task(definition, folder, name, 'swage', execution, ['$swage']);
    task.isBackground = definition.watch ?? false;
    return task;
  }

  async #terminalFor(
    { task, file, environment, args, force, watch }: Definition,
    folder: vscode.WorkspaceFolder,
  ): Promise<vscode.Pseudoterminal> {
    await this.projects.ready;
    const project = file ? this.projects.at(vscode.Uri.joinPath(folder.uri, file)) : this.#projectsIn(folder)[0];
    if (!project) throw new Error(`${folder.name} has no build file.`);
    const run = async () => {
      const { id } = await project.call('run.start', {
        caller: project.caller(environment),
        names: [task],
        args,
        force,
        watch,
      });
      await pty.showRun(id, {
        bare: (text, name) => relativeToFolder(text, project, name, folder.uri.fsPath),
        onEnd: (record) => pty.exit(record?.phase === 'succeeded' ? 0 : 1),
      });
    };
    const fail = (error: unknown) => {
      pty.say(messageOf(error));
      pty.exit(1);
    };
    const pty: RunTerminal = new RunTerminal(project, {
      onOpen: () => void run().catch(fail),
      onClose: () => void setTimeout(() => this.projects.all.includes(project) && pty.cancel(), STOP_DELAY_MS),
    });
    return pty;
  }

  #projectsIn(folder: vscode.WorkspaceFolder): Project[] {
    return this.projects.all.filter(({ uri }) => vscode.workspace.getWorkspaceFolder(uri) === folder);
  }
}
