import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import { hasEnded } from '../../schema/reports';
import { formatAge } from '../../schema/units';
import type { Project } from '../project';
import { describeOrigin, hasPod, oneLine, originOf } from '../views/run-looks';
import type { CommandArgs } from '../views/tree';
import type { Commands, Parts } from './parts';
import { Dismissed, pick, pickCluster, projectOf } from './pickers';
import { cancellable } from './progress';

export function remoteCommands({ projects }: Parts): Commands {
  return {
    async fetchOutputs(args) {
      const project = await projectOf(projects, args);
      const id = args.run ?? (await pickFetchable(project));
      const caller = project.remote.callerFor(id);
      const { tasks, failed } = await cancellable(project, 'Fetching outputs', (connection) =>
        connection.call('remote.fetch', { id, caller }),
      );
      const sentences = [
        ...failed.map(({ name, error }) => `${name} was not fetched: ${error}`),
        tasks.length ? `Fetched ${tasks.map(({ name }) => name).join(', ')}` : [],
        ...tasks.map(({ name, notes }) => notes.map((note) => `${name}: ${note}`)),
      ].flat();
      const show = failed.length ? vscode.window.showErrorMessage : vscode.window.showInformationMessage;
      void show(asText(`${sentences.join('; ') || 'That run has kept no outputs'}.`));
    },
  };
}

/** Asks first, unless this window has started it. */
export async function cancelRemoteRun(project: Project, id: string): Promise<void> {
  const { title, phase, remote } = await project.remote.follow(id);
  if (hasEnded(phase)) return;
  if (remote && !project.remote.isOwn(id)) {
    const question = asText(`Cancel the remote run of ${oneLine(title)}?`);
    const options = { modal: true, detail: asText(`${describeOrigin(remote)}.`) };
    if (!(await vscode.window.showWarningMessage(question, options, 'Stop It'))) throw new Dismissed();
  }
  await vscode.window.withProgress(
    { location: vscode.ProgressLocation.Window, title: asText(`Canceling ${oneLine(title)}`) },
    () => project.call('run.cancel', { id }),
  );
}

export async function openRemoteShell({ terminals }: Parts, project: Project, id: string, args: CommandArgs) {
  const { tasks, services, phase } = await project.remote.follow(id);
  const items = [...tasks, ...services].filter(hasPod).map(({ name }) => ({ label: name, value: name }));
  if (!items.length) throw new Error(`Nothing of that run is running: it is ${phase}.`);
  const name = args.task ?? args.service ?? (items.length > 1 ? await pick(items, 'Open a shell in') : items[0]?.value);
  const caller = project.remote.callerFor(id);
  const { pod } = await project.call('remote.pod', { id, caller, name });
  terminals.openShell(project, { caller, name: pod }, name);
}

async function pickFetchable(project: Project): Promise<string> {
  const environment = await pickCluster(project);
  const items = (await project.remote.list(environment)).flatMap(({ id, title, phase, startedAt, remote }) =>
    hasEnded(phase) && remote?.outputs?.length
      ? { label: oneLine(title), description: `${phase} · ${originOf(remote)} · ${formatAge(startedAt)}`, value: id }
      : [],
  );
  if (!items.length) throw new Error(`No recent run on ${environment} has kept outputs.`);
  return pick(items, 'Fetch the outputs of a remote run');
}
