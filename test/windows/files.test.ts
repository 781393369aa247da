import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { decodeEntry } from '../../daemon/cache/entry';
import { until } from '../rigs/wait';
import { cmdTasks, describeOnWindows, holder, windowsProject } from './rig';

const BUILD = `const fs = require('fs');
fs.mkdirSync('out/deep/empty', { recursive: true });
for (const name of fs.readdirSync('src', { recursive: true }).filter((each) => each.endsWith('.txt')))
  fs.writeFileSync('out/deep/' + require('path').basename(name), fs.readFileSync('src/' + name));
console.log('built');`;
const TASKS = cmdTasks({
  build: { src: ['src/**/*.txt', '!src/skipped'], generates: ['out'], cmds: ['node build.js'] },
  test: { deps: ['build'], src: ['build.js'], cmds: ['type out\\deep\\a.txt'] },
});
const FILES = { 'swage.yaml': { tasks: TASKS }, 'build.js': BUILD, 'src/in/a.txt': 'one' };

type Project = ReturnType<typeof windowsProject>;
const phasesOf = async (p: Project, ...args: string[]) => (await p.json(args)).tasks.map(({ phase }) => phase);
const filesIn = (folder: string) =>
  fs
    .readdirSync(folder, { recursive: true, withFileTypes: true })
    .flatMap((each) => (each.isFile() ? path.join(each.parentPath, each.name) : []));

describeOnWindows('the cache on Windows', () => {
  it('skips, runs again and restores as the files change', async () => {
    const p = windowsProject(FILES);
    expect(await phasesOf(p, 'test')).toEqual(['succeeded', 'succeeded']);
    p.write({ 'src/skipped/b.txt': '', 'src/other.md': '' });
    expect(await phasesOf(p, 'test')).toEqual(['cached', 'cached']);
    p.remove('src/skipped');
    p.write({ 'src/in/a.txt': 'two!' });
    expect(await phasesOf(p, 'test')).toEqual(['succeeded', 'succeeded']);
    p.write({ 'src/in/a.txt': 'one' });
    expect(await phasesOf(p, 'test')).toEqual(['cached', 'succeeded']);
    expect(p.read('out/deep/a.txt')).toBe('one');
    p.remove('out');
    expect(await phasesOf(p, 'test', '--no-daemon')).toEqual(['cached', 'cached']);
    expect([p.read('out/deep/a.txt'), p.exists('out/deep/empty')]).toEqual(['one', true]);
  });

  it('restores many files, and cleans them without losing an edit', async () => {
    const many = Object.fromEntries(Array.from({ length: 300 }, (_, index) => [`src/größe ${index}.txt`, `${index}`]));
    const p = windowsProject({ ...FILES, ...many });
    await p.swage(['build']);
    p.remove('out');
    expect(await phasesOf(p, 'build')).toEqual(['cached']);
    expect([filesIn(path.join(p.dir, 'out')).length, p.read('out/deep/größe 299.txt')]).toEqual([301, '299']);
    p.write({ 'out/deep/a.txt': 'my edit' });
    expect((await p.swage(['clean'])).code).toBe(0);
    expect(p.exists('out')).toBe(false);
    expect(filesIn(path.join(p.home, 'trash')).map((file) => fs.readFileSync(file, 'utf8'))).toEqual(['my edit']);
  });

  it('stores modes that other systems can use, and takes their executable files for its own', async () => {
    const p = windowsProject(FILES);
    await p.swage(['build']);
    const entries = filesIn(path.join(p.home, 'cache')).flatMap((file) => decodeEntry(fs.readFileSync(file)) ?? []);
    expect(entries.flatMap(({ outputs }) => outputs.map(({ path, mode }) => [path, mode])).sort()).toEqual(
      ['out', 'out/deep', 'out/deep/a.txt', 'out/deep/empty'].map((name) => [name, 0o755]),
    );
    p.remove('out');
    await p.swage(['build']);
    const { ino } = fs.statSync(path.join(p.dir, 'out/deep/a.txt'));
    expect((await p.json(['explain', 'build'])).tasks).toMatchObject([{ action: 'skip' }]);
    await p.swage(['build']);
    expect(fs.statSync(path.join(p.dir, 'out/deep/a.txt')).ino).toBe(ino);
  });

  it('carries results to another checkout through store and restore', async () => {
    const [p, other] = [windowsProject(FILES), windowsProject(FILES)];
    await p.swage(['build', '--no-daemon']);
    expect((await p.swage(['store', 'C:\\stored', '--no-daemon'])).code).toBe(0);
    expect((await other.swage(['restore', 'C:\\stored', '--no-daemon'])).code).toBe(0);
    expect(await phasesOf(other, 'build', '--no-daemon')).toEqual(['cached']);
    expect(other.read('out/deep/a.txt')).toBe('one');
  });
});

describeOnWindows('watch mode on Windows', () => {
  it('runs again after an edit, and after a file comes in a new folder', async () => {
    const p = windowsProject(FILES);
    const watch = p.start(['build', '--watch']);
    const built = (file: string, text: string) => until(() => p.exists(file) && p.read(file) === text, file);
    await built('out/deep/a.txt', 'one');
    p.write({ 'src/in/a.txt': 'two!' });
    await built('out/deep/a.txt', 'two!');
    p.write({ 'src/new/b.txt': 'three' });
    await built('out/deep/b.txt', 'three');
    await p.swage(['cancel']);
    await watch.done;
  });

  it('ends a task whose source has changed, and starts it anew', async () => {
    const held = await holder();
    const tasks = cmdTasks({ a: { src: ['src'], cmds: ['node hold.js'] } });
    const p = windowsProject({ 'swage.yaml': { tasks }, 'src/a': 'one', ...held.files });
    p.start(['a', '--watch']);
    await held.reached();
    p.write({ 'src/a': 'two!' });
    await Promise.all([held.ended(0), held.reached(2)]);
  });
});
