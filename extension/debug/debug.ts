// The `swage` type of launch.json, which the Debug command starts too.
import path from 'node:path';
import * as vscode from 'vscode';
import type { Commands, Parts } from '../commands/parts';
import { NoBuildFile, pick, projectOf } from '../commands/pickers';
import { startRun } from '../commands/run-commands';
import type { Projects } from '../projects';
import type { CommandArgs } from '../views/tree';
import { RunAdapter, type StartedRun } from './run-adapter';

interface Launch extends vscode.DebugConfiguration {
  task?: string;
  service?: string;
  /** Absolute, or relative to the workspace folder. Default: the folder's first project. */
  file?: string;
  environment?: string;
  args?: string[];
}

export function registerDebugger(parts: Parts): vscode.Disposable {
  return vscode.debug.registerDebugAdapterDescriptorFactory('swage', {
    createDebugAdapterDescriptor: (session) =>
      new vscode.DebugAdapterInlineImplementation(new RunAdapter(session, () => start(parts, session))),
  });
}

export function debugCommands({ projects }: Parts): Commands {
  return {
    async debug(given) {
      const args = given.task || given.service ? given : await pickDebuggable(projects);
      const { task, service, environment } = args;
      const project = await projectOf(projects, args);
      const { fsPath: file } = project.uriOf(project.file);
      const launch = {
        type: 'swage',
        request: 'launch',
        name: task ?? service ?? '',
        task,
        service,
        file,
        environment,
        // It would hide the terminal, which has the deps' output and all that the program prints.
        internalConsoleOptions: 'neverOpen',
      };
      await vscode.debug.startDebugging(vscode.workspace.getWorkspaceFolder(project.uri), launch, {
        suppressSaveBeforeStart: true,
      });
    },
  };
}

async function start(parts: Parts, { configuration, workspaceFolder }: vscode.DebugSession): Promise<StartedRun> {
  const { task, service, file, environment, args, noDebug } = configuration as Launch;
  const name = task ?? service;
  if (!name || (task && service)) throw new Error('A launch configuration of Swage takes "task" or "service".');
  const { projects } = parts;
  await projects.wake();
  const project = file
    ? projects.at(vscode.Uri.file(path.resolve(workspaceFolder?.uri.fsPath ?? '', file)))
    : projects.all.find(({ uri }) => !workspaceFolder || vscode.workspace.getWorkspaceFolder(uri) === workspaceFolder);
  if (!project) throw file ? new Error(`${file} is no build file of this workspace.`) : new NoBuildFile();
  // In the foreground, since a session does not outlast its window.
  const options = { names: [name], up: !!service, debug: !noDebug, foreground: true, environment, args };
  return { project, id: await startRun(parts, project, options) };
}

async function pickDebuggable(projects: Projects): Promise<CommandArgs> {
  await projects.ready;
  if (!projects.all.length) throw new NoBuildFile();
  await Promise.allSettled(projects.all.filter(({ listing }) => !listing).map((project) => project.refresh()));
  const items = projects.all.flatMap(({ listing, file, label }) =>
    (['task', 'service'] as const).flatMap((kind) =>
      (listing?.[`${kind}s`] ?? [])
        .filter(({ debuggable }) => debuggable)
        .map(({ name }) => ({
          label: name,
          description: projects.all.length > 1 ? `${label} · ${kind}` : kind,
          value: { file, [kind]: name },
        })),
    ),
  );
  return pick(items, 'Debug a task or a service');
}
