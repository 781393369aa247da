import * as z from 'zod';
import type { Context } from './tool';

export const narrowing = {
  affected: z.boolean().optional().describe('Only the tasks that the changes in git can reach.'),
  base: z.string().optional().describe('What `affected` compares with. Default: the main branch.'),
};

export async function narrow(
  { call, caller }: Context,
  input: { tasks?: string[]; environment?: string; affected?: boolean; base?: string },
  { isToRun = false } = {},
) {
  const { tasks: names, environment, affected: isWanted, base } = input;
  if (!isWanted && base !== undefined) throw new Error('"base" goes with "affected"');
  if (!isWanted) return {};
  const affected = await call('project.affected', { caller: caller(environment), names, base, isToRun });
  return { affected, only: affected.tasks.map(({ name }) => name) };
}
