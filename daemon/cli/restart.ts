import { UserError } from '../../schema/errors';
import type { Result } from '../../schema/protocol';
import { hasEnded, isFailure, type RunRecord } from '../../schema/reports';
import { ConnectionLost } from '../client/connection';
import { printable } from '../client/text/style';
import { deferred } from '../system/async';
import type { Context } from './context';
import { forEachName } from './names';
import type { CommonOptions } from './options';

export async function restart(context: Context, name: string, options: CommonOptions): Promise<void> {
  const restarted: Result<'work.restart'>[] = [];
  const caller = context.caller(options);
  await forEachName(context, name, async (each) => {
    restarted.push(await context.call('work.restart', { caller, name: each }));
  });
  for (const started of restarted) await untilBack(context, started);
  if (options.json) context.printJson({ ...restarted[0], ...(restarted.length > 1 && { restarted }) });
  else context.say(`Restarted ${printable(restarted.map((each) => each.name).join(', '))}.`);
}

/** Returns when it runs again. What it prints stays with the run that it belongs to, which need never end. */
async function untilBack(context: Context, started: Result<'work.restart'>): Promise<void> {
  const connection = await context.connect();
  // An update has only the tasks that changed, so each one just prompts a look at the whole record.
  let updated = deferred<boolean>();
  connection.on('run.updated', () => updated.resolve(true));
  while (!isBack(await context.call('run.follow', { id: started.run }), started)) {
    if (!(await Promise.race([updated.promise, connection.closed]))) throw new ConnectionLost();
    updated = deferred();
  }
}

/** Throws once it is clear that it will not be. */
function isBack(run: RunRecord, { kind, name }: Result<'work.restart'>): boolean {
  const own = (kind === 'task' ? run.tasks : run.services).find((each) => each.name === name);
  if (own?.phase === 'ready' || own?.phase === 'succeeded') return true;
  if (own?.phase === 'running') return own.activity === undefined;
  const isOpen = !own || own.phase === 'pending' || own.phase === 'starting';
  if (isOpen && !hasEnded(run.phase)) return false;
  const failed = run.tasks.find(({ phase }) => isFailure(phase));
  const why = own?.error ?? (failed && `${failed.name}: ${failed.error}`);
  throw new UserError(printable(why || `the restart of ${name} was cut short`));
}
