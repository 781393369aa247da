import { execFileSync } from 'node:child_process';
import path from 'node:path';
import { expect, it } from 'vitest';
import { Scanner } from '../../daemon/workspace/scan/scanner';
import { analysed } from '../rigs/analysis';
import { writeFiles } from '../rigs/files';

function ignoring(src: string[], files: Record<string, string>) {
  const a = analysed({ gitignore: true, tasks: { a: { src, cmds: ['x'] } } }, files);
  const git = (...args: string[]) => execFileSync('git', args, { cwd: a.dir, encoding: 'utf8' });
  git('init', '-q');
  const scanner = new Scanner({ stampFile: path.join(a.dir, '.git/stamps'), workerScript: '', isOurs: () => false });
  const scanned = async () => {
    const { items } = await scanner.sources('a', a.dir, a.task('a').sources);
    return items
      .filter(({ kind }) => kind !== 'folder')
      .map((item) => path.relative(a.dir, item.path))
      .sort();
  };
  return { dir: a.dir, git, scanned };
}

it('takes the files that git does, under random rules in nested folders', async () => {
  let seed = 1;
  const pick = <T>(items: T[]) => {
    seed = (seed * 48271) % 2147483647;
    return items[seed % items.length];
  };
  const folders = ['', 'a/', 'a/b/', 'a/b/a/', '[c]/', '[c]/b/'];
  const rules = [
    'a',
    'b/',
    '/b',
    '*.log',
    '!x.log',
    '!b/',
    'b/*.txt',
    '**/y.txt',
    '!/y.txt',
    '*',
    '!*/',
    'a/**',
    '# b',
    'X.LOG',
    'y.txt/',
  ];
  const files = folders.flatMap((folder) => [`${folder}x.log`, `${folder}y.txt`]);
  const { dir, git, scanned } = ignoring(['.'], Object.fromEntries(files.map((file) => [file, ''])));
  git('add', 'a/b/x.log');
  for (let round = 0; round < 40; round++) {
    const texts = Object.fromEntries(
      folders.map((folder) => [`${folder}.gitignore`, `${pick(rules)}\n${pick(rules)}\n`]),
    );
    writeFiles(dir, texts);
    const listed = git('-c', 'core.excludesFile=', 'ls-files', '-zco', '--exclude-standard')
      .split('\0')
      .filter(Boolean);
    expect(await scanned(), JSON.stringify(texts)).toEqual(listed.sort());
  }
});

it('notices a new rule above its sources and a forced add, and takes what is named', async () => {
  const { dir, git, scanned } = ignoring(['src', 'out'], {
    '.gitignore': 'out\n*.gen\n',
    'src/a.gen': '',
    'src/b': '',
    'out/c.gen': '',
  });
  expect(await scanned()).toEqual(['out/c.gen', 'src/b']);
  git('add', '-f', 'src/a.gen');
  expect(await scanned()).toEqual(['out/c.gen', 'src/a.gen', 'src/b']);
  writeFiles(dir, { '.gitignore': 'b\n' });
  expect(await scanned()).toEqual(['out/c.gen', 'src/a.gen']);
});
