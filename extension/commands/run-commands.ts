import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import type { Params } from '../../schema/protocol';
import { hasEnded, isFailure, type RunRecord } from '../../schema/reports';
import type { Project } from '../project';
import type { CommandArgs } from '../views/tree';
import type { Commands, Parts } from './parts';
import { pickEnvironment, pickToStop, projectOf, workOf } from './pickers';

const LAST_RUN = 'last run';

type Options = Pick<
  Params<'run.start'>,
  'names' | 'watch' | 'force' | 'interactive' | 'up' | 'debug' | 'foreground' | 'args'
> & {
  environment?: string;
};

export async function saveBeforeRun(): Promise<void> {
  const dirty = vscode.workspace.textDocuments.filter(({ isDirty, uri }) => isDirty && uri.scheme === 'file');
  if (vscode.workspace.getConfiguration('swage').get('saveBeforeRun'))
    await Promise.all(dirty.map((document) => document.save()));
}

/** Gives the id of the run. */
export async function startRun(parts: Parts, project: Project, options: Options): Promise<string> {
  const { environment = project.environment, ...request } = options;
  const caller = project.caller(environment);
  const settings = vscode.workspace.getConfiguration('swage');
  await saveBeforeRun();
  if (!request.up && !request.foreground)
    void parts.projects.host.state.update(LAST_RUN, { file: project.file, options });

  const title = [request.debug ? 'debug' : request.up ? 'up' : [], request.names ?? []].flat().join(' ');
  const run = await parts.terminals.start(project, { title, watch: request.watch }, async (terminal) => {
    const keepFailed = !request.watch && settings.get<boolean>('keepFailed');
    const { id } = await project.call('run.start', { ...request, caller, keepFailed, terminal, hasInput: true });
    return project.call('run.get', { id });
  });
  offerLogOnFailure(project, run, environment);
  return run.id;
}

/** In a notification, with a shell if its container is kept. */
export function offerLogOnFailure(project: Project, { id, watch }: RunRecord, environment: string | undefined): void {
  if (watch) return;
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
  const args: CommandArgs = { file: project.file, run: run.id, task: task?.name, log: task?.log, environment };
  if (chosen) await vscode.commands.executeCommand(chosen === 'Show Log' ? 'swage.showLog' : 'swage.shell', args);
  const isStillKept = task?.keptUntil && project.tracker.tasks.get(task.name)?.last?.run === run.id;
  if (!chosen && isStillKept) await project.call('run.release', { task: task.name }).catch(() => {});
}

export function runCommands(parts: Parts): Commands {
  const { projects, terminals } = parts;
  const runner = (placeHolder: string, options: Options) => async (args: CommandArgs) => {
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
      await startRun(parts, project, { names: [name], environment: await pickEnvironment(project) });
    },
    async rerunLast() {
      const last = projects.host.state.get<{ file: string; options: Options }>(LAST_RUN);
      await (last ? startRun(parts, projects.of(last.file), last.options) : run({}));
    },
    async stop(args) {
      const id = args.watch ?? args.run;
      if (args.task) return (await projectOf(projects, args)).call('run.cancel', { task: args.task, alone: true });
      const chosen = id ? [{ project: await projectOf(projects, args), id }] : await pickToStop(projects);
      return Promise.all(chosen.map(({ project, id }) => project.call('run.cancel', { id })));
    },
    async showLog(args) {
      const { run: runId, task, service, log } = args;
      if (log) return terminals.showLog(await projectOf(projects, args), { name: task ?? service ?? '', log, runId });
      const project = await projectOf(projects, args);
      if (runId) return terminals.showRun(project, await project.call('run.get', { id: runId }));
      const { name } = await workOf(projects, { ...args, file: project.file }, 'task', "Show a task's last log");
      // The history's newest log may be of an older attempt than the one that the status tells of.
      const { current, last: attempt } = project.tracker.tasks.get(name) ?? {};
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
