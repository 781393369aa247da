import path from 'node:path';
import { type Command, Option } from 'commander';
import { UserError } from '../../schema/errors';
import type { Params } from '../../schema/protocol';
import { type Explanation, OUTLOOKS } from '../../schema/reports';
import { printable, table } from '../client/text/style';
import { type AffectedOptions, findAffected, withAffected } from './affected';
import type { Context } from './context';
import { runInForeground, terminalFor, type ViewOptions } from './foreground';
import { type CommonOptions, duration, wholeNumber, withSelection } from './options';
import { callShowingProgress } from './request-progress';

type Passed =
  | 'concurrency'
  | 'watch'
  | 'cache'
  | 'force'
  | 'cacheReadOnly'
  | 'pull'
  | 'timeout'
  | 'keepGoing'
  | 'keepFailed'
  | 'interactive'
  | 'remote';

export interface RunOptions extends CommonOptions, AffectedOptions, ViewOptions, Pick<Params<'run.start'>, Passed> {
  all?: boolean;
  dryRun?: boolean;
  detach?: boolean;
  ref?: string;
}

export function addRunCommands(program: Command, context: Context): void {
  withAffected(withRunOptions(program.command('run', { isDefault: true }).alias('exec')))
    .description('run tasks with their deps; "run" may be left out. Arguments after -- go to the last command')
    .argument('[task...]')
    .option('--all', 'run every task')
    .option('-i, --interactive', 'give the named tasks the keyboard, or what is piped in')
    .option('--keep-going', 'after a failure, let the tasks that do not depend on it finish')
    .option('--keep-failed', "keep a failed task's container for a while, for swage shell")
    .option('--dry-run', 'say what would run and why, and change nothing')
    .option('--ref <commit>', 'run on a clean checkout of this revision, and leave the working tree alone')

    .option('-d, --detach', 'leave the run to the daemon or the worker, and print its id')
    .action((names: string[], options: RunOptions) => run(context, names, options));

  withAffected(withCacheOptions(withSelection(program.command('explain'))))
    .description('say whether tasks would run, and why')
    .argument('[task...]')
    .action((names: string[], options: RunOptions) => explain(context, names, options));
}

export function withRunOptions(command: Command): Command {
  return withCacheOptions(withSelection(command))
    .option('-c, --concurrency <n>', 'tasks at once; 0 is unlimited (default: 4)', wholeNumber)
    .option('-w, --watch', 'run again when sources change')
    .addOption(new Option('-l, --log <mode>', 'how output is shown').choices(['interactive', 'live', 'grouped']))
    .addOption(
      new Option('--replay <logs>', 'print what cached tasks printed (default: short on a terminal)').choices([
        'all',
        'short',
        'none',
      ]),
    )
    .option('--cache-read-only', 'use shared caches, but add nothing to them')
    .option('--pull', 'pull images even if the engine has them')
    .option('--remote', "hand the run to a worker on the environment's cluster")
    .option('--no-remote', 'run here, whatever "runner" says')
    .option('--timeout <duration>', 'for tasks that set no timeout of their own', duration);
}

function withCacheOptions(command: Command): Command {
  return command
    .addOption(
      new Option('--cache <method>', 'for tasks that set no cache of their own').choices([
        'checksum',
        'modify-date',
        'none',
      ]),
    )
    .option('--force', 'run the selected tasks whatever the cache says');
}

export function requestOf(context: Context, names: string[], options: RunOptions): Params<'run.start'> {
  const {
    env: _env,
    set: _set,
    log: _log,
    replay: _replay,
    json: _json,
    all: _all,
    dryRun: _dryRun,
    detach: _detach,
    ref: _ref,
    affected: _affected,
    base: _base,
    ...passed
  } = options;
  return { ...passed, caller: context.caller(options), names, args: context.args };
}

async function run(context: Context, names: string[], options: RunOptions): Promise<void> {
  // With `--ref`, the workspace is a folder of Swage's.
  const project = options.ref === undefined ? undefined : path.basename(context.address.workspace);
  if (options.ref !== undefined) {
    if (options.watch || (options.detach && !options.remote))
      throw new UserError('--ref goes with neither --watch nor --detach');
    await (await import('./revision')).moveToRevision(context, options.ref);
  }
  if (!names.length && !options.all && !options.affected && !options.filter && !options.exclude) {
    await (await import('./project-commands')).list(context, options);
    // hammerkit ran everything here, and a CI job that was moved over must not pass having done nothing.
    if (!process.stdout.isTTY) context.exitCode = 1;
    return context.say('\nNothing was run. Name a task, or use --all.');
  }
  if (options.dryRun && options.remote)
    throw new UserError("--dry-run cannot tell what a cluster's cache holds. Leave out --remote");
  if (options.dryRun) return explain(context, names, options);
  const affected = await findAffected(context, names, options, { isToRun: true });
  if (affected && !affected.tasks.length) {
    if (options.json)
      context.printJson({ phase: 'succeeded', durationMs: 0, warnings: [], services: [], tasks: [], affected });
    return;
  }
  const request = { ...requestOf(context, names, options), project, only: affected?.tasks.map(({ name }) => name) };
  if (!options.detach) {
    const record = await runInForeground(context, request, options);
    if (options.json) context.printJson(record && { ...record, affected });
    return;
  }
  if (!context.usesDaemon && !options.remote)
    throw new UserError('--detach needs the daemon, which is off with --no-daemon and when CI is set. Add --daemon.');
  const started = await callShowingProgress(context)('run.start', {
    ...request,
    terminal: terminalFor(context, options),
  });
  if (options.json) context.printJson({ ...(await context.call('run.get', started)), ...started });
  else context.print(started.id);
}

async function explain(context: Context, names: string[], options: RunOptions): Promise<void> {
  const affected = await findAffected(context, names, options);
  const only = affected?.tasks.map(({ name }) => name);
  const result = await context.call('project.explain', { ...requestOf(context, names, options), only });
  if (options.json) return context.printJson({ ...result, affected });
  if (only?.length === 0) return;
  const changes = new Map(affected?.tasks.map(({ name, reason }) => [name, `affected: ${reason}`]));
  const { outStyle: style } = context;
  const row = ({ name, action, reason }: Explanation) => [
    printable(name),
    style(action === 'run' ? 'yellow' : 'green', OUTLOOKS[action]),
    printable(reason),
    printable(changes.get(name) ?? ''),
  ];
  context.print(table(result.tasks.map(row)));
  for (const text of result.warnings ?? []) context.say(context.style('yellow', `warning: ${printable(text)}`));
}
