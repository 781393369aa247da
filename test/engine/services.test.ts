import { expect, it } from 'vitest';
import { advance, advanceUntil, engineRig, until } from '../rigs/engine';

const SERVICE_EVENTS = /create|detach|remove/;
const USER = { needs: ['db'], cmds: ['true'] };
const withServices = (services: object, tasks: object = { a: USER }, more = {}) =>
  engineRig(tasks, {}, { root: { services }, ...more });

it('starts a service once for the tasks that need it, after its own needs, and stops it after the last', async () => {
  const services = { db: { image: 'db', needs: ['disk'] }, disk: { image: 'disk' } };
  const p = withServices(services, { a: USER, b: { ...USER, deps: ['a'] }, c: { deps: ['b'], cmds: ['hold c'] } });
  const run = p.start(['c']);
  await p.held('c');
  await until(() => !p.containers.size);
  expect(p.trace(SERVICE_EVENTS)).toBe('create disk for run, create db for run, remove db, remove disk');
  expect(run.record.services.map(({ phase }) => phase)).toEqual(['stopped', 'stopped']);
});

it('holds a healthcheck to its timeout, says what it last printed, and removes the service', async () => {
  const p = withServices({ db: { image: 'db', healthcheck: { cmd: 'hold', timeout: '30s' } } });
  const run = p.start(['a']);
  await until(() => run.record.services[0]?.activity === 'waiting for its healthcheck');
  await advance(29_999);
  expect(run.record.phase).toBe('running');
  await advance(1);
  expect((await run.ended).tasks[0].error).toBe(
    'service db did not start: its healthcheck `hold` did not pass within 30s, and last said: not yet',
  );
  expect(p.trace(/create|remove|open/)).toBe('create db for run, remove db');
});

it('adopts what up left, replaces it in kind when it changes, and removes it only on down', async () => {
  const p = withServices({ db: { image: 'db' } });
  await p.run(['db'], { up: true });
  await p.run(['a']);
  p.define({ a: USER }, { services: { db: { image: 'db', cmd: 'other' } } });
  await p.run(['a']);
  expect(p.trace(SERVICE_EVENTS)).toBe('create db for up, detach db, detach db, create db for up, detach db');
  expect([(await p.down()).stopped, p.containers.size]).toEqual([['db'], 0]);
});

it('runs an init that a dead process still owed, and not one that has passed', async () => {
  const p = withServices({ db: { image: 'db', init: { cmds: ['echo ran >> inits'] } } });
  await p.run(['db'], { up: true });
  await p.run(['db'], { up: true });
  expect(p.read('inits')).toBe('ran\n');
  p.containers.get('db').owesInit = true;
  await p.run(['a']);
  expect([p.read('inits'), p.containers.get('db').owesInit, p.trace(/create/)]).toEqual([
    'ran\nran\n',
    false,
    'create db for up',
  ]);
});

it('removes a service whose init fails, but not an adopted one whose start is canceled', async () => {
  const p = withServices({
    bad: { image: 'db', init: { cmds: ['false'] } },
    db: { image: 'db', healthcheck: { cmd: 'hold' } },
  });
  expect((await advanceUntil(p.start(['bad'], { up: true }).ended)).services[0].error).toContain(
    'its init task bad:init failed',
  );
  const up = p.start(['db'], { up: true });
  (await until(() => p.containers.get('db'))).heal();
  await up.ended;
  const run = p.start(['a']);
  await until(() => run.record.services[0]?.activity === 'waiting for its healthcheck');
  await run.cancel();
  expect([...p.containers.keys()]).toEqual(['db']);
});

it('finishes an init for the second run when the first is canceled', async () => {
  const p = withServices({ db: { image: 'db', init: { cmds: ['hold init'] } } }, { a: USER, b: USER });
  const first = p.start(['a']);
  const init = await p.held('init');
  const second = p.start(['b']);
  await until(() => second.record.services.length);
  await first.cancel();
  init.exit();
  expect([(await second.ended).phase, p.trace(SERVICE_EVENTS)]).toEqual(['succeeded', 'create db for run, remove db']);
});

it.each([
  ['before', false],
  ['just after', true],
])("blames a service whose crash is told %s its dependent's exit", async (_, exitsFirst) => {
  const p = withServices(
    { db: { image: 'db', needs: ['disk'] }, disk: { image: 'disk' } },
    { a: { ...USER, cmds: ['hold a'] } },
  );
  const run = p.start(['a']);
  const a = await p.held('a');
  if (exitsFirst) a.exit(1);
  await advance(400);
  p.containers.get('disk').crash('exited with code 3');
  expect((await run.ended).tasks[0]).toMatchObject({
    phase: 'failed',
    error: 'service db lost what it needs: service disk exited with code 3',
  });
  expect(p.containers.size).toBe(0);
});

it('lets a run with another definition wait until the first has finished with the service', async () => {
  const p = withServices({ db: { image: 'db', envs: { X: '$X' } } }, { a: { ...USER, cmds: ['hold a'] }, b: USER });
  p.start(['a'], { env: { X: '1' } });
  const a = await p.held('a');
  const second = p.start(['b'], { env: { X: '2' } });
  await until(() => second.record.services[0]?.activity === 'waiting for another run to finish with it');
  a.exit();
  await second.ended;
  expect(p.trace(SERVICE_EVENTS)).toBe('create db for run, remove db, create db for run, remove db');
});

it("gives a sandbox its task's services, and releases both when its command ends", async () => {
  const p = withServices({ db: { image: 'db' } }, { a: { ...USER, image: 'x' } });
  const shell = await p.engine.openShell(p.request('stream.shell', [], { name: 'a' }), () => undefined, p.progress);
  await shell.exitCode;
  expect([p.trace(/create|open|release|remove/), p.engine.isBusy]).toEqual([
    'create db for run, open a sandbox, release a, remove db',
    false,
  ]);
});

it('leaves a service that a run has started to that run on down and says so, but stops it when asked by its row', async () => {
  const p = withServices({ db: { image: 'db' } }, { a: { ...USER, cmds: ['hold a'] } });
  const run = p.start(['a']);
  await p.held('a');
  expect(await p.down(['db'])).toEqual({ stopped: [], notes: [expect.stringContaining('db was started by a run')] });
  expect((await p.engine.stopService(p.request('services.stop', [], { name: 'db' }))).stopped).toEqual(['db']);
  expect([(await run.ended).tasks[0].error, p.containers.size]).toEqual(['service db was stopped', 0]);
});
