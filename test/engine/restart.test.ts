import { expect, it } from 'vitest';
import { advanceUntil, engineRig, until } from '../rigs/engine';

const CONTINUOUS = { continuous: true, src: ['in'] };

function rig(tasks: object, services = {}) {
  const p = engineRig(tasks, {}, { root: { services } });
  const messages: string[] = [];
  p.engine.onWatchUpdate(({ message }) => message && messages.push(message));
  return {
    ...p,
    messages,
    restart: (name: string) => p.engine.restart(p.request('work.restart', [], { name })),
    created: (name: string, times: number) =>
      until(() => p.events.filter((event) => event.startsWith(`create ${name} `)).length === times),
    idle: () => until(() => p.engine.watches[0].state === 'idle'),
  };
}

it('restarts a continuous task within its run, and leaves its neighbour alone', async () => {
  const p = rig({ a: { ...CONTINUOUS, cmds: ['hold a'] }, b: { ...CONTINUOUS, cmds: ['hold b'] } });
  const run = p.start(['a', 'b']);
  const [, b] = await Promise.all([p.held('a'), p.held('b')]);
  expect(await p.restart('a')).toEqual({ kind: 'task', name: 'a', run: run.id });
  (await p.held('a')).exit();
  b.exit();
  expect([(await run.ended).phase, p.trace(/ a$/)]).toEqual([
    'succeeded',
    'open a, SIGTERM a, release a, open a, release a',
  ]);
  expect(p.trace(/ b$/)).toBe('open b, release b');
});

it('starts a task that crashed on an edit again with the undo', async () => {
  const p = rig({ a: { ...CONTINUOUS, cmds: ['hold a'] }, b: { continuous: true, cmds: ['hold b'] } });
  const watch = p.start(['a', 'b'], { watch: true });
  const [a] = await Promise.all([p.held('a'), p.held('b')]);
  p.write('in', 'broken');
  // The watch has seen that edit by the time that it acts on this one.
  p.define({
    a: { ...CONTINUOUS, cmds: ['hold a'] },
    b: { continuous: true, cmds: ['hold b2'] },
  });
  await p.held('b2');
  a.exit(1);
  await until(() => watch.task('a').phase === 'failed');
  p.write('in', 'one');
  await p.held('a');
  expect([p.trace(/open a/), p.trace(/open b/)]).toEqual(['open a, open a', 'open b, open b']);
});

it('keeps a task that the user has stopped out of later rounds, until its restart', async () => {
  const p = rig({ a: { ...CONTINUOUS, cmds: ['hold a'] }, b: { src: ['in'], cmds: ['hold b'] } });
  p.start(['a', 'b'], { watch: true });
  await Promise.all([p.held('a'), p.held('b')]);
  await p.engine.cancel({ task: 'a', alone: true });
  p.write('in', 'two');
  (await p.held('b')).exit();
  await p.idle();
  expect(p.trace(/open a/)).toBe('open a');
  await p.restart('a');
  await p.held('a');
  expect(p.trace(/open b/)).toBe('open b, open b');
});

it('keeps a host task going through the restart of its service, and fails a container task', async () => {
  const tasks = {
    host: { needs: ['db'], cmds: ['hold host'] },
    box: { image: 'i', needs: ['db'], cmds: ['hold box'] },
  };
  const p = rig(tasks, { db: { image: 'db' } });
  const run = p.start(['host', 'box'], { keepGoing: true });
  const [host] = await Promise.all([p.held('host'), p.held('box')]);
  await p.restart('db');
  await p.created('db', 2);
  await advanceUntil(until(() => run.task('box').phase === 'failed'));
  expect([run.task('box').error, run.task('host').phase]).toEqual(['service db was restarted', 'running']);
  host.exit();
  await run.ended;
  await until(() => !p.containers.size);
});

it('tells of a crash in a watch, and brings a need back without restarting the host service that uses it', async () => {
  const p = rig({}, { db: { image: 'db' }, api: { cmd: 'x', needs: ['db'], src: ['in'] } });
  p.start(['api'], { up: true, watch: true });
  await p.idle();
  p.containers.get('db').crash('exited with code 1');
  await until(() => p.messages.includes('service db exited with code 1'));
  await p.restart('db');
  await p.created('db', 2);
  await p.idle();
  expect(p.trace(/api/)).toBe('create api for run');
  p.write('in', 'two');
  await p.created('api', 2);
  await p.idle();
  expect(p.trace(/(create|remove) db/)).toBe('create db for run, remove db, create db for run');
});

it('leaves a service running when a dep fails on the way to its restart', async () => {
  const p = rig({ build: { src: ['in'], cmds: ['grep -q one in'] } }, { api: { cmd: 'x', deps: ['build'] } });
  await p.run(['api'], { up: true });
  p.write('in', 'broken');
  const { run } = await p.restart('api');
  await until(() => p.engine.runs.get(run).phase === 'failed');
  expect(p.trace(/api/)).toBe('create api for up');
});
