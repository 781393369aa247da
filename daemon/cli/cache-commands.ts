import path from 'node:path';
import type { Command } from 'commander';
import { durationMs, formatAge, formatSize, plural, sizeBytes } from '../../schema/units';
import { printable, table } from '../client/text/style';
import type { Context } from './context';
import { type CommonOptions, duration, selectionOf, size, withJson, withSelection } from './options';
import { callShowingProgress } from './request-progress';

export function addCacheCommands(program: Command, context: Context): void {
  withSelection(program.command('clean'))
    .description('remove outputs, their volumes and last results, so that tasks run again')
    .argument('[task...]')
    .option('--cache', 'remove their earlier results from the local cache too')
    .option('--volumes', "delete the services' named volumes too")
    .option('--service', "hammerkit's name for --volumes")
    .action((names, options) => clean(context, names, options));
  withSelection(program.command('store'))
    .description("write tasks' outputs and results to a folder")
    .argument('<folder>')
    .action((folder, options) => transfer(context, 'cache.store', folder, options));
  withSelection(program.command('restore'))
    .description('put back what store wrote, in this checkout or another')
    .argument('<folder>')
    .action((folder, options) => transfer(context, 'cache.restore', folder, options));

  const cache = program.command('cache').description('look after the local cache');
  withJson(cache.command('ls'))
    .description('list stored results, most recently used first')
    .action((options) => listEntries(context, options));
  withJson(cache.command('prune'))
    .description('remove the least recently used results')
    .option('--max-size <size>', 'keep at most this much (default: the cacheSize setting)', size)
    .option('--max-age <duration>', 'remove what has not been used for this long', duration)
    .option('--all', 'remove everything')
    .action((options) => prune(context, options));
}

async function clean(
  context: Context,
  names: string[],
  options: CommonOptions & { cache?: boolean; volumes?: boolean; service?: boolean },
): Promise<void> {
  const result = await callShowingProgress(context)('project.clean', {
    ...selectionOf(context, names, options),
    cache: options.cache,
    volumes: options.volumes ?? options.service,
  });
  for (const note of result.notes) context.say(printable(`note: ${note}`));
  if (options.json) context.printJson(result);
  else
    context.say(
      result.removed.length
        ? `Removed ${printable(result.removed.map((path) => result.shown?.[path] ?? path).join(', '))}.`
        : 'There were no outputs to remove.',
    );
}

async function transfer(
  context: Context,
  method: 'cache.store' | 'cache.restore',
  folder: string,
  options: CommonOptions,
): Promise<void> {
  const result = await callShowingProgress(context)(method, {
    ...selectionOf(context, undefined, options),
    folder: path.resolve(context.cwd, folder),
  });
  for (const note of 'notes' in result ? (result.notes as string[]) : []) context.say(printable(`note: ${note}`));
  if ('failed' in result && result.failed) context.exitCode = 1;
  if (options.json) context.printJson(result);
  else context.say(`${method === 'cache.store' ? 'Stored' : 'Restored'} ${plural(result.tasks.length, 'task')}.`);
}

async function listEntries(context: Context, { json }: CommonOptions): Promise<void> {
  context.allowNoProject();
  const result = await context.call('cache.list', {});
  if (json) return context.printJson(result);
  const rows = result.entries.map(({ key, task, files, bytes, usedAt }) => [
    key.slice(0, 12),
    printable(task),
    String(files),
    formatSize(bytes),
    formatAge(usedAt),
  ]);
  if (rows.length) context.print(table([['KEY', 'TASK', 'FILES', 'SIZE', 'USED'], ...rows]));
  context.say(`${plural(rows.length, 'result')}, ${formatSize(result.bytes)} of ${formatSize(result.limitBytes)}`);
}

async function prune(
  context: Context,
  { maxSize, maxAge, all, json }: { maxSize?: string; maxAge?: string; all?: boolean; json?: boolean },
): Promise<void> {
  const isInProject = context.findFile() !== undefined;
  context.allowNoProject();
  const result = await context.call('cache.prune', {
    caller: isInProject ? context.caller() : undefined,
    maxBytes: all ? 0 : maxSize ? sizeBytes(maxSize) : undefined,
    maxAgeMs: maxAge ? durationMs(maxAge) : undefined,
  });
  if (json) context.printJson(result);
  else context.say(`Removed ${plural(result.entries, 'result')}, ${formatSize(result.bytes)}.`);
}
