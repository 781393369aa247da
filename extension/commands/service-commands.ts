import * as vscode from 'vscode';
import { hasEnded, WITHOUT_PODS, type Workload } from '../../schema/reports';
import type { Project } from '../project';
import { ShellTerminal } from '../terminals/shell-terminal';
import type { Subject } from '../views/tree';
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
    (placeHolder: string, action: (project: Project, name: string) => Promise<void>) => async (subject: Subject) => {
      const { project, name } = await workOf(projects, subject, 'service', placeHolder);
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
    async openPort(subject) {
      const port = subject.port ?? (await pickPort(projects));
      await vscode.env.openExternal(await vscode.env.asExternalUri(vscode.Uri.parse(`http://127.0.0.1:${port}`)));
    },
    async shell(given) {
      const project = await projectOf(projects, given);
      const caller = project.caller(given.environment);
      const { workloads } = await project.call('workloads.list', { caller });
      const subject = given.pod || given.task || given.service ? given : await pickPlace(project, workloads);
      const name = subject.pod ?? subject.task ?? subject.service ?? '';
      // A task's own pod has a helper container too, which is of interest only when the pod itself was chosen.
      const container = await pickContainer(workloads.find(({ id }) => id === subject.pod));
      const kind = subject.pod ? undefined : subject.task ? 'task' : 'service';
      const pty = new ShellTerminal(project, { caller, name, kind, container });
      vscode.window
        .createTerminal({
          name: `${subject.task ?? name} shell`,
          pty,
          iconPath: new vscode.ThemeIcon('vm'),
          isTransient: true,
        })
        .show();
    },
    async showContainerLog(subject) {
      if (subject.task)
        return vscode.commands.executeCommand('swage.showLog', { file: subject.file, task: subject.task });
      const project = await projectOf(projects, subject);
      const caller = project.caller();
      const name = subject.pod ?? (await workOf(projects, subject, 'service', "Show a service's log")).name;
      const { workloads } = await project.call('workloads.list', { caller });
      const container = await pickContainer(workloads.find(({ id }) => id === name));
      const { id, log } = await project.call('stream.log', { caller, name, container, follow: true });
      terminals.showLog(project, {
        name,
        log,
        release: () => void project.call('stream.close', { id }).catch(() => {}),
      });
    },
  };
}

function pickPlace({ listing }: Project, workloads: Workload[]): Promise<Subject> {
  const running = workloads.filter(
    ({ ready, lifetime, phase }) => ready && lifetime !== 'warm' && phase !== WITHOUT_PODS,
  );
  const sandboxes = (listing?.tasks ?? []).filter(
    ({ image, name }) => image && !running.some((workload) => workload.kind === 'task' && workload.name === name),
  );
  return pick<Subject>(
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
