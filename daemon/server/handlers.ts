import { EXIT_NOT_FOUND, UserError } from '../../schema/errors';
import type { Caller, Events, Method, Request, Result } from '../../schema/protocol';
import { hasEnded, type RunRecord } from '../../schema/reports';
import { sizeBytes } from '../../schema/units';
import { checkEnvironmentName } from '../analysis/environments';
import type { Model } from '../analysis/model';
import { diagnosticsOf } from '../analysis/positions';
import { select, selectWithDeps } from '../analysis/select';
import { beyond, bytesOf, evict, holdingsOf } from '../cache/eviction';
import { clean } from '../engine/operations/clean';
import { down } from '../engine/operations/down';
import { applyRetention } from '../engine/operations/prune';
import { restoreResults, storeResults } from '../engine/operations/store-restore';
import { listRunning } from '../engine/operations/workloads';
import { Plan, planFor } from '../engine/plan/plan';
import { emptyPlan, planOfSelection } from '../engine/plan/requests';
import { explain } from '../engine/results/forecast';
import { diffReleases } from '../engine/services/releases';
import { BUILD } from '../system/build';
import { fetchIncludes } from '../workspace/project/git-includes';
import { listingOf } from '../workspace/project/listing';
import { problemsOf } from '../workspace/project/validate';
import { examine } from './doctor';
import { openLanguageServer } from './language-thread';
import type { Session } from './session';

type Handlers = { [M in Method]: (request: Request<M>, session: Session) => Result<M> | Promise<Result<M>> };

const modelOf = ({ server }: Session, caller: Caller) => server.engine.project(caller.file).model();
const partsOf = ({ server }: Session) => server.engine.parts;
const quietly = ({ signal }: Session) => ({ signal, activity: () => {} });
const planOf = (session: Session, caller: Caller) => emptyPlan(modelOf(session, caller), caller);

/** What a request names may be missing only because of such an error, which is then the thing to report. */
const isBroken = ({ problems }: Model) => problems.some(({ severity }) => severity === 'error');

function modelToShow(session: Session, caller: Caller): Model {
  const model = modelOf(session, caller);
  // An editor learns from the listing that its environment has gone.
  if (!caller.passive && !isBroken(model)) checkEnvironmentName(model, caller.environment);
  return model;
}

function fetchFor(session: Session, caller: Caller, { renew }: { renew: boolean }) {
  const onFetch = (source: Events['includes.fetching']) => session.emit('includes.fetching', source);
  return fetchIncludes(session.server.engine.project(caller.file), { caller, renew, signal: session.signal, onFetch });
}

function runOf(session: Session, id: string): RunRecord {
  const run = partsOf(session).runs.get(id);
  if (!run) throw new UserError(`no run "${id}"`, { exitCode: EXIT_NOT_FOUND });
  return run;
}

function afterAnswering(session: Session, action: () => void): null {
  session.afterAnswer = action;
  return null;
}

/** Each method of the protocol, handed to the part that does the work. */
export const handlers: Handlers = {
  hello: () => ({ ...BUILD, pid: process.pid }),
  'daemon.status': (_, { server }) => server.status,
  'daemon.stop': (_, session) => afterAnswering(session, () => session.server.lifetime?.stop()),
  'daemon.retire': (_, { server }) => server.lifetime?.retire() ?? null,
  'lsp.open': (_, session) => openLanguageServer(session),
  doctor: async ({ caller }, { server }) => ({ checks: await examine(server, caller) }),
  subscribe({ caller, sources = false }, session) {
    const { feeds, engine } = session.server;
    session.following.add('all');
    if (caller)
      session.own(
        'project',
        feeds.subscribe({ caller, sources, tell: (change) => session.emit('project.changed', change) }),
      );
    for (const watch of engine.watches) session.emit('watch.updated', watch);
    return { active: engine.parts.runs.active.map(({ record }) => record) };
  },

  'project.list': (request, session) => listingOf(modelToShow(session, request.caller), request, request.caller),
  'project.validate'({ caller, filter, exclude }, session) {
    const model = modelToShow(session, caller);
    const selected = filter || exclude ? selectWithDeps(model, { filter, exclude }) : undefined;
    if (selected?.length === 0 && !isBroken(model))
      throw new UserError('nothing matches the filters', { exitCode: EXIT_NOT_FOUND });
    return { diagnostics: diagnosticsOf(model, problemsOf(model, caller, selected)) };
  },
  async 'project.explain'({ tolerant = false, ...request }, session) {
    const model = modelOf(session, request.caller);
    const plan = tolerant ? new Plan(model, request, select(model, 'task', request)) : planFor(model, request);
    return { tasks: await explain(partsOf(session), plan, { offline: tolerant }) };
  },
  'project.clean': (request, session) =>
    clean(partsOf(session), planOfSelection(modelOf(session, request.caller), request), request, quietly(session)),
  'includes.pull': async ({ caller }, session) => ({ includes: await fetchFor(session, caller, { renew: true }) }),

  async 'run.start'(request, session) {
    let model = modelOf(session, request.caller);
    if (model.checkouts.some(({ isFetched }) => !isFetched)) {
      await fetchFor(session, request.caller, { renew: false });
      model = modelOf(session, request.caller);
    }
    session.signal.throwIfAborted();
    // A broken settings file stops the run here, not in the middle.
    partsOf(session).settings();
    const started = session.server.engine.start(model, request);
    session.following.add(started.watch ?? started.id);
    if (request.foreground) session.foreground.add(started.watch ?? started.id);
    return started;
  },
  'run.follow'({ id }, session) {
    const run = runOf(session, id);
    if (run.watch || !hasEnded(run.phase)) session.following.add(run.watch ?? id);
    return run;
  },
  'run.get': ({ id }, session) => runOf(session, id),
  'run.list'({ limit, task }, session) {
    const runs: RunRecord[] = [];
    for (const run of partsOf(session).runs.all()) {
      const hasLog = ({ name, log }: { name: string; log?: string }) => name === task && log;
      if ((!task || run.tasks.some(hasLog) || run.services.some(hasLog)) && runs.push(run) >= limit) break;
    }
    return { runs };
  },
  'run.cancel': async (request, { server }) => ({ canceled: await server.engine.cancel(request) }),
  'run.release': ({ task }, session) =>
    partsOf(session)
      .keptPlaces.release(task)
      .then(() => null),
  'log.read': (request, session) => partsOf(session).runs.readLog(request),

  'services.down': (request, session) => down(partsOf(session), modelOf(session, request.caller), request),
  'services.diff': async (request, session) => ({
    services: await diffReleases(partsOf(session), modelOf(session, request.caller), request, session.signal),
  }),
  async 'workloads.list'({ caller }, session) {
    const parts = partsOf(session);
    const running = await listRunning(parts, planOf(session, caller));
    return { workloads: [...running.map(({ workload }) => workload), ...parts.services.forwards] };
  },
  async 'workloads.watch'({ caller }, session) {
    const controller = new AbortController();
    session.own('workloads', () => controller.abort());
    (await partsOf(session).runtimes.containers(planOf(session, caller).target)).watchWorkloads(
      () => session.emit('workloads.changed', {}),
      controller.signal,
    );
    return null;
  },

  'stream.shell': (request, { streams }) => streams.shell(request),
  'stream.log': (request, { streams }) => streams.log(request),
  async 'stream.write'({ id, data, end }, { streams }) {
    const attachment = await streams.attachment(id);
    if (data) await attachment.write(Buffer.from(data, 'base64'));
    if (end) attachment.endInput();
    return null;
  },
  'stream.resize': async ({ id, ...size }, { streams }) => (await streams.attachment(id)).resize(size) ?? null,
  'stream.wait': ({ id }, { streams }) => streams.wait(id),
  'stream.close': ({ id }, { streams }) => streams.close(id).then(() => null),

  async 'cache.list'(_, session) {
    const { store, settings } = partsOf(session);
    const holdings = await holdingsOf(store);
    const entries = holdings.map((holding) => {
      const { key, task, createdAt, usedAt, parts } = holding;
      return { key, task, createdAt, usedAt: Math.round(usedAt), bytes: bytesOf([holding]), files: parts.size - 1 };
    });
    return { entries, bytes: bytesOf(holdings), limitBytes: sizeBytes(settings().cacheSize) };
  },
  async 'cache.prune'({ caller, maxBytes, maxAgeMs }, session) {
    const parts = partsOf(session);
    const retention = { maxBytes: maxBytes ?? sizeBytes(parts.settings().cacheSize), maxAgeMs };
    const removed = caller ? await applyRetention(parts, modelOf(session, caller), caller) : [];
    removed.push(await evict(parts.store, (holdings) => beyond(holdings, retention)));
    return removed.reduce((sum, { entries, bytes }) => ({ entries: sum.entries + entries, bytes: sum.bytes + bytes }));
  },
  'cache.store': (request, session) =>
    storeResults(
      partsOf(session),
      planOfSelection(modelOf(session, request.caller), request),
      request.folder,
      quietly(session),
    ),
  'cache.restore': (request, session) =>
    restoreResults(
      partsOf(session),
      planOfSelection(modelOf(session, request.caller), request),
      request.folder,
      quietly(session),
    ),
};
