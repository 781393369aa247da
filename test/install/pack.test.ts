import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { example, project, tempFolder } from '../rigs/project';

it('the packed package runs an example with no checkout and no other package', () => {
  const [prefix, p] = [tempFolder(), project(example('hello'))];
  const npm = (cwd: string, ...args: string[]) =>
    execFileSync('npm', [...args, '--ignore-scripts', '--offline', '--silent'], { cwd, encoding: 'utf8' });
  const archive = npm(path.join(import.meta.dirname, '../..'), 'pack', '--pack-destination', prefix).trim();
  npm(prefix, 'install', '--global', '--prefix', prefix, `./${archive}`);
  const options = { cwd: p.dir, env: p.env, encoding: 'utf8', stdio: 'pipe' } as const;
  expect(execFileSync(path.join(prefix, 'bin/swage'), ['test', '--no-daemon'], options)).toContain('Hello, world!');
});

it('the lock file names no registry, so that each machine uses its own', () => {
  const lock = fs.readFileSync(path.join(import.meta.dirname, '../../package-lock.json'), 'utf8');
  expect(lock).not.toContain('"resolved"');
});
