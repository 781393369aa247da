// What commands need to name and show remote runs, and `fetch`.

import type { Command } from 'commander';
import { EXIT_NOT_FOUND, UserError } from '../../schema/errors';
import { isRemoteId, type RemoteInfo, type RunRecord } from '../../schema/reports';
import { formatAge } from '../../schema/units';
import { printable } from '../client/text/style';
import type { Context } from './context';
import { type CommonOptions, withCaller, withJson } from './options';
import { callShowingProgress } from './request-progress';

export interface RemoteOptions extends CommonOptions {
  remote?: boolean;
}

/** As many as a namespace keeps. */
const ALL = 200;

export function withRemote(command: Command): Command {
  return command.option('--remote', "of the team's runs on the environment's cluster");
}

export function addFetchCommand(program: Command, context: Context): void {
  withCaller(withJson(program.command('fetch')))
    .description("bring a remote run's outputs into the workspace")
    .argument('<run>')
    .argument('[task...]')
    .action((id, names, options) => fetch(context, id, names, options));
}

async function fetch(context: Context, id: string, names: string[], options: CommonOptions): Promise<void> {
  const fetched = await callShowingProgress(context)('remote.fetch', { caller: context.caller(options), id, names });
  const { tasks, failed } = fetched;
  if (failed.length) context.exitCode = 1;
  if (options.json) return context.printJson(fetched);
  for (const { name, notes } of tasks)
    for (const note of notes) context.say(`${context.style('yellow', 'note:')} ${printable(`${name}: ${note}`)}`);
  for (const { name, error } of failed)
    context.say(context.style('red', printable(`${name} was not fetched: ${error}`)));
  if (tasks.length) context.say(printable(`Fetched ${tasks.map(({ name }) => name).join(', ')}.`));
  else if (!failed.length) context.say(`${id} has kept no outputs.`);
}

export async function lastRemoteRun(
  context: Context,
  options: RemoteOptions,
  isWanted: (run: RunRecord) => boolean = () => true,
): Promise<RunRecord | undefined> {
  return (await context.call('remote.list', { caller: context.caller(options), limit: ALL })).runs.find(isWanted);
}

/** `<run>/<name>`, or with `--remote` a name in the newest run that has it. Undefined if no remote run is meant. */
export async function remoteWorkOf(
  context: Context,
  text: string,
  options: RemoteOptions,
): Promise<{ run: RunRecord; name: string } | undefined> {
  const [id = '', ...rest] = text.split('/');
  if (isRemoteId(id))
    return { run: await context.call('remote.open', { id, caller: context.caller(options) }), name: rest.join('/') };
  if (!options.remote) return undefined;
  const run = await lastRemoteRun(context, options, ({ tasks, services }) =>
    [...tasks, ...services].some(({ name }) => name === text),
  );
  if (!run) throw new UserError(`no remote run has a task or service "${text}"`, { exitCode: EXIT_NOT_FOUND });
  return { run, name: text };
}

/** Who, what project, and which commit. */
export function originOf({ user, project, commit, isDirty }: RemoteInfo): string[] {
  return [user, project, commit ? `${commit.slice(0, 8)}${isDirty ? '+' : ''}` : '-'].map((text) => printable(text));
}

export function describeRemote(
  { phase, startedAt, tasks }: RunRecord,
  { user, project, commit, isDirty }: RemoteInfo,
): string {
  const revision = commit ? ` at ${commit.slice(0, 12)}${isDirty ? ' with changes' : ''}` : '';
  const waiting = phase === 'pending' ? tasks.find(({ activity }) => activity)?.activity : undefined;
  return printable(
    `${phase}${waiting ? `, ${waiting}` : ''}. Started ${formatAge(startedAt)} by ${user}, in ${project}${revision}`,
  );
}
