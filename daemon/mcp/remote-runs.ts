// The daemon lists no remote run among its own, and brings outputs back only for the connection that started one. So this
// process remembers those that it has started, and keeps that connection until their outputs are here.
import type { Params, Result } from '../../schema/protocol';
import { hasEnded, isRemoteId, type RunRecord } from '../../schema/reports';
import { abortable, deferred, orTimeout } from '../system/async';
import { type Context, callWhileWanted } from './tool';

const MOST_REMEMBERED = 50;

interface OwnRun {
  /** It has not ended until the outputs have come back, or failed to. */
  record: RunRecord;
  /** Resolves at that end, or when the daemon has gone. */
  over: Promise<void>;
  isAttended: boolean;
}

const started = new Map<string, OwnRun>();

/** Starts any run, since only the daemon knows whether it will be remote. */
export async function startAndAttend(context: Context, request: Params<'run.start'>): Promise<string> {
  const connection = await context.connectApart();
  const over = deferred();
  let id: string | undefined;
  // The first updates come before the id.
  const early = new Map<string, RunRecord>();
  const take = (record: RunRecord) => {
    if (!record.remote) return;
    if (!id) early.set(record.id, record);
    if (record.id !== id) return;
    started.set(id, { record, over: over.promise, isAttended: true });
    if (hasEnded(record.phase)) over.resolve();
  };
  const stopListening = connection.on('run.updated', take);
  void Promise.race([over.promise, connection.closed]).then(() => {
    stopListening();
    connection.close();
    const own = id && started.get(id);
    if (own) own.isAttended = hasEnded(own.record.phase);
    over.resolve();
  });
  try {
    ({ id } = await connection.call('run.start', { ...request, ifRemote: { foreground: true, keepFailed: false } }));
  } finally {
    const first = id && early.get(id);
    if (first) take(first);
    else over.resolve();
  }
  for (const old of [...started.keys()].slice(0, -MOST_REMEMBERED)) started.delete(old);
  return id;
}

/** The record of a run whose outputs this process waits or has waited for, and otherwise nothing. */
export async function awaitOutputs({ signal }: Context, id: string, seconds: number): Promise<RunRecord | undefined> {
  const own = started.get(id);
  if (own?.isAttended) await abortable(orTimeout(seconds * 1000, own.over), signal);
  const now = started.get(id);
  return now?.isAttended ? now.record : undefined;
}

/** Any run's record. After it, the daemon answers for a remote run as for a local one. */
export async function openRun({ call, caller }: Context, id: string, environment?: string): Promise<RunRecord> {
  return call('run.get', { id }).catch((error) => {
    if (!isRemoteId(id)) throw error;
    return call('remote.open', { id, caller: caller(environment ?? started.get(id)?.record.environment) });
  });
}

export function ownRemoteRuns(context: Context): Promise<RunRecord[]> {
  return Promise.all(
    [...started.values()].map(({ record, isAttended }) =>
      isAttended ? record : openRun(context, record.id).catch((): RunRecord => ({ ...record, phase: 'unknown' })),
    ),
  );
}

export async function fetchOutputs(
  context: Context,
  input: { run: string; tasks?: string[]; environment?: string },
): Promise<Result<'remote.fetch'>> {
  const { id, remote, environment } = await openRun(context, input.run, input.environment);
  if (!remote) throw new Error(`${id} ran on this machine, so there is nothing to fetch`);
  const caller = context.caller(input.environment ?? environment);
  return callWhileWanted(context, 'remote.fetch', { id, caller, names: input.tasks });
}

/** For a run that this process has not seen to its end. */
export function withFetchAdvice(run: RunRecord): RunRecord {
  if (!run.remote?.outputs?.length || !hasEnded(run.phase)) return run;
  const advice = 'its outputs are not brought into the workspace by themselves. `fetch` does that';
  return { ...run, warnings: [...run.warnings, advice] };
}
