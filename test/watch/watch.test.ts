import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { containersOf, leftovers } from '../rigs/docker';
import { project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const logged = (name: string, command = 'true') => [`echo ${name} >> trace`, command];

function watching(tasks: object, files: object, args: string[], more = {}) {
  const p = project({ 'swage.yaml': { tasks, ...more }, trace: '', ...files });
  const run = p.start([...args, '--watch']);
  const trace = () => p.read('trace').trim().split('\n').join(' ');
  const traced = (expected: string) =>
    until(
      () => trace() === expected,
      () => `"${expected}", not "${trace()}":\n${run.output()}`,
    );
  const idle = (times: number) =>
    until(
      () => run.output().split('Watching for changes').length > times,
      () => `idleness:\n${run.output()}`,
    );
  return { p, run, trace, traced, idle };
}

const CHAIN = {
  a: { src: ['src'], generates: ['a.out'], cmds: logged('a', 'cat src/* > a.out') },
  b: { deps: ['a'], src: ['a.out', 'b.in'], generates: ['b.out'], cmds: logged('b', 'cat a.out b.in > b.out') },
};
const FILES = { 'src/x': '1', 'b.in': '-' };

it('runs once for each edit, dependents in order, and never for its own outputs or a restore', async () => {
  const { p, run, trace, idle } = watching(CHAIN, FILES, ['b']);
  await idle(1);
  for (const [round, [file, text]] of [
    ['src/x', '2'],
    ['src/x', '1'],
    ['b.in', '+'],
    ['src/new/../y', '3'],
  ].entries()) {
    p.write(file, text);
    await idle(round + 2);
  }
  run.child.kill('SIGINT');
  expect((await run.done).code).toBe(0);
  expect([trace(), p.read('b.out'), (await p.json(['runs'])).runs.length]).toEqual(['a b a b b a b', '13+', 5]);
});

it('notices a source folder that comes later, and one that is replaced', async () => {
  const { p, traced, idle } = watching({ a: { src: ['gen/**/*.txt'], cmds: logged('a') } }, {}, ['a']);
  await idle(1);
  p.write('gen/deep/x.txt', '1');
  await traced('a a');
  await idle(2);
  p.write('next/y.txt', '2');
  fs.renameSync(path.join(p.dir, 'gen'), path.join(p.dir, 'old'));
  fs.renameSync(path.join(p.dir, 'next'), path.join(p.dir, 'gen'));
  await idle(3);
  p.write('gen/y.txt', '3');
  await traced('a a a a');
});

it('ends with the right result after a burst of writes', async () => {
  const { p, idle } = watching({ a: { src: ['src'], generates: ['n'], cmds: ['ls src | wc -l > n'] } }, FILES, ['a']);
  await idle(1);
  for (let i = 0; i < 3000; i++) fs.writeFileSync(path.join(p.dir, `src/f${i}`), '');
  await until(() => p.read('n').trim() === '3001');
});

it('takes up edits of the build file, also after a broken one', async () => {
  const { p, run, traced, idle } = watching(CHAIN, FILES, ['b']);
  await idle(1);
  p.write('swage.yaml', 'tasks: [');
  await run.waitFor('swage.yaml:1:');
  p.write('swage.yaml', { tasks: { ...CHAIN, b: { ...CHAIN.b, cmds: logged('new') } } });
  await traced('a b new');
});

it.runIf(process.platform === 'linux')('watches source folders only', async () => {
  const modules = Object.fromEntries(Array.from({ length: 200 }, (_, i) => [`node_modules/m${i}/index.js`, '']));
  const { p, idle } = watching(CHAIN, { ...FILES, ...modules }, ['b']);
  await idle(1);
  p.write('src/x', '2');
  await idle(2);
  const folder = `/proc/${(await p.json(['daemon', 'status'])).pid}/fdinfo`;
  const infoOf = (fd: string) => fs.promises.readFile(path.join(folder, fd), 'utf8').catch(() => '');
  const watches = (await Promise.all(fs.readdirSync(folder).map(infoOf))).join('').match(/^inotify wd/gm);
  expect(watches.length).toBeLessThan(10);
});

describeWith('docker', 'watch mode with services', () => {
  it('restarts a service only when it has changed', async () => {
    const services = { web: { image: 'busybox', src: ['web.conf'], cmd: 'sleep 300' } };
    const tasks = { a: { needs: ['web'], src: ['src'], cmds: logged('a') } };
    const { p, run, idle } = watching(tasks, { ...FILES, 'web.conf': '1' }, ['a'], { services });
    await idle(1);
    const first = await containersOf(p.dir);
    p.write('src/x', '2');
    await idle(2);
    expect([first.length, await containersOf(p.dir)]).toEqual([1, first]);
    p.write('web.conf', '2');
    await idle(3);
    expect(await containersOf(p.dir)).toEqual([expect.not.stringContaining(first[0])]);
    run.child.kill('SIGINT');
    await run.done;
    expect(await leftovers(p.dir)).toEqual([]);
  });
});
