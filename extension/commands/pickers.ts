// Quick picks, for commands that were invoked without arguments.
import * as vscode from 'vscode';
import { asText } from '../../schema/editor-text';
import { hasEnded } from '../../schema/reports';
import type { PodStatus } from '../../schema/service-status';
import { formatAge } from '../../schema/units';
import type { Project } from '../project';
import type { Projects } from '../projects';
import type { CommandArgs } from '../views/tree';

/** The user closed a picker. It ends the command, and is no failure. */
export class Dismissed extends Error {}

export class NoBuildFile extends Error {
  constructor() {
    super('There is no build file, package.json or Compose file in this workspace.');
  }
}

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
  if (!only) throw new NoBuildFile();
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
  if (!projects.all.length) throw new NoBuildFile();
  await Promise.allSettled(projects.all.filter(({ listing }) => !listing).map((project) => project.refresh()));
  const items = projects.all.flatMap((project) =>
    (project.listing?.[`${kind}s`] ?? []).map((info) => {
      const status = kind === 'task' ? project.tracker.tasks.get(info.name) : undefined;
      const description = [projects.all.length > 1 && project.label, info.description?.split('\n')[0], status?.text]
        .filter(Boolean)
        .join(' · ');
      return { label: info.name, description, value: { project, name: info.name } };
    }),
  );
  return pick(items, placeHolder);
}

export function pickPort({ all }: Projects): Promise<number> {
  const items = all
    .flatMap(({ tracker }) => [...tracker.services.values()])
    .flatMap(({ name, ports }) =>
      ports.map(({ host }) => ({ label: `127.0.0.1:${host}`, description: name, value: host })),
    );
  if (!items.length) throw new Error('No running service has a port on this machine.');
  return pick(items, 'Open a port');
}

export async function pickRun(project: Project): Promise<string> {
  const { runs: local } = await project.call('run.list', { limit: 50 });
  const runs = [...local, ...project.remote.own].sort((a, b) => b.startedAt - a.startedAt);
  if (!runs.length) throw new Error('Nothing has run yet.');
  const items = runs.map(({ id, title, phase, startedAt }) => ({
    label: title,
    description: `${phase} · ${formatAge(startedAt)}`,
    value: id,
  }));
  return pick(items, 'Choose a run');
}

/** The runs and watches that the user chooses among those in progress. */
export async function pickToStop({ all }: Projects): Promise<{ project: Project; id: string }[]> {
  const items = all.flatMap((project) => {
    const { watches, runs } = project.tracker;
    const item = (id: string, label: string, environment?: string) => ({
      label,
      description: [all.length > 1 && project.label, environment].filter(Boolean).join(' · '),
      value: [{ project, id }],
    });
    return [
      ...[...watches.values()].map(({ id, title, environment }) => item(id, `watch ${title}`, environment)),
      ...[...runs, ...project.remote.own]
        .filter(({ phase, watch }) => !watch && !hasEnded(phase))
        .map(({ id, title, environment, remote }) => item(id, remote ? `${title} (remote)` : title, environment)),
    ];
  });
  if (!items.length) throw new Error('No task is running, and nothing is watched.');
  const everything = { label: 'All of these', value: items.flatMap(({ value }) => value) };
  return pick(items.length > 1 ? [...items, everything] : items, 'Stop a run or a watch');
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

/** The selected environment, if that is a cluster. Otherwise it asks, if there is a choice. */
export async function pickCluster({ listing, cluster }: Project): Promise<string> {
  const names = (listing?.environments ?? []).filter(({ kind }) => kind === 'kubernetes').map(({ name }) => name);
  const [first, second] = cluster ? [cluster] : names;
  if (!first) throw new Error('Remote runs are on a cluster. Add a Kubernetes environment to the build file.');
  return second
    ? pick(
        names.map((name) => ({ label: name, value: name })),
        'Choose a cluster',
      )
    : first;
}

/** Asks only if there is a choice. */
export async function pickPod(pods: PodStatus[], placeHolder: string): Promise<PodStatus | undefined> {
  if (pods.length < 2) return pods[0];
  return pick(
    pods.map((pod) => ({ label: pod.label, description: pod.text, value: pod })),
    placeHolder,
  );
}

/** Undefined if there is no choice. */
export async function pickContainer(pod: PodStatus | undefined): Promise<string | undefined> {
  if (!pod || pod.containers.length < 2) return undefined;
  const { trouble } = pod.workload;
  const describe = (name: string) => (name === trouble?.container ? trouble.text : undefined);
  return pick(
    pod.containers.map((name) => ({ label: name, description: describe(name), value: name })),
    `Choose a container of ${pod.label}`,
  );
}
