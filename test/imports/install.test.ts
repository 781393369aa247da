// What an imported install is taken for, beside a `node_modules` that was made by hand.
import fs from 'node:fs';
import { expect, it } from 'vitest';
import { engineRig, until } from '../rigs/engine';
import { workspaceFiles } from './rig';

const scripts = { build: 'true' };
const MODULES = {
  'node_modules/left/package.json': { version: '1.0.0' },
  'node_modules/leaf/package.json': { version: '1.0.0' },
  'node_modules/.package-lock.json': '',
  'node_modules/.modules.yaml': '',
};
const npmLock = (leaf = '1.0.0', users = {}) => ({
  lockfileVersion: 3,
  packages: {
    'packages/a': { dependencies: { left: '^1.0.0' } },
    'node_modules/left': { version: '1.0.0', dependencies: { leaf: '*' } },
    'node_modules/leaf': { version: leaf },
    ...users,
  },
});
const root = (more = {}) => ({ 'package.json': { workspaces: ['packages/*'], ...more } });

function rig(members: Record<string, object>, others: object, tasks = {}) {
  const files = workspaceFiles(members, { 'turbo.json': { tasks: { build: {} } }, ...others, ...MODULES });
  const p = engineRig({ install: { cmds: ['true'] }, ...tasks }, files, { root: { imports: ['package.json'] } });
  const installs = async () => (await p.explain(['install']))[0].willRun;
  return {
    ...p,
    installs,
    edit: (file: string, from: string, to: string) => p.write(file, p.read(file).replace(from, to)),
  };
}
const withNpm = (others = {}, tasks = {}) =>
  rig({ a: { scripts, dependencies: { left: '^1.0.0' } } }, { 'package-lock.json': npmLock(), ...others }, tasks);

it.each([
  [{ leaf: '^1' }, false],
  [{ leaf: '2' }, true],
  [{ left: { leaf: '2' } }, true],
  [{ other: { leaf: '2' } }, false],
  [{ 'leaf@<1.5': '>=1.5' }, true],
  [{ 'leaf@>1.5': '3' }, false],
  [{ 'left>leaf': '2' }, true],
  [{ '**/leaf': '2' }, true],
  [{ leaf: '2', left: { leaf: '1' } }, false],
  [{ leaf: 'npm:other@2' }, false],
])('with the overrides %j, the lock file is behind: %s', async (overrides, isBehind) => {
  expect(await withNpm(root({ overrides })).installs()).toBe(isBehind);
});

it('installs again for an edited patch', async () => {
  const p = withNpm({ 'patches/left.patch': 'one' });
  expect(await p.ran(['a:build'])).toEqual(['a:build']);
  p.write('patches/left.patch', 'two');
  fs.utimesSync(p.at('node_modules/.package-lock.json'), 1, 1);
  expect(await p.ran(['a:build'])).toEqual(['install', 'a:build']);
});

it.each([
  [
    'pnpm-workspace.yaml',
    'packages: [packages/*]\ncatalog: { left: ^1.0.0 }',
    'pnpm-lock.yaml',
    `lockfileVersion: '9.0'
catalogs: { default: { left: { specifier: ^1.0.0, version: 1.0.0 } } }
importers: { packages/a: { dependencies: { left: { specifier: 'catalog:', version: 1.0.0 } } } }
packages: { left@1.0.0: {} }`,
  ],
  [
    'package.json',
    '{ "workspaces": { "packages": ["packages/*"], "catalog": { "left": "^1.0.0" } } }',
    'bun.lock',
    JSON.stringify({
      workspaces: { 'packages/a': { name: 'a', dependencies: { left: 'catalog:' } } },
      catalog: { left: '^1.0.0' },
      packages: { left: ['left@1.0.0', '', {}, 'l'] },
    }),
  ],
])('installs and runs again for a new range in the catalog of %s', async (file, text, lockFile, lock) => {
  const p = rig({ a: { scripts, dependencies: { left: 'catalog:' } } }, { [file]: text, [lockFile]: lock });
  expect(await p.ran(['a:build'])).toEqual(['a:build']);
  p.edit(file, '^1.0.0', '^2.0.0');
  expect(await p.ran(['a:build'])).toEqual(['install', 'a:build']);
});

it.each([
  ['a peer', { a: { scripts, peerDependencies: { left: '^1.0.0' } } }, {}],
  [
    'a package of the workspace that the root uses',
    { a: { dependencies: { left: '^1.0.0' } }, b: { scripts } },
    { devDependencies: { a: '*' } },
  ],
])('counts what %s brings', async (_, members, ofRoot) => {
  const lock = (leaf: string) => JSON.stringify(npmLock(leaf, { 'packages/a': members.a }));
  const p = rig(members, { ...root(ofRoot), 'package-lock.json': lock('1.0.0') });
  await p.run(['build']);
  p.write('package-lock.json', lock('1.0.1'));
  expect(await p.ran(['build'])).toContainEqual(expect.stringMatching(/:build$/));
});

it('forecasts a written task as cached while the install is not needed', async () => {
  const p = withNpm({}, { mine: { deps: ['install'], src: ['in'], pure: true, cmds: ['true'] } });
  await p.run(['mine']);
  p.remove('node_modules');
  expect([(await p.explain(['mine'])).map(({ action }) => action), await p.ran(['mine'])]).toEqual([
    ['skip', 'skip'],
    [],
  ]);
});

it('counts all of a lock file that turbo.json names', async () => {
  const p = withNpm({ 'turbo.json': { tasks: { build: { inputs: ['$TURBO_ROOT$/package-lock.json'] } } } });
  await p.run(['a:build']);
  p.write('package-lock.json', JSON.stringify(npmLock('1.0.0', { 'node_modules/other': { version: '1.0.0' } })));
  expect(await p.ran(['a:build'])).toEqual(['a:build']);
});

it('leaves what is installed in the container of a watched script', async () => {
  const dev = { image: 'remote', continuous: true, cmds: ['hold dev'] };
  const p = withNpm({ 'packages/a/text': '1' }, { 'a:build': dev });
  const text = (file: string) => p.copies.get('a:build').texts.get(p.at(file));
  p.start(['a:build'], { watch: true });
  await p.held('dev');
  p.write('packages/a/text', '2');
  await until(() => text('packages/a/text') === '2');
  expect(text('node_modules/left/package.json')).toContain('1.0.0');
});
