import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { succeed } from '../rigs/cluster';
import { repository } from '../rigs/git';
import { phasesOf, project } from '../rigs/project';

const saying = (text: string) => ({ tasks: { say: { cmds: [`echo ${text}`] } } });

describe('build files from git', () => {
  it('are fetched by a run alone, stay pinned and offline, and move with "includes pull"', async () => {
    const library = repository();
    const first = library.commit({ 'recipes/swage.yaml': saying('one') });
    const p = project({ 'swage.yaml': { includes: { lib: { git: library.dir, ref: 'main', path: 'recipes' } } } });
    expect((await p.json(['validate'])).diagnostics).toMatchObject([{ code: 'not-fetched', line: 3 }]);
    expect((await p.json(['ls'])).tasks).toEqual([]);

    expect(await succeed(p, 'lib:say')).toEqual(['one']);
    const second = library.commit({ 'recipes/swage.yaml': saying('two') });
    expect(await succeed(p, 'lib:say')).toEqual(['one']);
    expect((await p.json(['includes', 'pull'])).includes).toEqual([
      { url: library.dir, ref: 'main', before: first, commit: second },
    ]);

    fs.rmSync(library.dir, { recursive: true });
    expect(await p.swage(['includes', 'pull'])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^swage.yaml:3:10: cannot fetch/),
    });
    expect(await succeed(p, 'lib:say')).toEqual(['two']);
  });

  it('take a tag or a short commit, name further repositories, and have one key in every checkout', async () => {
    const [inner, outer] = [repository(), repository()];
    const commit = inner.commit({
      'swage.yaml': { tasks: { copy: { src: ['in'], generates: ['out'], cmds: ['cp in out'] } } },
    });
    inner.commit({ 'swage.yaml': 'broken: [' });
    outer.commit({ 'swage.yaml': { includes: { inner: { git: `file://${inner.dir}`, ref: commit.slice(0, 8) } } } });
    outer.git('tag', 'v1');
    const files = { 'swage.yaml': { includes: { lib: { git: outer.dir, ref: 'v1' } } }, in: 'x' };
    const [a, b] = [project(files), project(files)];
    const run = async (p) => phasesOf(await p.json(['lib:inner:copy', '--no-daemon'], { env: { SWAGE_HOME: a.home } }));
    expect([await run(a), await run(b), b.read('out')]).toEqual([
      { 'lib:inner:copy': 'succeeded' },
      { 'lib:inner:copy': 'cached' },
      'x',
    ]);
  });

  it.each([
    [{ ref: 'nope' }, 'has no commit, tag or branch "nope"'],
    [{ ref: '--upload-pack=x' }, 'must not start with "-"'],
    [{ path: 'missing' }, 'no build file at "missing"'],
    [{ path: 'link.yaml' }, 'lies outside its repository'],
  ])('refuse %j', async (more, message) => {
    const [library, p] = [repository(), project({ 'other.yaml': saying('x') })];
    fs.symlinkSync(path.join(p.dir, 'other.yaml'), path.join(library.dir, 'link.yaml'));
    library.commit({ 'swage.yaml': saying('one') });
    p.write('swage.yaml', { references: { lib: { git: library.dir, ...more } } });
    const { code, stderr } = await p.swage(['lib:say', '--no-daemon']);
    expect([code, stderr]).toEqual([1, expect.stringContaining(message)]);
    expect(stderr).toMatch(/^swage.yaml:\d+:\d+: /m);
  });
});

describe('run --ref', () => {
  it('runs a clean checkout with its submodules, offline, and leaves the working tree alone', async () => {
    const [nested, vendor, p] = [repository(), repository(), project()];
    nested.commit({ deep: 'deep\n' });
    vendor.git('submodule', 'add', nested.dir, 'nested');
    vendor.commit({ lib: 'old lib\n' });
    const repo = repository(p.dir);
    repo.git('submodule', 'add', vendor.dir, 'app/my vendor');
    repo.git('submodule', 'update', '--init', '--recursive');
    const cmds = ['cat text "my vendor/lib" "my vendor/nested/deep"; ls; touch made'];
    const old = repo.commit({ 'app/swage.yaml': { tasks: { show: { cmds } } }, 'app/text': 'old\n' });
    repo.commit({ 'app/text': 'new\n' });
    for (const file of ['app/text', 'app/untracked', 'app/my vendor/lib']) p.write(file, 'dirty\n');
    for (const { dir } of [nested, vendor]) fs.rmSync(dir, { recursive: true });
    const state = () => [repo.git('status', '--porcelain'), repo.git('worktree', 'list'), p.read('app/text')];
    const before = state();

    const inApp = { swage: (args) => p.swage(args, { cwd: 'app', env: { GIT_DIR: path.join(p.dir, '.git') } }) };
    const expected = ['old', 'old lib', 'deep', 'my vendor', 'swage.yaml', 'text'];
    expect(await succeed(inApp, 'run', 'show', '--ref', old)).toEqual(expected);
    expect(await succeed(inApp, 'show', '--ref', 'HEAD~1')).toEqual(expected);
    expect(state()).toEqual(before);
    expect((await p.json(['runs'], { cwd: 'app' })).runs).toHaveLength(2);
    expect((await inApp.swage(['show', '--ref', 'nope'])).stderr).toContain('has no commit "nope"');
  });
});
