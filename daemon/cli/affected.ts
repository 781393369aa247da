import type { Command } from 'commander';
import { UserError } from '../../schema/errors';
import type { Affected } from '../../schema/reports';
import { plural } from '../../schema/units';
import { printable } from '../client/text/style';
import type { Context } from './context';
import { addToSummary, notePageOf } from './github-actions';
import { type CommonOptions, selectionOf } from './options';

export interface AffectedOptions {
  affected?: boolean;
  base?: string;
}

export function withAffected(command: Command): Command {
  return command
    .option('--affected', 'only the tasks that a change since the base can reach')
    .option('--base <ref>', 'what --affected compares with (default: the main branch, or that of a pull request)');
}

/** Says what it found. Undefined without `--affected`. */
export async function findAffected(
  context: Context,
  names: string[] | undefined,
  options: CommonOptions & AffectedOptions,
  { isToRun = false } = {},
): Promise<Affected | undefined> {
  const { affected, base } = options;
  if (!affected && base !== undefined) throw new UserError('--base goes with --affected');
  if (!affected) return undefined;
  const found = await context.call('project.affected', { ...selectionOf(context, names, options), base, isToRun });
  const { length } = found.tasks;
  const since = `by the changes since ${printable(found.base)} (${found.commit.slice(0, 12)})`;
  const text = `${length ? plural(length, 'task') : 'Nothing'} ${length > 1 ? 'are' : 'is'} affected ${since}.`;
  context.say(text);
  if (context.isVerbose) for (const { name, reason } of found.tasks) context.say(printable(`  ${name}: ${reason}`));
  if (isToRun) addToSummary(context, notePageOf(text));
  return found;
}
