// Workspaces without a build file, run by the CLI. Their dependencies are archives, so npm needs no registry.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { describeContainers } from '../rigs/contract';
import { project } from '../rigs/project';
import { workspaceFiles } from './rig';

const TURBO = { tasks: { build: { dependsOn: ['^build'], outputs: ['dist/**'] }, lint: {} } };
const FILES = { 'turbo.json': TURBO, '.gitignore': 'node_modules\ndist\n', 'tsconfig.base.json': {} };
const ranIn = (run) =>
  run.tasks
    .filter(({ phase, log }) => phase === 'succeeded' && log)
    .map(({ name }) => name)
    .sort();

it('installs, accepts an install by hand, and reruns only what a change reaches', async () => {
  const scripts = { build: 'mkdir -p dist && echo $npm_package_name > dist/name', lint: 'true' };
  const app = { scripts, dependencies: { source: '*' } };
  const tool = { 'tool/package/package.json': { name: 'tool', version: '1.0.0' } };
  const files = workspaceFiles(
    { app, source: { dependencies: { lib: '*' } }, lib: { scripts } },
    { ...FILES, ...tool },
  );
  const p = project(files, { env: { npm_config_offline: 'true', npm_config_update_notifier: 'false' } });
  const ran = async () => ranIn(await p.json(['build', 'lint']));
  expect(await ran()).toEqual(['app:build', 'app:lint', 'install', 'lib:build', 'lib:lint']);
  expect([await ran(), p.read('packages/app/dist/name')]).toEqual([[], 'app\n']);

  p.write('packages/source/index.js', 'edited');
  expect(await ran()).toEqual(['app:build']);
  p.write('packages/lib/package.json', p.read('packages/lib/package.json').replace('"true"', '":"'));
  expect(await ran()).toEqual(['app:build', 'lib:build', 'lib:lint']);
  p.write('README.md', 'edited');
  expect(await ran()).toEqual([]);
  p.write('tsconfig.base.json', '{ }');
  expect(await ran()).toEqual(['app:build', 'app:lint', 'lib:build', 'lib:lint']);

  execFileSync('tar', ['czf', 'tool.tgz', '-C', 'tool', 'package'], { cwd: p.dir });
  execFileSync('npm', ['install', '--no-audit', '-w', 'app', './tool.tgz'], { cwd: p.dir, env: p.env });
  expect(await ran()).toEqual(['app:build', 'app:lint']);
  expect((await p.json(['clean', 'build'])).removed.sort()).toEqual(['packages/app/dist/**', 'packages/lib/dist/**']);
  await ran();
  p.remove('node_modules/tool');
  expect([await ran(), p.exists('node_modules/tool')]).toEqual([[], false]);
  p.write('packages/app/index.js', 'edited');
  expect([await ran(), p.exists('node_modules/tool')]).toEqual([['app:build', 'app:lint', 'install'], true]);
});

it('runs a lone package with its programs, variables and arguments, and says why it is not cached', async () => {
  const scripts = { prex: 'echo pre', x: 'cd / && greet $FROM_CALLER', postx: 'echo post' };
  const p = project({
    'package.json': JSON.stringify({ scripts }),
    'node_modules/.bin/greet': '#!/bin/sh\necho "hello $*"\n',
    'sub/file': '',
  });
  fs.chmodSync(path.join(p.dir, 'node_modules/.bin/greet'), 0o755);
  const { stdout } = await p.swage(['x', '--', 'you'], { cwd: 'sub', env: { FROM_CALLER: 'to' } });
  expect(stdout).toBe('x | pre\nx | hello to you\nx | post\n');
  expect((await p.swage(['explain', 'x'])).stdout).toMatch(/nothing says what it writes. Give "x" "generates"/);
});

it('notices a new package', async () => {
  const p = project(workspaceFiles({ a: { scripts: { x: 'true' } } }));
  const watch = p.start(['x', '--watch']);
  await watch.waitFor('Watching');
  p.write('packages/b/package.json', JSON.stringify({ scripts: { x: 'echo "new"comer' } }));
  expect(await watch.waitFor('newcomer')).toContain('packages/b:x');
});

describeContainers('a workspace that one line moves into an image', ({ where, project: projectOf }) => {
  it('sees its install, its deps and the root', async () => {
    const lock = {
      lockfileVersion: 3,
      packages: { 'packages/app': { dependencies: { tool: '1' } }, 'node_modules/tool': { version: '1.0.0' } },
    };
    const app = { scripts: { build: 'mkdir dist; tool > dist/out' }, dependencies: { lib: '*', tool: '1' } };
    const p = projectOf(
      workspaceFiles(
        { app, lib: {} },
        {
          ...FILES,
          'swage.yaml': { imports: ['package.json'], tasks: { '*': where } },
          'package-lock.json': lock,
          'packages/lib/text': 'from lib\n',
          'node_modules/.package-lock.json': lock,
          'node_modules/tool/package.json': { version: '1.0.0' },
          'node_modules/.bin/tool':
            '#!/bin/sh\ncat ../../node_modules/lib/text ../../tsconfig.base.json; test -e /bin/bash || echo inside\n',
        },
      ),
    );
    fs.chmodSync(path.join(p.dir, 'node_modules/.bin/tool'), 0o755);
    fs.symlinkSync('../packages/lib', path.join(p.dir, 'node_modules/lib'));
    expect(ranIn(await p.json(['build']))).toEqual(['app:build']);
    expect(p.read('packages/app/dist/out')).toBe('from lib\n{}inside\n');
  });
});
