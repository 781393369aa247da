import * as vscode from 'vscode';
import { hasEnded, WITHOUT_PODS, type Workload } from '../../schema/reports';
import type { Project } from '../project';
import type { CommandArgs } from '../views/tree';
import type { Commands, Parts } from './parts';
import { pick, pickContainer, pickPort, projectOf, workOf } from './pickers';
import { startRun } from './run-commands';

export function serviceCommands(parts: Parts): Commands {
  const { projects, terminals, servicesView } = parts;
  const stop = async (project: Project, name: string) => {
    const caller = project.caller();
    const stopping = async () => {
      const starting = project.tracker.runs.filter(
        ({ phase, targets, services }) =>
          !hasEnded(phase) && targets.includes(name) && services.some((each) => each.name === name),
      );
      await Promise.all(starting.map(({ id }) => project.call('run.cancel', { id })));
      await project.call('services.down', { caller, names: [name] });
    };
    await vscode.window.withProgress({ location: { viewId: 'swage.services' } }, stopping);
    servicesView.update(project);
  };
  const withService =
    (placeHolder: string, action: (project: Project, name: string) => Promise<void>) => async (args: CommandArgs) => {
      const { project, name } = await workOf(projects, args, 'service', placeHolder);
      await action(project, name);
    };
  const start = (project: Project, name: string) => startRun(parts, project, { up: true, names: [name] });

  return {
    startService: withService('Start a service', start),
    stopService: withService('Stop a service', stop),
    restartService: withService('Restart a service', async (project, name) => {
      // A release is brought up to date in place.
      if (!project.listing?.services.find((service) => service.name === name)?.deploys) await stop(project, name);
      await start(project, name);
    }),
    diff: withService('Compare a release with the cluster', async (project, name) => {
      await vscode.window.withProgress({ location: { viewId: 'swage.services' } }, () =>
        servicesView.diffs.show(project, name),
      );
      servicesView.redraw();
    }),
    async openPort(args) {
      const port = args.port ?? (await pickPort(projects));
      await vscode.env.openExternal(await vscode.env.asExternalUri(vscode.Uri.parse(`http://127.0.0.1:${port}`)));
    },
    async shell(given) {
      const project = await projectOf(projects, given);
      const caller = project.caller(given.environment);
      const { workloads } = await project.call('workloads.list', { caller });
      const args = given.pod || given.task || given.service ? given : await pickShellTarget(project, workloads);
      const name = args.pod ?? args.task ?? args.service ?? '';
      // A task's own pod has a helper container too, which is of interest only when the pod itself was chosen.
      const container = await pickContainer(workloads.find(({ id }) => id === args.pod));
      const kind = args.pod ? undefined : args.task ? 'task' : 'service';
      terminals.openShell(project, { caller, name, kind, container }, args.task);
    },
    async showContainerLog(args) {
      if (args.task) return vscode.commands.executeCommand('swage.showLog', { file: args.file, task: args.task });
      const project = await projectOf(projects, args);
      const caller = project.caller();
      const name = args.pod ?? (await workOf(projects, args, 'service', "Show a service's log")).name;
      const { workloads } = await project.call('workloads.list', { caller });
      const container = await pickContainer(workloads.find(({ id }) => id === name));
      await terminals.showContainerLog(project, { caller, name, container });
    },
  };
}

function pickShellTarget({ listing }: Project, workloads: Workload[]): Promise<CommandArgs> {
  const running = workloads.filter(
    ({ ready, lifetime, phase }) => ready && lifetime !== 'warm' && phase !== WITHOUT_PODS,
  );
  const sandboxes = (listing?.tasks ?? []).filter(
    ({ image, name }) => image && !running.some((workload) => workload.kind === 'task' && workload.name === name),
  );
  return pick<CommandArgs>(
    [
      ...running.map(({ id, name, kind }) => ({
        label: name,
        description: kind === 'other' ? 'pod' : `running ${kind}`,
        value: { pod: id },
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
