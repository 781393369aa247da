import path from 'node:path';
import { expect, it } from 'vitest';
import { findProjects } from '../../daemon/client/find-projects';
import { tempFolder, writeFiles } from '../rigs/files';
import { project } from '../rigs/project';

const WORKSPACE = {
  'package.json': '{"workspaces": ["apps/*"]}',
  'apps/a/package.json': '{"name": "a", "scripts": {"build": "echo built"}}',
};
const empty = (...files: string[]) => Object.fromEntries(files.map((file) => [file, '{}']));

it.each([
  ['a workspace', WORKSPACE, '', ['package.json']],
  ['a package of a workspace', WORKSPACE, 'apps/a', ['package.json']],
  ['a build file', empty('swage.yaml', 'package.json', 'web/compose.yaml'), '', []],
  ['Compose above a package', empty('compose.yaml', 'web/package.json'), '', ['compose.yaml', 'web/package.json']],
  [
    'packages inside a package',
    empty('package.json', 'fixture/package.json', 'site/package.json', 'site/yarn.lock'),
    '',
    ['package.json', 'site/package.json'],
  ],
])('finds the projects without a build file in %s', async (_, files, opened, expected) => {
  const dir = tempFolder();
  writeFiles(dir, files);
  const { implied } = await findProjects(path.join(dir, opened), { outermost: true });
  expect(implied.map((file) => path.relative(dir, file))).toEqual(expected);
});

it("writes the implied build file in the project's root, with examples that are valid", async () => {
  const p = project(WORKSPACE);
  const tasks = async () => (await p.json(['ls', '--no-status'])).tasks;
  const before = await tasks();
  expect(await p.swage(['init'], { cwd: 'apps/a' })).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('Wrote ../../swage.yaml, which imports package.json'),
  });
  expect(await tasks()).toEqual(before);

  p.write('swage.yaml', p.read('swage.yaml').replace(/^# (tasks:| )/gm, '$1'));
  expect((await p.json(['validate'])).diagnostics).toEqual([]);
  expect((await tasks()).find(({ name }) => name === 'a:build').image).toBe('node:20');
});

it('writes no build file above a repository', async () => {
  const p = project({ 'package.json': '{}', 'repository/.git/HEAD': '' });
  await p.swage(['init'], { cwd: 'repository' });
  expect([p.exists('swage.yaml'), p.read('repository/swage.yaml')]).toEqual([
    false,
    expect.stringContaining('example:'),
  ]);
});
