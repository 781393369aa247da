// A command that came after the first release must not take its word from a task that had it before.

import { isRemoteId } from '../../schema/reports';
import { ignore } from '../system/async';
import type { Context } from './context';

/** Each with how to tell from the words after it that the command is meant. */
const LATER_COMMANDS = new Map<string, (words: string[]) => boolean>([
  ['fetch', (words) => words.some(isRemoteId)],
  ['sandbox', ([word = '']) => ['create', 'ls', 'exec', 'diff', 'apply', 'rm'].includes(word)],
]);

export async function meansOwnTask(context: Context, argv: string[]): Promise<boolean> {
  if (!argv.some((word) => LATER_COMMANDS.has(word))) return false;
  const { operands, unknown } = context.program.parseOptions(argv);
  const [first = '', ...others] = [...operands, ...unknown];
  if (LATER_COMMANDS.get(first)?.(others) ?? true) return false;
  if (others.includes('--help') || others.includes('-h') || !context.findFile()) return false;
  const listing = await context.call('project.list', { caller: context.caller() }).catch(ignore);
  return !!listing?.tasks.some(({ name }) => name === first);
}
