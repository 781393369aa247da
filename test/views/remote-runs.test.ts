import { describe, expect, it } from 'vitest';
import { isLater, Tracker } from '../../daemon/client/tracker';
import { type Awaited, RemoteRuns } from '../../extension/remote/remote-runs';
import { reachesRunner } from '../../extension/remote/runners';
import {
  describeOrigin,
  originOf,
  runLookOf,
  splitTeamRuns,
  taskLookOf,
  teamTextOf,
} from '../../extension/views/run-looks';
import { EXIT_NOT_FOUND, UserError } from '../../schema/errors';
import type { Phase, RunRecord } from '../../schema/reports';

const [EARLIER, REMOTE, LATER] = ['0aaaaaaa1000', 'r0aaaaaaa2000', '0aaaaaaa3000'];
const ORIGIN = { namespace: 'builds', user: 'ada', project: 'shop' };
const SILENT = 'the cluster does not answer';

const record = (phase: Phase, remote = {}, more = {}): RunRecord => ({
  id: REMOTE,
  phase,
  title: 'test',
  targets: ['test'],
  environment: 'team',
  startedAt: 0,
  durationMs: 0,
  remote: { ...ORIGIN, ...remote },
  warnings: [],
  services: [],
  tasks: [{ name: 'test', phase, durationMs: 0 }],
  ...more,
});

/** A window, whose daemon finds `found` on the cluster. Windows with one `kept` follow each other. */
async function window({ kept = [] as Awaited[], found = undefined as RunRecord | undefined } = {}) {
  const listeners = new Map();
  const calls = [];
  let close: () => void;
  const connection = {
    closed: new Promise<void>((resolve) => (close = resolve)),
    on: (event, listener) => listeners.set(event, listener),
    async call(method, params) {
      if (method.startsWith('remote.')) calls.push([method, params.caller?.environment]);
      if (method === 'remote.open' && !found) throw new UserError('no such run', { exitCode: EXIT_NOT_FOUND });
      return method === 'run.list' ? { runs: [] } : found;
    },
  };
  const tracker = new Tracker(() => {});
  const remote = new RemoteRuns({
    tracker,
    call: connection.call,
    callerIn: (environment) => ({ environment }),
    memory: { read: () => [...kept], write: (runs) => kept.splice(0, Infinity, ...runs) },
    onChange() {},
  });
  remote.attach(connection);
  await tracker.follow(connection);
  const emit = (event: string, params: object) => listeners.get(event)(params);
  const start = () => {
    emit('run.updated', record('running'));
    remote.noteStart(record('running'));
  };
  return { tracker, remote, calls, kept, emit, start, loseDaemon: () => close() ?? connection.closed };
}

describe("a window's remote runs", () => {
  it("keeps a colleague's run out of the history and of its own", async () => {
    const { tracker, remote, emit } = await window({ found: record('running', {}, { environment: 'theirs' }) });
    await remote.watch('team');
    emit('remote.changed', { environment: 'team', runs: [record('running', {}, { environment: 'theirs' })] });
    await remote.follow(REMOTE);
    emit('run.updated', record('failed'));
    expect(tracker.run(REMOTE).phase).toBe('failed');
    expect([tracker.runs, remote.own]).toEqual([[], []]);
    expect(remote.takeEnd(record('failed'))).toBeUndefined();
    expect(remote.callerFor(REMOTE).environment).toBe('team');
  });

  it('drops the list of an environment that is no longer selected, also one that comes late', async () => {
    const { remote, emit, calls } = await window();
    await remote.watch(undefined);
    expect(calls).toEqual([]);
    await remote.watch('team');
    emit('remote.changed', { environment: 'team', runs: [record('running')] });
    await remote.watch('other');
    emit('remote.changed', { environment: 'team', runs: [record('running')] });
    expect(remote.team).toBeUndefined();
  });

  it('tells of an end once, and knows that the outputs came with it', async () => {
    const { remote, start, kept } = await window();
    start();
    expect(remote.takeEnd(record('running'))).toBeUndefined();
    expect(remote.takeEnd(record('succeeded'))).toEqual({ wasAttended: true });
    expect(remote.takeEnd(record('succeeded'))).toBeUndefined();
    expect([kept, remote.isOwn(REMOTE)]).toEqual([[], true]);
  });

  it('shows no phase that a lost daemon has told, and takes the run up again', async () => {
    const { remote, start, emit, loseDaemon } = await window();
    start();
    await remote.watch('team');
    emit('remote.changed', { environment: 'team', runs: [record('running')] });
    await loseDaemon();
    expect([remote.own, remote.team]).toEqual([[], undefined]);
    expect(remote.resumable).toMatchObject([{ id: REMOTE }]);
    expect(remote.takeEnd(record('succeeded'))).toEqual({ wasAttended: false });
  });

  it('after a reload, leaves the cluster alone until it is selected and answers', async () => {
    const first = await window();
    first.start();
    const { remote, emit } = await window({ kept: first.kept, found: record('succeeded') });
    expect(remote.left).toEqual([{ id: REMOTE, title: 'test', environment: 'team' }]);
    expect(remote.resumable).toEqual([]);
    await remote.watch('team');
    emit('remote.changed', { environment: 'team', runs: [], trouble: SILENT });
    expect(remote.resumable).toEqual([]);
    emit('remote.changed', { environment: 'team', runs: [] });
    expect(remote.resumable).toHaveLength(1);
    expect(remote.takeEnd(await remote.follow(REMOTE))).toEqual({ wasAttended: false });
    expect([remote.left, remote.own]).toEqual([[], [record('succeeded')]]);
  });

  it('forgets a run that has expired', async () => {
    const { remote } = await window({ kept: [{ id: REMOTE, title: 'test', environment: 'team' }] });
    await expect(remote.follow(REMOTE)).rejects.toThrow('no such run');
    expect(remote.left).toEqual([]);
  });

  it('orders local and remote runs by their time', () => {
    expect([isLater(REMOTE, EARLIER), isLater(LATER, REMOTE), isLater(REMOTE, LATER)]).toEqual([true, true, false]);
  });

  it('finds a runner behind a group, and ends on a cycle', () => {
    const tasks = [
      { name: 'all', deps: ['test'] },
      { name: 'test', deps: [], runner: 'team' },
      { name: 'loop', deps: ['loop'] },
    ];
    expect(['all', 'loop', 'absent'].map((name) => reachesRunner({ tasks }, [name]))).toEqual([true, false, false]);
  });
});

describe('the look of a remote run', () => {
  it.each([
    [record('running'), undefined, 'running', 'run active attachable'],
    [record('pending'), undefined, 'pending', 'run active'],
    [record('running'), SILENT, 'unknown, last seen running', 'run active'],
    [record('unknown'), undefined, 'unknown', 'run idle'],
    [record('succeeded', { outputs: ['test'] }, { durationMs: 2000 }), SILENT, 'succeeded in 2s', 'run idle fetchable'],
  ])('%#', (run, trouble, text, context) => {
    expect(runLookOf(run, trouble)).toMatchObject({ text, context });
  });

  it('adds no row for a cluster without runs, and owns up to one that it cannot read', () => {
    const runs = [record('running'), record('failed')];
    const teams = [undefined, { runs: [] }, { runs }, { runs, trouble: SILENT }, { runs: [], trouble: 'forbidden' }];
    expect(teams.map(teamTextOf)).toEqual([undefined, undefined, '1 in progress', 'out of date', 'not available']);
  });

  it('folds old runs away, but none that is in progress', () => {
    const phases: Phase[] = ['failed', 'succeeded', 'succeeded', 'aborted', 'pending'];
    const { recent, earlier } = splitTeamRuns(phases.map((phase) => record(phase)));
    expect([recent.length, earlier]).toEqual([4, [record('aborted')]]);
  });

  it("keeps other people's text on one line, without escapes", () => {
    const origin = { ...ORIGIN, user: 'system:serviceaccount:builds:ci', commit: '1a2b3c4d5e6f7', isDirty: true };
    expect(originOf(origin)).toBe('ci · 1a2b3c4d+');
    expect(describeOrigin({ ...ORIGIN, user: 'a\nb', project: '\x1b[2Jc' })).toBe('Started by a b, in \uFFFD[2Jc');
  });

  const notRun = { state: 'not-run', text: 'not run yet', tone: 'idle' };
  const stale = (run: string) => ({ state: 'stale', text: 'stale', tone: 'stale', last: { run } });
  it.each([
    [record('running'), notRun, 'running on team', 'running'],
    [record('running', { trouble: SILENT }), notRun, 'unknown on team', 'unknown'],
    [record('failed'), stale(EARLIER), 'failed on team · here: stale', 'bad'],
    [record('succeeded'), stale(EARLIER), 'succeeded on team · here: stale', 'stale'],
    [record('failed'), stale(LATER), 'stale', 'stale'],
  ])("stands beside its task's status: %#", (run, status, text, tone) => {
    expect(taskLookOf('test', status, [run])).toEqual({ text, tone });
  });
});
