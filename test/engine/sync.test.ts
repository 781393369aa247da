import { expect, it, vi } from 'vitest';
import { Scanner } from '../../daemon/workspace/scan/scanner';
import { advance, advanceUntil, engineRig, until } from '../rigs/engine';

const FILES = { 'src/a': '1', 'src/b': '1', 'lib/in': '1' };
const LIB = { src: ['lib'], generates: ['dist'], cmds: ['mkdir -p dist; cp lib/in dist/lib'] };
const DEV = { image: 'remote', continuous: true, src: ['src'], cmds: ['hold dev'] };

function watching(tasks: object, services: object = {}) {
  const p = engineRig(tasks, FILES, { root: { services } });
  const messages: string[] = [];
  p.engine.onWatchUpdate(({ message }) => message && messages.push(message));
  const watch = p.start([], { watch: true });
  const text = (name: string, file: string) => p.copies.get(name)?.texts.get(p.at(file));
  const opened = (name: string, count: number) =>
    until(() => p.events.filter((event) => event === `release ${name}`).length === count);
  return { ...p, watch, messages, text, opened };
}

it('sends edits, new files and deletions to a continuous task, and nothing else', async () => {
  const p = watching({ lib: LIB, dev: { ...DEV, deps: ['lib'] } });
  await p.held('dev');
  const outputScans = vi.spyOn(Scanner.prototype, 'outputs');
  p.write('src/.a.swp', 'of an editor');
  p.write('src/a', '2');
  await until(() => p.text('dev', 'src/a') === '2');
  p.write('src/c', '3');
  p.remove('src/b');
  await until(() => !p.text('dev', 'src/b'));
  expect(p.trace(/dev/)).toBe('open dev, sync dev +a, sync dev +c -b');
  expect(outputScans).not.toHaveBeenCalled();
  outputScans.mockRestore();
});

it("sends a dep's outputs when it has succeeded, and never half of them", async () => {
  const lib = { ...LIB, cmds: [...LIB.cmds, 'hold lib'] };
  const p = watching({ lib, dev: { ...DEV, deps: ['lib'], src: ['src', 'dist'] } });
  (await p.held('lib')).exit();
  await p.held('dev');
  p.write('lib/in', '2');
  const building = await p.held('lib');
  p.write('src/a', '2');
  await until(() => p.text('dev', 'src/a') === '2');
  expect([p.read('dist/lib'), p.text('dev', 'dist/lib')]).toEqual(['2', '1']);
  building.exit();
  await until(() => p.text('dev', 'dist/lib') === '2');
  expect(p.trace(/open dev/)).toBe('open dev');
});

it('says when a sync fails, catches up by itself, and sends an undo that it cannot be sure of', async () => {
  const p = watching({ dev: DEV });
  const board = p.board();
  await p.held('dev');
  p.copies.get('dev').failure = 'the line is dead';
  p.write('src/a', '2');
  await until(() => advance(100).then(() => p.messages.length));
  await board.says({ dev: 'running · out of sync' });
  expect(board.statuses.get('dev').details).toContain('Edits do not reach it: the line is dead');
  expect(p.watch.task('dev').notes).toEqual(['it fell out of sync: the line is dead']);

  p.copies.get('dev').failure = undefined;
  p.write('src/a', '1');
  await until(() => advance(100).then(() => p.messages.length === 2));
  expect([p.text('dev', 'src/a'), ...p.messages]).toEqual([
    '1',
    'dev is out of sync: the line is dead. Trying again.',
    'dev is in sync again',
  ]);
  await board.says({ dev: 'running · watching' });
});

it('does not bring a synced file back as an edit of the task', async () => {
  const p = watching({ dev: DEV });
  const dev = await p.held('dev');
  p.write('src/a', '2');
  await until(() => p.trace(/sync/));
  dev.exit();
  p.write('src/a', '3');
  expect((await p.watch.ended).tasks).toMatchObject([{ phase: 'succeeded' }]);
  expect([p.read('src/a'), p.watch.task('dev').notes ?? []]).toEqual(['3', []]);
});

it('restarts a service in place with its new files, and leaves what needs it running', async () => {
  const p = watching(
    { lib: LIB, test: { needs: ['web'], src: ['in'], cmds: ['true'] } },
    {
      api: { image: 'remote', src: ['src'], deps: ['lib'], init: { cmds: ['echo >> inits'] } },
      web: { image: 'remote', src: ['in'], needs: ['api'] },
    },
  );
  await p.opened('test', 1);
  p.write('lib/in', '2');
  await p.opened('test', 2);
  expect(p.trace(/^(create|remove|sync|restart|open test)/)).toBe(
    'create api for run, create web for run, open test, sync api +in +lib, restart api, open test',
  );
  expect([p.text('api', 'dist/lib'), p.read('inits')]).toEqual(['2', '\n\n']);

  p.copies.get('api').refusesRestart = true;
  p.events.length = 0;
  p.write('src/a', '2');
  await p.opened('test', 1);
  expect(p.trace(/^(create|remove)/)).toBe('remove api, create api for run, remove web, create web for run');
  expect([...p.engine.runs.all()].flatMap(({ warnings }) => warnings)).toEqual([
    'service api is replaced, not restarted in place: refused',
  ]);
});

it('runs no task against a continuous service that has older files', async () => {
  const p = watching(
    { lib: LIB, test: { needs: ['api'], src: ['in'], cmds: ['true'] } },
    { api: { image: 'remote', continuous: true, deps: ['lib'] } },
  );
  await p.opened('test', 1);
  p.write('lib/in', '2');
  await p.opened('test', 2);
  expect(p.trace(/^(create|remove|sync|restart|open test)/)).toMatch(
    /^create api for run, open test, (sync api \S+( \S+)?, )+open test$/,
  );

  p.copies.get('api').failure = 'the disk is full';
  p.write('lib/in', '3');
  const failure = () => [...p.engine.runs.all()].flatMap(({ tasks }) => tasks).find(({ phase }) => phase === 'failed');
  expect(await until(() => advance(100).then(failure))).toMatchObject({
    name: 'test',
    error: 'service api is out of sync: the disk is full',
  });
});

it("holds back another run's task as well, also where it needs the service through a second one", async () => {
  const p = watching(
    { test: { needs: ['web'], cmds: ['true'] } },
    { api: { image: 'remote', continuous: true, src: ['src'] }, web: { image: 'nginx', needs: ['api'] } },
  );
  await p.opened('test', 1);
  p.copies.get('api').failure = 'the disk is full';
  p.write('src/a', '2');
  const { tasks } = await advanceUntil(p.start(['test']).ended);
  expect(tasks).toMatchObject([{ phase: 'failed', error: 'service api is out of sync: the disk is full' }]);
});

it('goes on syncing a service that the user has restarted', async () => {
  const p = watching(
    { test: { needs: ['api'], cmds: ['true'] } },
    { api: { image: 'remote', continuous: true, src: ['src'] } },
  );
  await p.opened('test', 1);
  await p.engine.restart(p.request('work.restart', [], { name: 'api' }));
  await p.opened('test', 2);
  p.write('src/a', '2');
  await until(() => p.text('api', 'src/a') === '2');
  expect(p.trace(/^(create|remove|sync)/)).toBe('create api for run, remove api, create api for run, sync api +a');
});
