// Quick picks, for commands that were invoked without arguments.
import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import type { Workload } from '../../schema/reports';
import { formatAge } from '../../schema/units';
import type { Project } from '../project';
import type { Projects } from '../projects';
import { describePhase } from '../views/icons';
import type { CommandArgs } from '../views/tree';

/** The user closed a picker. It ends the command, and is no failure. */
export class Dismissed extends Error {}

export async function pick<T>(items: (vscode.QuickPickItem & { value: T })[], placeHolder: string): Promise<T> {
  if (!items.length) throw new Error('There is nothing to choose from.');
  const plain = items.map((item) => ({
    ...item,
    label: asText(item.label),
    description: asText(item.description ?? ''),
    detail: item.detail && asText(item.detail),
  }));
  const picked = await vscode.window.showQuickPick(plain, { placeHolder, matchOnDescription: true });
  if (!picked) throw new Dismissed();
  return picked.value;
}

export async function projectOf(projects: Projects, { file }: CommandArgs): Promise<Project> {
  await projects.ready;
  const [only, ...others] = projects.all;
  if (file) return projects.of(file);
  if (!only) throw new Error('There is no build file in this workspace.');
  return others.length
    ? pick(
        projects.all.map((project) => ({ label: project.label, description: project.uri.fsPath, value: project })),
        'Choose a project',
      )
    : only;
}

/** The task or service in `args`, or one that the user picks from all projects. */
export async function workOf(
  projects: Projects,
  args: CommandArgs,
  kind: 'task' | 'service',
  placeHolder: string,
): Promise<{ project: Project; name: string }> {
  const name = args[kind];
  if (name !== undefined) return { project: await projectOf(projects, args), name };
  await projects.ready;
  await Promise.allSettled(projects.all.filter(({ listing }) => !listing).map((project) => project.refresh()));
  const items = projects.all.flatMap((project) =>
    (project.listing?.[`${kind}s`] ?? []).map((info) => {
      const latest = kind === 'task' ? project.tracker.latest(info.name)?.task : undefined;
      const description = [
        projects.all.length > 1 && project.label,
        info.description?.split('\n')[0],
        latest && describePhase(latest),
      ]
        .filter(Boolean)
        .join(' · ');
      return { label: info.name, description, value: { project, name: info.name } };
    }),
  );
  return pick(items, placeHolder);
}

export function pickPort({ all }: Projects): Promise<number> {
  const items = all
    .flatMap(({ listing }) => listing?.services ?? [])
    .flatMap(({ name, ports }) =>
      ports.flatMap(({ host }) => (host ? { label: `127.0.0.1:${host}`, description: name, value: host } : [])),
    );
  return pick(items, 'Open a port');
}

export async function pickRun(project: Project): Promise<string> {
  const { runs } = await project.call('run.list', { limit: 50 });
  if (!runs.length) throw new Error('Nothing has run yet.');
  const items = runs.map(({ id, title, phase, startedAt }) => ({
    label: title,
    description: `${phase} · ${formatAge(startedAt)}`,
    value: id,
  }));
  return pick(items, 'Choose a run');
}

export function pickEnvironment({ listing, environment }: Project): Promise<string> {
  const declared = listing?.environments ?? [];
  const all = declared.some(({ name }) => name === 'default')
    ? declared
    : [{ name: 'default', kind: 'docker' }, ...declared];
  const item = ({ name, kind }: { name: string; kind: string }) => ({
    label: name,
    description: `${kind === 'docker' ? 'Docker' : 'Kubernetes'}${name === (environment ?? 'default') ? ' · current' : ''}`,
    value: name,
  });
  return pick(all.map(item), 'Choose where containers run');
}

export async function pickContainer(workload: Workload | undefined): Promise<string | undefined> {
  if (!workload || workload.containers.length < 2) return undefined;
  return pick(
    workload.containers.map((name) => ({ label: name, value: name })),
    `Choose a container of ${workload.id}`,
  );
}
