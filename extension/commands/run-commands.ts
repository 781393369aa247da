import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import { hasEnded, isFailure, isRemoteId, type RunRecord } from '../../schema/reports';
import type { Project, Start } from '../project';
import { reachesRunner } from '../remote/runners';
import { remoteRunOf } from '../views/run-looks';
import type { CommandArgs } from '../views/tree';
import type { Commands, Parts } from './parts';
import { pickCluster, pickEnvironment, pickToStop, projectOf, workOf } from './pickers';
import { withActivity } from './progress';
import { cancelRemoteRun } from './remote-commands';

const LAST_RUN = 'last run';

export async function saveBeforeRun(): Promise<void> {
  const dirty = vscode.workspace.textDocuments.filter(({ isDirty, uri }) => isDirty && uri.scheme === 'file');
  if (vscode.workspace.getConfiguration('swage').get('saveBeforeRun'))
    await Promise.all(dirty.map((document) => document.save()));
}

/** Gives the id of the run. */
export async function startRun(parts: Parts, project: Project, request: Start): Promise<string> {
  const { environment } = project.caller(request.environment);
  const settings = vscode.workspace.getConfiguration('swage');
  await saveBeforeRun();
  if (!request.up && !request.foreground)
    void parts.projects.host.state.update(LAST_RUN, { file: project.file, options: request });

  const title = [request.debug ? 'debug' : request.up ? 'up' : [], request.names ?? []].flat().join(' ');
  const run = await parts.terminals.start(project, { title, watch: request.watch }, async (terminal) => {
    const keepFailed = !request.watch && settings.get<boolean>('keepFailed');
    return withActivity(project, () => project.start({ ...request, keepFailed, terminal, hasInput: true }));
  });
  offerLogOnFailure(project, run, environment);
  return run.id;
}

/** In a notification, with a shell if its container is kept. */
export function offerLogOnFailure(project: Project, { id, watch }: RunRecord, environment: string | undefined): void {
  if (watch) return;
  const onUpdate = (record: RunRecord | undefined) => {
    // Whoever takes up a remote run again tells of its end.
    if (!record && isRemoteId(id)) listener.dispose();
    if (!record || !hasEnded(record.phase)) return;
    listener.dispose();
    void tellOfFailure(project, record, environment);
  };
  const listener = project.onEvent(() => onUpdate(project.tracker.run(id)));
  onUpdate(project.tracker.run(id));
}

async function tellOfFailure(project: Project, run: RunRecord, environment: string | undefined): Promise<void> {
  const task = run.tasks.find(({ phase }) => isFailure(phase));
  const error = task ? `${task.name}: ${task.error}` : run.services.find(({ phase }) => phase === 'failed')?.error;
  if (!error) return;
  const actions = ['Show Log', ...(task?.keptUntil ? ['Open Shell Where It Failed'] : [])];
  const chosen = await vscode.window.showErrorMessage(asText(error.split('\n')[0] ?? ''), ...actions);
  const args: CommandArgs = { file: project.file, run: run.id, task: task?.name, log: task?.log, environment };
  if (chosen) await vscode.commands.executeCommand(chosen === 'Show Log' ? 'swage.showLog' : 'swage.shell', args);
  const isStillKept = task?.keptUntil && project.tracker.tasks.get(task.name)?.last?.run === run.id;
  if (!chosen && isStillKept) await project.call('run.release', { task: task.name }).catch(() => {});
}

export function runCommands(parts: Parts): Commands {
  const { projects, terminals } = parts;
  const runner = (placeHolder: string, options: Start) => async (args: CommandArgs) => {
    const { project, name } = await workOf(projects, args, 'task', placeHolder);
    await startRun(parts, project, { ...options, names: [name], environment: args.environment });
  };
  const run = runner('Run a task', {});
  return {
    run,
    watch: runner('Watch a task', { watch: true }),
    runInteractively: runner('Run a task with the keyboard', { interactive: true }),
    runWithoutCache: runner('Run a task without the cache', { force: true }),
    async runOn(args) {
      const { project, name } = await workOf(projects, args, 'task', 'Run a task');
      await startRun(parts, project, { names: [name], remote: false, environment: await pickEnvironment(project) });
    },
    async runRemotely(args) {
      const { project, name } = await workOf(projects, args, 'task', 'Run a task remotely');
      const hasRunner = reachesRunner(project.listing, [name]);
      const environment = args.environment ?? (hasRunner ? undefined : await pickCluster(project));
      await startRun(parts, project, { names: [name], remote: true, environment });
    },
    async rerunLast() {
      const last = projects.host.state.get<{ file: string; options: Start }>(LAST_RUN);
      await (last ? startRun(parts, projects.of(last.file), last.options) : run({}));
    },
    async stop(args) {
      const id = args.watch ?? args.run;
      if (args.task) return (await projectOf(projects, args)).call('run.cancel', { task: args.task, alone: true });
      const chosen = id ? [{ project: await projectOf(projects, args), id }] : await pickToStop(projects);
      return Promise.all(
        chosen.map(({ project, id }) =>
          isRemoteId(id) ? cancelRemoteRun(project, id) : project.call('run.cancel', { id }),
        ),
      );
    },
    async showLog(args) {
      const { run: runId, task, service, log } = args;
      const project = await projectOf(projects, args);
      if (log && runId && isRemoteId(runId)) await project.follow(runId);
      if (log) return terminals.showLog(project, { name: task ?? service ?? '', log, runId });
      if (runId) return terminals.showRun(project, await project.follow(runId));
      const { name } = await workOf(projects, { ...args, file: project.file }, 'task', "Show a task's last log");
      // The history's newest log may be of an older attempt than the one that the status tells of.
      const { current, last: attempt } = project.tracker.tasks.get(name) ?? {};
      const remote = !current && remoteRunOf(name, project.tracker.tasks.get(name), project.remote.own);
      if (remote) return terminals.showRun(project, remote);
      const shown = current?.run ?? (attempt && !attempt.log && attempt.phase !== 'cached' ? attempt.run : undefined);
      if (shown && current?.phase !== 'running')
        return terminals.showRun(project, await project.call('run.get', { id: shown }));
      const [last] = (await project.call('run.list', { task: name, limit: 1 })).runs;
      const found = last?.tasks.find((each) => each.name === name)?.log;
      if (!found) throw new Error(`${name} has no log yet.`);
      terminals.showLog(project, { name, log: found, runId: last?.id });
    },
  };
}
