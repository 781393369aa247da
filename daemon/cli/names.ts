// Globs for the commands whose requests take one name.

import { UserError } from '../../schema/errors';
import { printable } from '../client/text/style';
import type { Context } from './context';

export async function namesFor(context: Context, name: string): Promise<string[]> {
  return name.includes('*') ? (await context.call('project.match', { caller: context.caller(), name })).names : [name];
}

export async function onlyNameFor(context: Context, name: string): Promise<string> {
  const [first = name, ...others] = await namesFor(context, name);
  if (others.length)
    throw new UserError(`"${name}" matches ${[first, ...others].slice(0, 10).join(', ')}. Name one of them.`);
  return first;
}

/** Of a glob's matches, those that are refused are passed over, unless all are. Gives the others. */
export async function forEachName(
  context: Context,
  name: string,
  act: (name: string) => Promise<void>,
): Promise<string[]> {
  const done: string[] = [];
  const refusals: UserError[] = [];
  for (const each of await namesFor(context, name))
    try {
      await act(each);
      done.push(each);
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      refusals.push(error);
    }
  if (!done.length) throw refusals[0];
  for (const { message } of refusals) context.say(context.style('dim', printable(message)));
  return done;
}
