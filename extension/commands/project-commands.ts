import fs from 'node:fs';
import path from 'node:path';
import * as vscode from 'vscode';
import { buildFileIn, placeForBuildFile } from '../../daemon/client/discover';
import { BUILD_FILE_NAMES } from '../../schema/discovery';
import { asText } from '../../schema/editor-text';
import { OUTLOOKS } from '../../schema/reports';
import { starterFile } from '../../schema/starter';
import type { Commands, Parts } from './parts';
import { Dismissed, pick, pickEnvironment, pickRun, projectOf, workOf } from './pickers';
import { withActivity } from './progress';

export function projectCommands({ projects, graph, timelines }: Parts): Commands {
  const groupBy = (value: string) => async () =>
    vscode.workspace.getConfiguration('swage').update('groupTasksBy', value, vscode.ConfigurationTarget.Global);
  return {
    groupByLabel: groupBy('label'),
    groupByPrefix: groupBy('prefix'),
    async reveal(args) {
      const kind = args.service ? 'service' : 'task';
      const { project, name } = await workOf(projects, args, kind, 'Reveal a task in its file');
      const location = project.listing?.[`${kind}s`].find((info) => info.name === name)?.location;
      if (!location) return;
      const position = new vscode.Position(location.line - 1, location.column - 1);
      await vscode.window.showTextDocument(project.uriOf(location.file), {
        selection: new vscode.Range(position, position),
        viewColumn: args.viewColumn ?? vscode.ViewColumn.One,
      });
    },
    async explain(args) {
      const { project, name } = await workOf(projects, args, 'task', 'Explain a task');
      const { tasks } = await project.call('project.explain', {
        caller: project.passiveCaller,
        names: [name],
        tolerant: !vscode.workspace.isTrusted,
      });
      const items = tasks.reverse().map((task) => ({
        label: task.name,
        description: OUTLOOKS[task.action],
        detail: task.reason,
        value: task.name,
      }));
      await vscode.commands.executeCommand('swage.reveal', {
        file: project.file,
        task: await pick(items, `What a run of ${name} would do`),
      });
    },
    async clean(args) {
      const { project, name } = await workOf(projects, args, 'task', "Remove a task's outputs");
      const { removed, shown, notes } = await withActivity(project, () =>
        project.call('project.clean', { caller: project.caller(), names: [name] }),
      );
      const message = [
        removed.length
          ? `Removed ${removed.map((path) => shown?.[path] ?? path).join(', ')}`
          : `${name} has no outputs to remove`,
        ...notes,
      ].join('; ');
      void vscode.window.showInformationMessage(asText(`${message}.`));
    },
    async switchEnvironment(args) {
      const project = (!args.file && projects.current) || (await projectOf(projects, args));
      const name = await pickEnvironment(project);
      await project.setEnvironment(name === 'default' ? undefined : name);
    },
    async refresh({ file }) {
      await projects.search();
      for (const project of projects.all.filter((each) => !file || each.file === file)) {
        project.wasAsked = true;
        await project.refresh();
      }
    },
    async showGraph(args) {
      graph.show(await projectOf(projects, args), args.task);
    },
    async showTimeline(args) {
      const project = await projectOf(projects, args);
      const { id } = await project.follow(args.run ?? (await pickRun(project)));
      timelines.show(project, id);
    },
    openWalkthrough: async () =>
      vscode.commands.executeCommand('workbench.action.openWalkthrough', 'swage.swage#start'),
    async createBuildFile({ file }) {
      const opened = file ? projects.of(file).uri : await pickFolder();
      const { folder, imports } = placeForBuildFile(opened.fsPath);
      // A new swage.yaml would hide a build file of another name.
      const existing = buildFileIn(folder);
      const target = existing ?? path.join(folder, BUILD_FILE_NAMES[0]);
      const uri = vscode.Uri.joinPath(opened, path.relative(fs.realpathSync.native(opened.fsPath), target));
      if (!existing) {
        const edit = new vscode.WorkspaceEdit();
        edit.createFile(uri, { ignoreIfExists: true, contents: Buffer.from(starterFile(imports)) });
        await vscode.workspace.applyEdit(edit);
      }
      await projects.search();
      projects.at(uri);
      await vscode.window.showTextDocument(uri);
    },
  };
}

async function pickFolder(): Promise<vscode.Uri> {
  const folders = vscode.workspace.workspaceFolders ?? [];
  if (!folders.length) throw new Error('Open a folder first.');
  const folder = folders.length > 1 ? await vscode.window.showWorkspaceFolderPick() : folders[0];
  if (!folder) throw new Dismissed();
  return folder.uri;
}
