import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import type { Params } from '../../schema/protocol';
import { hasEnded, isFailure, type RunRecord } from '../../schema/reports';
import type { Project } from '../project';
import type { Subject } from '../views/tree';
import type { Commands, Parts } from './parts';
import { pickEnvironment, projectOf, workOf } from './pickers';

const LAST_RUN = 'last run';

type Options = Pick<Params<'run.start'>, 'names' | 'watch' | 'force' | 'up'> & { environment?: string };

/** Starts a run and shows it. If it fails, a notification offers the log and a shell. */
export async function startRun({ terminals, projects }: Parts, project: Project, options: Options): Promise<void> {
  const { environment = project.environment, ...request } = options;
  const caller = project.caller(environment);
  const settings = vscode.workspace.getConfiguration('swage');
  const dirty = vscode.workspace.textDocuments.filter(({ isDirty, uri }) => isDirty && uri.scheme === 'file');
  if (settings.get('saveBeforeRun')) await Promise.all(dirty.map((document) => document.save()));
  if (!request.up) void projects.host.state.update(LAST_RUN, { file: project.file, options });

  const { id } = await project.call('run.start', {
    ...request,
    caller,
    keepFailed: !request.watch && settings.get('keepFailed'),
  });
  const run = await project.call('run.get', { id });
  terminals.showRun(project, run);
  if (request.watch) return;
  const onUpdate = (record: RunRecord | undefined) => {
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
  const subject: Subject = { file: project.file, run: run.id, task: task?.name, log: task?.log, environment };
  if (chosen) await vscode.commands.executeCommand(chosen === 'Show Log' ? 'swage.showLog' : 'swage.shell', subject);
  const isStillKept = task?.keptUntil && project.tracker.latest(task.name)?.run.id === run.id;
  if (!chosen && isStillKept) await project.call('run.release', { task: task.name }).catch(() => {});
}

export function runCommands(parts: Parts): Commands {
  const { projects, terminals } = parts;
  const runner = (placeHolder: string, options: Options) => async (subject: Subject) => {
    const { project, name } = await workOf(projects, subject, 'task', placeHolder);
    await startRun(parts, project, { ...options, names: [name], environment: subject.environment });
  };
  const run = runner('Run a task', {});
  return {
    run,
    watch: runner('Watch a task', { watch: true }),
    runWithoutCache: runner('Run a task without the cache', { force: true }),
    async runOn(subject) {
      const { project, name } = await workOf(projects, subject, 'task', 'Run a task');
      await startRun(parts, project, { names: [name], environment: await pickEnvironment(project) });
    },
    async rerunLast() {
      const last = projects.host.state.get<{ file: string; options: Options }>(LAST_RUN);
      await (last ? startRun(parts, projects.of(last.file), last.options) : run({}));
    },
    async stop(subject) {
      if (subject.run) return (await projectOf(projects, subject)).call('run.cancel', { id: subject.run });
      if (!subject.task && !subject.isUnknownRow)
        return Promise.all(projects.all.map((project) => project.call('run.cancel', {})));
      const { project, name } = await workOf(projects, subject, 'task', 'Stop a task');
      return project.call('run.cancel', { task: name });
    },
    async showLog(subject) {
      const { run: runId, task, service, log } = subject;
      if (log)
        return terminals.showLog(await projectOf(projects, subject), { name: task ?? service ?? '', log, runId });
      const project = await projectOf(projects, subject);
      if (runId) return terminals.showRun(project, await project.call('run.get', { id: runId }));
      const { name } = await workOf(projects, { ...subject, file: project.file }, 'task', "Show a task's last log");
      const [last] = (await project.call('run.list', { task: name, limit: 1 })).runs;
      const found = last?.tasks.find((each) => each.name === name)?.log;
      if (!found) throw new Error(`${name} has no log yet.`);
      terminals.showLog(project, { name, log: found, runId: last?.id });
    },
  };
}
