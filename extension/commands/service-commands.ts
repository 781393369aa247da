import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import { hasEnded, isRemoteId } from '../../schema/reports';
import type { PodStatus } from '../../schema/service-status';
import type { Project } from '../project';
import type { CommandArgs } from '../views/tree';
import type { Commands, Parts } from './parts';
import { Dismissed, pick, pickContainer, pickPod, pickPort, projectOf, workOf } from './pickers';
import { openRemoteShell } from './remote-commands';
import { offerLogOnFailure, saveBeforeRun, startRun } from './run-commands';

export function serviceCommands(parts: Parts): Commands {
  const { projects, terminals, servicesView } = parts;
  const withService =
    (placeHolder: string, action: (project: Project, name: string) => Promise<unknown>) =>
    async (args: CommandArgs) => {
      const { project, name } = await workOf(projects, args, 'service', placeHolder);
      await action(project, name);
    };
  const start = (project: Project, name: string) => startRun(parts, project, { up: true, names: [name] });

  return {
    startService: withService('Start a service', start),
    stopService: withService('Stop a service', async (project, name) => {
      const { stopped, notes } = await stop(project, name);
      const message = stopped ? `Stopped ${name}` : notes.length ? `Did not stop ${name}` : `${name} is not up.`;
      if (!stopped || notes.length) void vscode.window.showInformationMessage(asText([message, ...notes].join('; ')));
    }),
    restartService: withService('Restart a service', async (project, name) => {
      // A file that cannot start it again must not cost the running one.
      if (!project.listing?.loads) throw new Error(`${name} was not restarted, because the build file has an error.`);
      await saveBeforeRun();
      const { run: id } = await project.call('work.restart', { caller: project.caller(), name, kind: 'service' });
      const run = await project.call('run.get', { id });
      terminals.showRun(project, run, { isOwn: true });
      offerLogOnFailure(project, run, project.environment);
    }),
    async removePod(args) {
      const project = await projectOf(projects, args);
      const kept = (project.tracker.surroundings?.pods ?? []).filter(({ isKept }) => isKept);
      const task = args.task ?? (await pickPod(kept, 'Remove what a failed task has left'))?.workload.name;
      if (!task) throw new Error('No failed task has a container that is kept.');
      await inView(() => project.call('run.release', { task }));
    },
    diff: withService('Compare a release with the cluster', (project, name) =>
      inView(() => servicesView.diffs.show(project, name)),
    ),
    async openPort(args) {
      const port = args.port ?? (await pickPort(projects));
      await vscode.env.openExternal(await vscode.env.asExternalUri(vscode.Uri.parse(`http://127.0.0.1:${port}`)));
    },
    async shell(given) {
      const project = await projectOf(projects, given);
      if (given.run && isRemoteId(given.run)) return openRemoteShell(parts, project, given.run, given);
      const caller = project.caller(given.environment);
      const args = given.pod || given.task || given.service ? given : await pickShellTarget(project);
      const { name, title, container, isPod } = await containerFor(project, args, 'Open a shell in');
      const kind = isPod ? undefined : args.task ? 'task' : 'service';
      terminals.openShell(project, { caller, name, kind, container }, title);
    },
    async showContainerLog(given) {
      if (given.task) return vscode.commands.executeCommand('swage.showLog', { file: given.file, task: given.task });
      const work = given.pod ? undefined : await workOf(projects, given, 'service', "Show a service's log");
      const project = work?.project ?? (await projectOf(projects, given));
      const caller = project.caller();
      const args = { ...given, service: work?.name };
      const { name, title, container } = await containerFor(project, args, 'Show the log of');
      await terminals.showContainerLog(project, { caller, name, container }, title);
    },
  };
}

async function inView<T>(action: () => Promise<T>): Promise<T> {
  return vscode.window.withProgress({ location: { viewId: 'swage.services' } }, action);
}

/** Asks first if that ends somebody's work. */
async function stop(project: Project, name: string): Promise<{ stopped: boolean; notes: string[] }> {
  const caller = project.caller();
  const { runs, services } = project.tracker;
  const isOwn = (title: string) => title === `up ${name}` || title === `debug ${name}`;
  const ownStarts = runs.filter(({ phase, title }) => !hasEnded(phase) && isOwn(title));
  const users = services.get(name)?.usedBy.filter((title) => !isOwn(title)) ?? [];
  if (users.length) {
    const question = asText(`${name} is in use by ${users.join(', ')}, which will fail without it.`);
    if (!(await vscode.window.showWarningMessage(question, { modal: true }, 'Stop It'))) throw new Dismissed();
  }
  return inView(async () => {
    await Promise.all(ownStarts.map(({ id }) => project.call('run.cancel', { id })));
    const { stopped, notes } = await project.call('services.stop', { caller, name });
    return { stopped: stopped.length + ownStarts.length > 0, notes };
  });
}

/** Asks which pod and container is meant where there are several. The title tells each from the others. */
async function containerFor({ tracker }: Project, args: CommandArgs, placeHolder: string) {
  const ofService = args.service && !args.environment ? tracker.services.get(args.service)?.pods : undefined;
  const ids = args.pod ? [args.pod] : (ofService ?? []);
  const pods = tracker.surroundings?.pods.filter(({ name }) => ids.includes(name)) ?? [];
  const pod = await pickPod(pods, placeHolder);
  const container = await pickContainer(pod);
  // By its name, a service's log stays in one tab when its pod is replaced.
  if (args.service && pods.length < 2) return { name: args.service, title: args.service, container, isPod: false };
  const name = pod?.name ?? args.pod ?? args.task ?? '';
  return { name, title: pod?.label ?? name, container, isPod: !!(pod ?? args.pod) };
}

async function pickShellTarget(project: Project): Promise<CommandArgs> {
  const { pods } =
    project.tracker.surroundings?.awaitsConnect === false
      ? project.tracker.surroundings
      : await project.call('services.status', { caller: project.caller() });
  const running = pods.filter(({ workload: { ready, lifetime } }) => ready && lifetime !== 'warm');
  const runs = (task: string) => (pod: PodStatus) => pod.workload.kind === 'task' && pod.workload.name === task;
  const sandboxes = (project.listing?.tasks ?? []).filter(({ image, name }) => image && !running.some(runs(name)));
  return pick<CommandArgs>(
    [
      ...running.map(({ name, label, workload: { kind } }) => ({
        label,
        description: kind === 'other' ? 'pod' : `running ${kind}`,
        value: { pod: name },
      })),
      ...sandboxes.map(({ name, image }) => ({
        label: name,
        description: `fresh sandbox of ${image}`,
        value: { task: name },
      })),
    ],
    'Open a shell in',
  );
}
