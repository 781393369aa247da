import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { shownRun } from '../../daemon/remote/follow/shown-run';
import { recordIn } from '../../daemon/runtimes/kubernetes/remote/records';

describe('a record on the cluster', () => {
  const run = {
    id: 'r000000000abc',
    phase: 'running',
    title: 'a',
    targets: [],
    tasks: [{ name: 'a', phase: 'running' }],
    services: [],
    warnings: [],
    remote: { user: 'u', project: 'p' },
  };
  const read = (data: Buffer, annotations = {}) =>
    recordIn({
      metadata: { name: `swage-run-${run.id}`, annotations },
      binaryData: { 'run.json.gz': data.toString('base64') },
    });
  const packed = (more = {}, version = 1) =>
    gzipSync(JSON.stringify({ version, endedLogs: [], run: { ...run, ...more } }));

  it('is read with the remarks that are whole', () => {
    expect(read(packed(), { 'swage.dev/waiting': '"for room"', 'swage.dev/verdict': '{' })).toEqual({
      run,
      endedLogs: [],
      waiting: 'for room',
    });
  });

  it.each([
    ['of a later format', packed({}, 2)],
    ['cut short', packed().subarray(0, 40)],
    ["under another run's name", packed({ id: 'r000000000abd' })],
    ['without services', packed({ services: undefined })],
    ['without a user', packed({ remote: {} })],
    ['with an unknown phase', packed({ tasks: [{ name: 'a', phase: 'done' }] })],
  ])('is passed over if it is %s', (_, data) => {
    expect(read(data)).toBeUndefined();
  });
});

describe('a run without a worker', () => {
  const run = {
    phase: 'pending',
    startedAt: 0,
    remote: {},
    warnings: [],
    services: [],
    tasks: [{ name: 'a', phase: 'pending' }],
  };
  const shown = (more: object, now = 5) => shownRun({ run, deadlineAt: 10, isAbandoned: true, ...more } as never, now);

  it.each([
    ['pending', { isAbandoned: false }, 5],
    ['timed-out', {}, 11],
    ['unknown', { hasWorker: true }, 11],
    ['canceled', { verdict: { phase: 'canceled', error: 'canceled by somebody', at: 3 } }, 11],
  ])('is %s', (phase, more, now) => {
    expect(shown(more, now)).toMatchObject({ phase, tasks: [{ phase }] });
  });
});
