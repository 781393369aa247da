import type { RunRequest } from '../../schema/protocol';
import type { remoteMethods } from '../../schema/remote';
import { hasEnded, type RunRecord } from '../../schema/reports';
import type { FollowedRun } from '../remote/follow/followed-run';
import { type Context, type Handlers, progressOf } from './context';
import type { Session } from './session';

export const remoteHandlers: Handlers<keyof typeof remoteMethods> = {
  'remote.list': async (request, { server }) => ({ runs: await server.remoteRuns.list(request) }),
  'remote.watch'({ caller, limit }, { server, session }) {
    const controller = new AbortController();
    session.own('remote runs', () => controller.abort());
    if (caller)
      void server.remoteRuns.watch(
        caller,
        limit,
        (update) => session.emit('remote.changed', update),
        controller.signal,
      );
    return null;
  },
  'remote.open': async ({ id, caller }, { server }) => (await server.remoteRuns.get(id, caller)).record,
  'remote.fetch': async ({ id, caller, names }, { server: { remoteRuns }, session }) =>
    remoteRuns.fetch(await remoteRuns.get(id, caller), caller, names, progressOf(session)),
  'remote.pod': (request, { server }) => server.remoteRuns.podOf(request),
};

export async function startRemotely(
  { server: { remoteRuns }, session }: Context,
  request: RunRequest,
): Promise<{ id: string }> {
  const run = await remoteRuns.start(request, progressOf(session));
  const tell = (record: RunRecord) => session.emit('run.updated', record);
  // The last update waits for the outputs.
  const tellNow = (record: RunRecord) => (request.foreground && hasEnded(record.phase) ? undefined : tell(record));
  session.own(`started ${run.id}`, run.subscribe(tellNow));
  tellNow(run.record);
  if (request.foreground) {
    session.awaited.add(run.id);
    void remoteRuns.attend(run, request.caller, tell, session.signal);
  }
  return { id: run.id };
}

export function followRemotely(session: Session, run: FollowedRun): RunRecord {
  if (!hasEnded(run.record.phase) && !session.owns(`started ${run.id}`))
    session.own(
      `followed ${run.id}`,
      run.subscribe((record) => session.emit('run.updated', record)),
    );
  return run.record;
}
