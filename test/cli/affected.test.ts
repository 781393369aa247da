import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { repository } from '../rigs/git';
import { phasesOf, project } from '../rigs/project';

const member = (more = {}) => ({ tasks: { test: { src: ['src'], cmds: ['echo tested'], ...more } } });
const FILES = {
  'swage.yaml': { references: { '*': 'p/*' }, tasks: { test: { deps: ['*:test'] } } },
  'p/a/swage.yaml': member(),
  'p/a/src/one': '1',
  'p/b/swage.yaml': { references: { a: '../a' }, ...member({ deps: ['a:test'] }) },
  'p/b/src/two': '2',
  'p/c/swage.yaml': member(),
  'p/c/src/three': '3',
  'README.md': '',
};

function onBranch(files: Parameters<typeof project>[0] = FILES) {
  const p = project(files);
  const repo = repository(p.dir);
  const first = repo.commit();
  repo.git('switch', '-c', 'work');
  const affected = async (args: string[] = [], options = {}) => {
    const result = await p.json(['explain', 'test', '--affected', ...args], options);
    return result.error ?? result.affected.tasks.map(({ name }) => name).sort();
  };
  const reset = () => {
    repo.git('reset', '--hard', first);
    repo.git('clean', '-fd');
  };
  return { ...p, ...repo, first, affected, reset };
}

describe('--affected', () => {
  it('follows every kind of change through the graph', async () => {
    const p = onBranch();
    p.commit({ 'README.md': 'new' });
    expect(await p.swage(['test', '--affected'])).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(/^Nothing is affected by the changes since main/),
    });
    p.commit({ 'p/a/src/one': 'x' });
    expect(phasesOf(await p.json(['test', '--affected']))).toEqual({ 'a:test': 'succeeded', 'b:test': 'succeeded' });
    expect((await p.json(['ls', '--affected'])).tasks.map(({ name }) => name)).toEqual(['a:test', 'b:test']);
    expect(await p.affected(['--base', 'HEAD'])).toEqual([]);
    p.reset();

    p.git('mv', 'p/c/src/three', 'p/b/src/three');
    expect(await p.affected()).toEqual(['b:test', 'c:test']);
    p.reset();
    p.write('p/c/src/néw file', '');
    expect(await p.affected()).toEqual(['c:test']);
    p.reset();

    // What main has gained since is no change of ours.
    p.git('switch', 'main');
    p.commit({ 'p/a/src/one': 'theirs' });
    p.git('switch', 'work');
    p.write('p/a/swage.yaml', member({ description: 'Only words' }));
    p.write('p/c/swage.yaml', member({ cmds: ['echo other'] }));
    p.write('p/d/swage.yaml', member());
    expect(await p.affected()).toEqual(['c:test', 'd:test']);
  });

  it('looks into submodules and through links', async () => {
    const [p, library] = [onBranch(), repository()];
    library.commit({ used: '1', unused: '1' });
    p.git('submodule', 'add', library.dir, 'lib');
    fs.symlinkSync('../../../README.md', path.join(p.dir, 'p/b/src/link'));
    const base = ['--base', p.commit({ 'p/c/swage.yaml': member({ src: ['../../lib/used'] }) })];
    p.write('lib/unused', '2');
    p.git('-C', 'lib', 'commit', '-am', 'Change');
    expect(await p.affected(base)).toEqual([]);
    p.write('lib/used', '2');
    p.write('README.md', 'linked');
    expect(await p.affected(base)).toEqual(['b:test', 'c:test']);
  });

  it('takes the base from GitHub Actions, and says when a shallow clone cannot tell', async () => {
    const origin = onBranch();
    origin.commit({ 'p/c/src/three': 'x' });
    const p = project();
    const { git } = repository(p.dir);
    git('remote', 'add', 'origin', `file://${origin.dir}`);
    git('fetch', '--depth=1', 'origin');
    git('checkout', '--detach', 'origin/work');
    const env = { GITHUB_ACTIONS: 'true', GITHUB_BASE_REF: 'main' };
    expect(await p.swage(['--affected'], { env })).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/cannot tell what is affected in this shallow clone.*fetch-depth: 0/),
    });
    git('fetch', '--unshallow');
    expect((await p.json(['--affected'], { env })).affected).toMatchObject({
      base: 'origin/main',
      tasks: [{ name: 'c:test', reason: 'p/c/src/three changed' }],
    });
    const push = { ref: 'refs/heads/work', before: origin.first, repository: { default_branch: 'work' } };
    p.write('../event.json', JSON.stringify(push));
    const ofPush = { GITHUB_ACTIONS: 'true', GITHUB_EVENT_PATH: path.join(p.dir, '../event.json') };
    expect((await p.json(['ls', '--affected'], { env: ofPush })).affected.base).toBe(origin.first);
    expect((await p.json(['--affected', '--base', 'nope'])).error).toContain('the base "nope" is not here');
  });

  it("compares each package's slice of the lock file", async () => {
    const manifest = (name: string, dependency: string) => ({ name, dependencies: { [dependency]: '*' } });
    const lock = (version: string) =>
      JSON.stringify({
        lockfileVersion: 3,
        packages: {
          '': { workspaces: ['p/*'] },
          'p/a': manifest('a', 'x'),
          'p/b': manifest('b', 'y'),
          'node_modules/a': { link: true, resolved: 'p/a' },
          'node_modules/b': { link: true, resolved: 'p/b' },
          'node_modules/x': { version },
          'node_modules/y': { version: '1.0.0' },
        },
      });
    const p = onBranch({
      'package.json': JSON.stringify({ workspaces: ['p/*'] }),
      'package-lock.json': lock('1.0.0'),
      'p/a/package.json': JSON.stringify({ ...manifest('a', 'x'), scripts: { test: 'true' } }),
      'p/b/package.json': JSON.stringify({ ...manifest('b', 'y'), scripts: { test: 'true' } }),
    });
    p.write('package-lock.json', lock('2.0.0'));
    p.write('package.json', JSON.stringify({ workspaces: ['p/*'], scripts: { other: 'true' } }));
    expect(await p.affected()).toEqual(['a:test']);
    p.write('turbo.json', JSON.stringify({ tasks: { test: { env: ['MODE'] } } }));
    expect(await p.affected()).toEqual(['a:test', 'b:test']);
  });
});
