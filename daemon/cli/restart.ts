import { UserError } from '../../schema/errors';
import type { Result } from '../../schema/protocol';
import { hasEnded, isFailure, type RunRecord } from '../../schema/reports';
import { ConnectionLost } from '../client/connection';
import { printable } from '../client/text/style';
import { deferred } from '../system/async';
import type { Context } from './context';
import type { CommonOptions } from './options';

/** Returns when it runs again. What it prints stays with the run that it belongs to, which need never end. */
export async function restart(context: Context, name: string, options: CommonOptions): Promise<void> {
  const connection = await context.connect();
  const started = await context.call('work.restart', { caller: context.caller(options), name });
  // An update has only the tasks that changed, so each one just prompts a look at the whole record.
  let updated = deferred<boolean>();
  connection.on('run.updated', () => updated.resolve(true));
  while (!isBack(await context.call('run.follow', { id: started.run }), started)) {
    if (!(await Promise.race([updated.promise, connection.closed]))) throw new ConnectionLost();
    updated = deferred();
  }
  if (options.json) context.printJson(started);
  else context.say(`Restarted ${printable(started.name)}.`);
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
