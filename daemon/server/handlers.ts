import { EXIT_NOT_FOUND, UserError } from '../../schema/errors';
import type { Caller, Events } from '../../schema/protocol';
import { hasEnded, isRemoteId, type RunRecord } from '../../schema/reports';
import { checkEnvironmentName } from '../analysis/environments';
import type { Model } from '../analysis/model';
import { namesMatching, selectWithDeps } from '../analysis/select';
import { diagnosticsOf } from '../analysis/text/positions';
import type { Engine } from '../engine/engine';
import { asRemote } from '../remote/start/runner';
import { BUILD } from '../system/build';
import { fetchIncludes } from '../workspace/project/git-includes';
import { listingOf } from '../workspace/project/listing';
import { problemsOf } from '../workspace/project/validate';
import { type Context, type Handlers, progressOf } from './context';
import { examine } from './doctor';
import { openLanguageServer } from './language-thread';
import { followRemotely, remoteHandlers, startRemotely } from './remote-handlers';
import { sandboxHandlers } from './sandbox-handlers';

/** What a request names may be missing only because of such an error, which is then the thing to report. */
const isBroken = ({ problems }: Model) => problems.some(({ severity }) => severity === 'error');

function modelToShow(engine: Engine, caller: Caller): Model {
  const model = engine.project(caller.file).model();
  // An editor learns from the listing that its environment has gone.
  if (!caller.passive && !isBroken(model)) checkEnvironmentName(model, caller.environment);
  return model;
}

function fetchFor({ engine, session }: Context, caller: Caller, { renew }: { renew: boolean }) {
  const onFetch = (source: Events['includes.fetching']) => session.emit('includes.fetching', source);
  return fetchIncludes(engine.project(caller.file), { caller, renew, signal: session.signal, onFetch });
}

async function fetchMissing(context: Context, caller: Caller): Promise<void> {
  const { checkouts } = context.engine.project(caller.file).model();
  if (checkouts.some(({ isFetched }) => !isFetched)) await fetchFor(context, caller, { renew: false });
}

function runOf(engine: Engine, id: string): RunRecord {
  const run = engine.runs.get(id);
  if (!run) throw new UserError(`no run "${id}"`, { exitCode: EXIT_NOT_FOUND });
  return run;
}

/** By its own id, or by that of one of its logs. Undefined for a local run. */
function remoteRunOf({ server }: Context, id = '') {
  const [run = ''] = id.split('/');
  return isRemoteId(run) ? server.remoteRuns.get(run) : undefined;
}

/** Each method of the protocol, handed to the part that does the work. */
export const handlers: Handlers = {
  ...remoteHandlers,
  ...sandboxHandlers,

  hello: (_, { server }) => ({ ...BUILD, pid: process.pid, proof: server.lifetime?.endpoint.proof }),
  'daemon.status': (_, { server }) => server.status,
  'daemon.stop'(_, { server }) {
    // A turn later, when the answer has been sent.
    setImmediate(() => server.lifetime?.stop());
    return null;
  },
  'daemon.retire': (_, { server }) => server.lifetime?.retire() ?? null,
  'lsp.open': (_, { server, session }) => openLanguageServer(server, session),
  doctor: async ({ caller }, { server }) => ({ checks: await examine(server, caller) }),
  subscribe({ caller, sources = false }, { server, engine, session }) {
    session.following.add('all');
    const tell = (change: Events['project.changed']) => session.emit('project.changed', change);
    if (caller) session.own('project', server.feeds.subscribe({ caller, sources, tell }));
    for (const watch of engine.watches) session.emit('watch.updated', watch);
    return { active: engine.runs.active.map(({ record }) => record) };
  },

  async 'project.list'({ caller, status, ...selection }, { engine }) {
    const listing = listingOf(modelToShow(engine, caller), selection, caller);
    if (!status) return listing;
    const statuses = new Map((await engine.taskStatuses(caller)).map((each) => [each.name, each]));
    return { ...listing, tasks: listing.tasks.map((task) => ({ ...task, status: statuses.get(task.name) })) };
  },
  'project.validate'({ caller, filter, exclude }, { engine }) {
    const model = modelToShow(engine, caller);
    const selected = filter || exclude ? selectWithDeps(model, { filter, exclude }) : undefined;
    if (selected?.length === 0 && !isBroken(model))
      throw new UserError('nothing matches the filters', { exitCode: EXIT_NOT_FOUND });
    return { diagnostics: diagnosticsOf(model, problemsOf(model, caller, selected)) };
  },
  async 'project.affected'(request, context) {
    if (request.isToRun) await fetchMissing(context, request.caller);
    return context.engine.affected(request, context.session.signal);
  },
  'project.match': ({ caller, name }, { engine }) => ({ names: namesMatching(modelToShow(engine, caller), name) }),
  async 'project.explain'(request, { engine }) {
    const warnings: string[] = [];
    const tasks = await engine.explain(request, (text) => warnings.push(text));
    return warnings.length ? { tasks, warnings } : { tasks };
  },
  'project.clean': (request, { engine, session }) => engine.clean(request, progressOf(session)),
  'tasks.status': async ({ caller }, { engine }) => ({ tasks: await engine.taskStatuses(caller) }),
  'tasks.watch'({ caller }, { engine, session }) {
    session.own(
      'tasks',
      engine.followTasks(caller, (update) => session.emit('tasks.changed', update)),
    );
    return null;
  },
  'includes.pull': async ({ caller }, context) => ({ includes: await fetchFor(context, caller, { renew: true }) }),

  async 'run.start'(request, context) {
    const { engine, session } = context;
    const project = engine.project(request.caller.file);
    await fetchMissing(context, request.caller);
    session.signal.throwIfAborted();
    const remote = asRemote(project.lastModel(), request);
    if (remote) return startRemotely(context, { ...remote, ...request.ifRemote });
    const started = engine.start(project.lastModel(), request);
    session.following.add(started.watch ?? started.id);
    if (request.foreground) session.foreground.add(started.watch ?? started.id);
    return started;
  },
  async 'run.follow'({ id }, { server, engine, session }) {
    if (isRemoteId(id)) return followRemotely(session, await server.remoteRuns.get(id));
    const run = runOf(engine, id);
    if (run.watch || !hasEnded(run.phase)) session.following.add(run.watch ?? id);
    return run;
  },
  'run.get': ({ id }, context) => remoteRunOf(context, id)?.then(({ record }) => record) ?? runOf(context.engine, id),
  'run.list'({ limit, task, rounds = Infinity }, { engine }) {
    const runs: RunRecord[] = [];
    for (const run of engine.runs.all()) {
      if (run.watch && runs.filter(({ watch }) => watch === run.watch).length >= rounds) continue;
      const hasLog = ({ name, log }: { name: string; log?: string }) => name === task && log;
      if ((!task || run.tasks.some(hasLog) || run.services.some(hasLog)) && runs.push(run) >= limit) break;
    }
    return { runs };
  },
  async 'run.cancel'(request, context) {
    const remote = remoteRunOf(context, request.id);
    if (!remote) return { canceled: await context.engine.cancel(request) };
    if (request.task) throw new UserError('a remote run is canceled as a whole');
    const run = await remote;
    return { canceled: (await context.server.remoteRuns.cancel(run, request)) ? [run.id] : [] };
  },
  'run.release': ({ task }, { engine }) => engine.releaseFailure(task).then(() => null),
  'tests.get': ({ id }, context) => remoteRunOf(context, id)?.then((run) => run.tests(id)) ?? context.engine.tests(id),
  'log.read': (request, context) =>
    remoteRunOf(context, request.log)?.then((run) => run.readLog(request)) ?? context.engine.readLog(request),

  async 'terminal.write'({ log, data, end }, { engine }) {
    const terminal = engine.terminals.of(log);
    if (data) await terminal.write(Buffer.from(data, 'base64'));
    if (end) terminal.endInput();
    return null;
  },
  'terminal.resize': ({ log, ...size }, { engine }) => engine.terminals.of(log).resize(size) ?? null,
  'terminal.find': ({ name }, { engine }) => engine.terminals.find(name),

  'services.down': (request, { engine }) => engine.down(request),
  'services.stop': (request, { engine }) => engine.stopService(request),
  'work.restart': (request, { engine }) => engine.restart(request),
  'services.status': ({ caller }, { engine }) => engine.serviceStatus(caller),
  'services.watch'({ caller, mirror }, { server: { serviceFeeds }, session }) {
    const tell = (update: Events['services.changed']) => session.emit('services.changed', update);
    session.own('services', mirror ? serviceFeeds.mirror(caller.file, tell) : serviceFeeds.watch(caller, tell));
    return null;
  },
  'services.diff': async (request, { engine, session }) => ({ services: await engine.diff(request, session.signal) }),
  'workloads.list': async ({ caller }, { engine }) => ({ workloads: await engine.workloads(caller) }),
  async 'workloads.watch'({ caller }, { engine, session }) {
    const controller = new AbortController();
    session.own('workloads', () => controller.abort());
    (await engine.runtimeOf(caller)).workloads.watch(() => session.emit('workloads.changed', {}), controller.signal);
    return null;
  },

  'stream.shell': (request, { session }) => session.streams.shell(request),
  'stream.log': (request, { session }) => session.streams.log(request),
  async 'stream.write'({ id, data, end }, { session }) {
    const attachment = await session.streams.attachment(id);
    if (data) await attachment.write(Buffer.from(data, 'base64'));
    if (end) attachment.endInput();
    return null;
  },
  'stream.resize': async ({ id, ...size }, { session }) => (await session.streams.attachment(id)).resize(size) ?? null,
  'stream.wait': ({ id }, { session }) => session.streams.wait(id),
  'stream.ending': ({ id }, { session }) => session.streams.ending(id),
  'stream.close': ({ id }, { session }) => session.streams.close(id).then(() => null),

  'cache.list': (_, { engine }) => engine.listCache(),
  'cache.prune': (request, { engine }) => engine.pruneCache(request),
  'cache.store': (request, { engine, session }) => engine.storeResults(request, progressOf(session)),
  'cache.restore': (request, { engine, session }) => engine.restoreResults(request, progressOf(session)),
};
