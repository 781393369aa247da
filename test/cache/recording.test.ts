import { expect, it } from 'vitest';
import { gate, isAlive, until } from '../rigs/project';
import { COPY, cached } from './rig';

it('stores nothing after a failure, and forgets a success that a forced run contradicts', async () => {
  const p = cached({ a: { ...COPY, cmds: ['cp in out', 'test ! -e broken'] } }, { broken: '' });
  const code = async (...args: string[]) => (await p.swage(['a', ...args])).code;
  expect([await code(), await code(), p.stored('entries')]).toEqual([1, 1, []]);
  p.remove('broken');
  await p.run(['a']);
  p.write('broken', '');
  expect([await code('--force'), await code()]).toEqual([1, 1]);
});

it.each(['SIGINT', 'SIGKILL'] as const)('stops the task and stores nothing after %s', async (signal) => {
  const { hold, reached, release } = gate();
  const p = cached({ a: { ...COPY, cmds: ['cp in out', hold] } });
  const run = p.start(['a']);
  const pid = await reached();
  run.child.kill(signal);
  await until(() => !isAlive(pid));
  release();
  expect(await p.ran(['a'])).toEqual(['a']);
});

it.each([
  ['its source', 'in', ['two']],
  ['its source, undone again', 'in', ['two', 'one']],
  ["a dep's source", 'lib', ['two']],
])('stores nothing after an edit, during the run, of %s', async (_, file, contents) => {
  const { hold, reached, release } = gate();
  const a = { ...COPY, deps: ['dep'], cmds: [hold, 'cat in lib > out'] };
  const p = cached({ dep: { src: ['lib'], cmds: ['true'] }, a }, { lib: 'one' });
  const run = p.start(['a']);
  await reached();
  for (const content of contents) p.write(file, content);
  release();
  expect((await run.done).output).toMatch(new RegExp(`not cached, because ${file} .*changed while it ran`));
  p.write(file, 'one');
  expect([await p.ran(['a']), p.read('out')]).toEqual([['a'], 'oneone']);
});

it('lets a second process wait for the first, and use its result', async () => {
  const { hold, reached, release } = gate();
  const p = cached({ a: { ...COPY, cmds: ['echo ran >> trace; cp in out', hold] } });
  const first = p.start(['a']);
  await reached();
  const second = p.start(['a', '--no-daemon']);
  await second.waitFor(/waiting/);
  release();
  expect([(await first.done).code, (await second.done).code, p.read('trace')]).toEqual([0, 0, 'ran\n']);
});

it('caches a task that rewrites its own lock file, and never restores that file', async () => {
  const cmds = ['cp in lock; mkdir -p modules; cp in modules/m'];
  const install = { src: ['in', 'lock'], generates: ['lock', 'modules'], cmds };
  const p = cached({ install, b: { deps: ['install'], src: ['in'], cmds: ['true'] } }, { lock: 'old' });
  await p.run(['b']);
  p.remove('modules');
  expect([await p.ran(['b']), p.read('modules/m')]).toEqual([[], 'one']);
  p.write('lock', 'edited');
  expect(await p.ran(['install'])).toEqual(['install']);
});
