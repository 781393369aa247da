import path from 'node:path';
import { expect, it } from 'vitest';
import { shownDeps } from '../../daemon/analysis/graph';
import { isSource } from '../../daemon/analysis/patterns/sources';
import { nearestRootFile } from '../../daemon/client/discover';
import { hostVariables } from '../../daemon/engine/plan/variables';
import { analysedWorkspace } from './rig';

const build = { scripts: { build: 'make' } };
const uses = (...names: string[]) => ({ dependencies: Object.fromEntries(names.map((name) => [name, '*'])) });
const depsIn = (a, name: string) =>
  [...shownDeps()(a.model.tasks.get(name))]
    .map((dep) => dep.name)
    .filter((dep) => dep !== 'install')
    .sort();
const turbo = (tasks: object, more = {}) => ({ 'turbo.json': { tasks, ...more } });

it.each([
  ['*', true],
  ['workspace:^', true],
  ['^1.0.0', true],
  ['file:../a', true],
  ['link:../a', true],
  ['^2.0.0', false],
  ['npm:other@1', false],
  ['github:some/where', false],
])('takes the range %s for the package next door: %s', (range, isUsed) => {
  const a = analysedWorkspace({ a: build, b: { ...build, devDependencies: { a: range } } });
  expect(depsIn(a, 'b:build')).toEqual(isUsed ? ['a:build'] : []);
});

it.each([
  ['^1.0.0', '9.0.0', '', '', false],
  ['^1.0.0', '8.0.0', '', '', true],
  ['^1.0.0', '9.0.0', '', 'link-workspace-packages = true', true],
  ['^1.0.0', '10.0.0', 'linkWorkspacePackages: deep', '', true],
  ['catalog:', '8.0.0', 'catalog: { a: ^2.0.0 }', '', false],
  ['catalog:own', '10.0.0', 'catalogs: { own: { a: "workspace:*" } }', '', true],
])('takes %s for the package next door as pnpm %s does with "%s%s"', (range, version, settings, npmrc, isUsed) => {
  const a = analysedWorkspace(
    { a: build, b: { ...build, dependencies: { a: range } } },
    {
      'package.json': { packageManager: `pnpm@${version}` },
      'pnpm-workspace.yaml': `packages: [packages/*]\n${settings}`,
      '.npmrc': npmrc,
    },
  );
  expect([a.messages(), depsIn(a, 'b:build')]).toEqual([[], isUsed ? ['a:build'] : []]);
});

it.each([
  [['!packages/b', 'packages/*'], ['a:build']],
  [['packages/*', '!packages/{a,b}', 'packages/b'], ['b:build']],
])('reads the workspaces %j as npm does', (workspaces, scripts) => {
  expect(depsIn(analysedWorkspace({ a: build, b: build }, { 'package.json': { workspaces } }), 'build')).toEqual(
    scripts,
  );
});

it('leaves a script out of its group if turbo.json has that task only for other packages', () => {
  const off = { 'packages/b/turbo.json': { extends: ['//'], tasks: { build: { extends: false } } } };
  for (const files of [turbo({ 'a#build': {} }), { ...turbo({ build: {} }), ...off }]) {
    const a = analysedWorkspace({ a: build, b: build }, files);
    expect([depsIn(a, 'build'), a.names()]).toEqual([['a:build'], ['a:build', 'b:build', 'build']]);
  }
});

it('reads the global keys under "global"', () => {
  const a = analysedWorkspace({ a: build }, turbo({ build: {} }, { global: { inputs: ['data'], env: ['MODE'] } }), {
    MODE: '1',
  });
  const reads = ({ target }) => target.imported.sources.includes.some(({ text }) => text === 'data');
  expect([a.task('a:build').env.MODE, a.task('a:build').definition.deps.some(reads)]).toEqual(['1', true]);
});

it('orders scripts through a package that lacks them, and in spite of a circle', () => {
  const a = analysedWorkspace({ a: { ...build, ...uses('c') }, b: uses('a'), c: { ...build, ...uses('b') } });
  expect([a.messages(), a.names(), depsIn(a, 'build')]).toEqual([
    [],
    ['a:build', 'build', 'c:build', 'install'],
    ['a:build', 'c:build'],
  ]);
  expect([...depsIn(a, 'a:build'), ...depsIn(a, 'c:build')]).toHaveLength(1);
});

it('finds packages by globs and exclusions, in pnpm-workspace.yaml first', () => {
  const a = analysedWorkspace(
    { unlisted: build },
    {
      'pnpm-workspace.yaml': "packages: ['libs/**', '!**/fixtures/**']",
      'libs/x/y/package.json': { name: '@s/y', ...build },
      'libs/nameless/package.json': build,
      'libs/x/fixtures/z/package.json': { name: 'z', ...build },
      'libs/x/node_modules/dep/package.json': { name: 'dep', ...build },
    },
  );
  expect(a.names()).toEqual(['@s/y:build', 'build', 'libs/nameless:build']);
});

it.each([
  ['npm@10.0.0', ['one', 'two', 'three']],
  ['yarn@1.22.0', ['one', 'two', 'three']],
  ['pnpm@9.0.0', ['one', 'two', 'three']],
  ['pnpm@8.0.0', ['two']],
  ['yarn@4.0.0', ['yarn run x']],
])('runs a script as %s does', (packageManager, scripts) => {
  const a = analysedWorkspace(
    {},
    { 'package.json': { packageManager, scripts: { prex: 'one', x: 'two', postx: 'three' } } },
  );
  expect(a.scripts('x')).toEqual(scripts);
});

it('runs no root script that calls a task runner for its own name', () => {
  const scripts = {
    build: 'turbo run build --filter=a',
    all: 'turbo build',
    self: 'swage self',
    some: 'turbo build -F a',
    own: 'x',
    dev: 'y',
  };
  const a = analysedWorkspace(
    { a: { scripts: { build: 'make', dev: 'serve' } } },
    { 'package.json': { name: 'root', workspaces: ['packages/*'], scripts } },
  );
  expect(a.names()).toEqual(['a:build', 'a:dev', 'all', 'build', 'dev', 'own', 'root:dev', 'some']);
  expect([depsIn(a, 'build'), depsIn(a, 'all'), depsIn(a, 'dev')]).toEqual([['a:build'], ['build'], ['a:dev']]);
  expect([a.task('root:own').name, a.task('a:dev').continuous]).toEqual(['own', true]);
});

it('reads every form of dependsOn, and what a package lays over the root', () => {
  const scripts = { build: 'x', gen: 'x', test: 'x' };
  const a = analysedWorkspace(
    { a: { scripts }, b: { scripts, ...uses('a') }, c: { scripts } },
    {
      'package.json': { workspaces: ['packages/*'], scripts: { setup: 'x' } },
      ...turbo({
        build: { dependsOn: ['^build', 'gen', '//#setup'], outputs: ['dist/**'] },
        gen: {},
        test: {},
        'c#build': { dependsOn: ['a#gen'] },
        '//#setup': {},
        check: { dependsOn: ['test'] },
      }),
      'packages/b/turbo.json':
        '// comments are allowed\n{ "extends": ["//"], "tasks": { "build": { "outputs": ["$TURBO_EXTENDS$", "$TURBO_ROOT$/out/**"] } } }',
    },
  );
  expect(a.messages()).toEqual([]);
  expect(depsIn(a, 'b:build')).toEqual(['//:setup', 'a:build', 'b:gen']);
  expect([depsIn(a, 'c:build'), depsIn(a, 'check')]).toEqual([['a:gen'], ['a:test', 'b:test', 'c:test']]);
  expect(a.task('b:build').outputs.map((output) => path.relative(a.dir, output.path))).toEqual([
    'packages/b/dist',
    'out',
  ]);
  expect([a.task('a:test').isPure, a.task('c:build').outputs]).toEqual([true, []]);
});

it("counts the variables that turbo.json lists, and a framework's", () => {
  const env = { MODE: '1', API_A: '2', API_KEY: '3', VITE_X: '4', TOKEN: '5', OTHER: '6' };
  const a = analysedWorkspace(
    { a: { ...build, dependencies: { vite: '6' } } },
    turbo(
      { build: { env: ['API_*', '!API_KEY', 'UNSET'], passThroughEnv: ['TOKEN*', '!TOKEN_B'] } },
      { globalEnv: ['MODE'] },
    ),
    env,
  );
  const task = a.task('a:build');
  expect([
    Object.keys(task.env)
      .filter((name) => !name.startsWith('npm_'))
      .sort(),
    Object.keys(
      hostVariables({ ...task, env: {}, extensions: {} }, { env: { ...env, TOKEN_B: '', NODE_OPTIONS: '' } }),
    ),
  ]).toEqual([
    ['API_A', 'MODE', 'VITE_X'],
    ['TOKEN', 'NODE_OPTIONS'],
  ]);
});

it.each([
  [undefined, ['src/a.ts', 'README.md', 'package.json']],
  [['src/**'], ['src/a.ts', 'package.json']],
  [
    ['$TURBO_DEFAULT$', '.env*', '!README.md'],
    ['src/a.ts', '.env.local', 'package.json'],
  ],
  [
    ['$TURBO_DEFAULT$', '!src/**', '!*.md', { mode: 'jit', globs: ['src/*.ts'] }],
    ['src/a.ts', 'package.json'],
  ],
  [
    [
      { mode: 'startup', globs: ['!src/**'], withDefaults: true },
      { mode: 'dependencyOutputs', globs: ['.env*'] },
    ],
    ['README.md', 'package.json'],
  ],
])('with the inputs %j, its sources are %j', (inputs, sources) => {
  const a = analysedWorkspace({ a: build }, { ...turbo({ build: { inputs } }), '.gitignore': '.env*\n' });
  const files = ['src/a.ts', 'README.md', '.env.local', 'package.json', 'node_modules/x/index.js'];
  expect(files.filter((file) => isSource(a.task('a:build').sources, path.join(a.dir, 'packages/a', file)))).toEqual(
    sources,
  );
});

it('lets a build file override by name and by pattern', () => {
  const a = analysedWorkspace(
    { a: { scripts: { build: 'make', test: 'check' } }, b: { scripts: { test: 'check' }, ...uses('a') } },
    {
      'swage.yaml': {
        imports: ['package.json'],
        tasks: {
          '*': { image: 'node:20' },
          '*:test': { pure: true, deps: ['^build'], reset: ['deps'] },
          'a:test': { cmds: ['other'], deps: ['mine'] },
          mine: { deps: ['a:build'] },
          'b:tset': { pure: true },
          'z*': { pure: true },
        },
      },
    },
  );
  expect(['install', 'a:build', 'build', 'mine'].map((name) => a.task(name).image)).toEqual([
    'node:20',
    'node:20',
    undefined,
    undefined,
  ]);
  expect([a.scripts('a:test'), depsIn(a, 'a:test'), depsIn(a, 'b:test')]).toEqual([['other'], ['mine'], ['a:build']]);
  expect(['a:build', 'b:test'].map((name) => !!a.task(name).definition.imported.uncachedBecause)).toEqual([
    true,
    false,
  ]);
  expect(a.messages()).toEqual([
    expect.stringContaining('Did you mean "b:test"?'),
    expect.stringContaining('"z*" overrides no imported task'),
  ]);
});

it.each([
  [
    'packages/b/package.json',
    '{ "name": "b",\n "scripts": { "build": "x" ',
    /^packages\/b\/package.json:2:\d+: this is not valid JSON/,
  ],
  [
    'packages/b/package.json',
    '{ "name": "b",\n "scripts": { "build": "x" }, "dependencies": [] }',
    /^packages\/b\/package.json:2:\d+: "dependencies" must be a map/,
  ],
  [
    'packages/b/turbo.json',
    '{ "tasks": { "build":\n { "dependsOn": ["biuld"] } } }',
    /^packages\/b\/turbo.json:2:\d+: no package has a script "biuld"/,
  ],
])('places a fault in %s, and the other packages still run', (file, text, message) => {
  const a = analysedWorkspace({ a: build, b: build }, { ...turbo({ build: {} }), [file]: text });
  expect(a.messages()).toEqual([expect.stringMatching(message)]);
  expect([a.model.problems, a.task('a:build').problems, a.task('b:build').problems.length]).toEqual([[], [], 1]);
});

it("finds a workspace's root from inside a package, unless that has a lock file of its own", () => {
  const { dir } = analysedWorkspace({ a: build }, { 'examples/x/package.json': {}, 'examples/x/yarn.lock': '' });
  expect(
    ['packages/a', 'examples/x'].map((folder) => path.relative(dir, nearestRootFile(path.join(dir, folder)))),
  ).toEqual(['package.json', 'examples/x/package.json']);
});
