import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import { hasEnded, isSuccess, type RunRecord } from '../../schema/reports';
import type { Project } from '../project';
import type { Projects } from '../projects';
import type { LogTerminals } from '../terminals/log-terminals';

/** Sees each remote run that was started here to its end, also one that a reload has left. */
export function awaitRemoteRuns(projects: Projects, terminals: LogTerminals): vscode.Disposable {
  const tried = new Set<string>();
  const resume = async (project: Project, id: string) => {
    tried.add(id);
    const run = await project.remote.follow(id);
    if (!hasEnded(run.phase)) terminals.showRun(project, run, { isOwn: true });
  };
  return projects.onEvent((event) => {
    const { project } = event;
    if (!project || project.trouble) return;
    if (event.what === 'connected') tried.clear();
    if (event.what === 'runs' && event.run?.remote) void tellOfEnd(project, event.run);
    for (const { id } of project.remote.resumable)
      if (!tried.has(id)) resume(project, id).catch((error) => projects.host.log.error(error));
  });
}

/** Of a run that was attended to its end, only the outputs that are missing are news. */
async function tellOfEnd({ file, remote }: Project, run: RunRecord): Promise<void> {
  const end = remote.takeEnd(run);
  const { fetchError, outputs } = run.remote ?? {};
  if (!end || (end.wasAttended && !fetchError)) return;
  const commands = new Map([['Show Log', 'swage.showLog']]);
  if (outputs?.length) commands.set('Fetch Outputs', 'swage.fetchOutputs');
  const text = fetchError ? `${run.title}: ${fetchError}` : `The remote run of ${run.title} has ended: ${run.phase}.`;
  const { showInformationMessage, showWarningMessage } = vscode.window;
  const show = isSuccess(run.phase) && !fetchError ? showInformationMessage : showWarningMessage;
  const command = commands.get((await show(asText(text), ...commands.keys())) ?? '');
  if (command) await vscode.commands.executeCommand(command, { file, run: run.id });
}
