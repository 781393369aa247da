import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { membersOf } from '../../daemon/analysis/members';
import { findByName, select } from '../../daemon/analysis/select';
import { Project } from '../../daemon/workspace/project/project';
import { analysed } from '../rigs/analysis';
import { writeFiles } from '../rigs/files';

const member = { tasks: { test: { cmds: ['t'] } } };
const selected = ({ model }: ReturnType<typeof analysed>, ...names: string[]) =>
  select(model, 'task', { names }).map(({ name }) => name);

describe('a glob in references', () => {
  const files = { 'apps/web/swage.yaml': member, 'libs/ui/swage.yaml': member, 'libs/docs/README.md': '' };

  it.each([
    [{ '*': '{apps,libs}/*' }, ['web:test', 'ui:test']],
    [{ 'lib-*': 'libs/*/swage.yaml' }, ['lib-ui:test']],
    [{ libs: 'libs/*', '*': 'apps/*' }, ['libs:ui:test', 'web:test']],
    [{ '*': '**' }, ['apps/web:test', 'libs/ui:test']],
    [{ '*': 'libs/*', ui: 'apps/web' }, ['ui:test']],
  ])('%j gives %j', (references, names) => {
    const a = analysed({ references, tasks: { all: { deps: ['*:test'] }, one: { deps: [names[0]] } } }, files);
    expect([a.messages(), a.deps('all'), a.deps('one')]).toEqual([[], names, [names[0]]]);
  });

  it('reports a clash and an empty match, and leaves a real path alone', () => {
    const twice = analysed({ references: { '*': '{apps,libs}/*' } }, { ...files, 'libs/web/swage.yaml': member });
    expect(twice.messages()).toEqual([expect.stringMatching(/^swage.yaml:2:.*would both get the prefix "web"/)]);
    expect(analysed({ references: { '*': 'none/*' } }).codes()).toEqual(['warning no-match']);
    expect(analysed({ references: { a: '[id]' } }, { '[id]/swage.yaml': member }).names()).toEqual(['a:test']);
  });

  it('notices a new folder, and a new build file in an old one', () => {
    const { dir } = analysed({ references: { '*': 'libs/*' } }, files);
    const project = new Project(path.join(dir, 'swage.yaml'), path.join(dir, 'state'));
    const names = () => [...project.model().tasks.keys()];
    expect(names()).toEqual(['ui:test']);
    writeFiles(dir, { 'libs/new/swage.yaml': member });
    expect(names()).toEqual(['new:test', 'ui:test']);
    writeFiles(dir, { 'libs/docs/swage.yaml': member });
    expect(names()).toEqual(['docs:test', 'new:test', 'ui:test']);
  });
});

describe('a glob of names', () => {
  it('leaves out the task itself, gives way to an exact name, and must match', () => {
    const tasks = { 'ci:all': { deps: ['ci:*'] }, 'ci:a': {}, 'x*': {}, xy: {}, z: { deps: ['x*', 'q*'] } };
    const a = analysed({ tasks });
    expect([a.deps('ci:all'), a.deps('z'), a.codes()]).toEqual([['ci:a'], ['x*'], ['error no-match']]);
    expect([selected(a, 'ci:*'), selected(a, 'x*')]).toEqual([['ci:all', 'ci:a'], ['x*']]);
    expect(() => selected(a, 'q*')).toThrow('no task matches "q*"');
  });
});

describe('a template', () => {
  it('is only extended', () => {
    const base = { template: true, cmds: ['b'] };
    const a = analysed({ tasks: { base, use: { extend: 'base' }, bad: { deps: ['base'] } } });
    expect([a.scripts('use'), selected(a), selected(a, '*')]).toEqual([['b'], ['use', 'bad'], ['use', 'bad']]);
    expect(a.messages()).toEqual([expect.stringContaining('"base" is a template')]);
    expect(() => selected(a, 'base')).toThrow('is a template');
  });

  it('has its errors shown although nothing extends it', () => {
    expect(analysed({ tasks: { base: { template: true, deps: ['nope'] } } }).codes()).toEqual(['error unknown-task']);
  });
});

describe('a matrix', () => {
  it('makes a task for each combination, whatever the host has set', () => {
    const test = {
      matrix: { NODE: [20, 22], OS: ['alpine', 'slim'] },
      image: 'node:$NODE-$OS',
      envs: { TAG: 'v${NODE}' },
      src: ['in/$OS'],
      generates: ['out/$NODE-$OS'],
      cmds: ['echo $TAG'],
    };
    const a = analysed({ tasks: { test } }, {}, { env: { NODE: '/usr/bin/node' } });
    expect(a.deps('test')).toEqual(['test:20:alpine', 'test:20:slim', 'test:22:alpine', 'test:22:slim']);
    expect([a.task('test').isGroup, a.messages()]).toEqual([true, []]);
    expect(a.task('test:22:slim')).toMatchObject({
      image: 'node:22-slim',
      env: { NODE: '22', OS: 'slim', TAG: 'v22' },
      sources: { includes: [{ text: 'in/slim' }] },
      outputs: [{ path: path.join(a.dir, 'out/22-slim') }],
    });
  });

  it('is inherited, and its variables name deps', () => {
    const matrix = { N: [1, 2] };
    const a = analysed({
      tasks: {
        build: { matrix, cmds: ['b'] },
        check: { template: true, matrix, deps: ['build:$N'], cmds: ['c'] },
        test: { extend: 'check' },
        own: { matrix, deps: ['build:$N'], cmds: ['o'] },
        more: { extend: 'own', matrix: { N: [2] } },
      },
    });
    expect(a.messages()).toEqual([]);
    expect(['test:2', 'own:1', 'more:2'].map(a.deps)).toEqual([['build:2'], ['build:1'], ['build:2']]);
    expect([a.scripts('more:2'), a.deps('more')]).toEqual([['o'], ['more:2']]);
  });

  const many = Array.from({ length: 17 }, (_, index) => index);
  it.each([
    [{ A: [] }, 'needs at least one value'],
    [{ A: [1, 1] }, 'listed twice'],
    [{ A: many, B: many }, 'may have 256 combinations'],
    [{ A: ['taken'] }, 'a second task "t:taken"'],
  ])('refuses %#', (matrix, message) => {
    const a = analysed({ tasks: { t: { matrix, cmds: ['x'] }, 't:taken': {} } });
    expect(a.messages()).toEqual([expect.stringMatching(new RegExp(`^swage.yaml:\\d+:\\d+: .*${message}`))]);
  });
});

describe('with imports', () => {
  const manifest = (value: object) => JSON.stringify(value);
  const workspace = {
    'package.json': manifest({ workspaces: ['p/*'] }),
    'turbo.json': manifest({ tasks: { build: {}, test: { dependsOn: ['build'] }, check: { dependsOn: ['test'] } } }),
    'p/a/package.json': manifest({ name: 'a', scripts: { build: 'b', test: 't' }, dependencies: { x: '1' } }),
    'p/b/package.json': manifest({ name: 'b', scripts: { build: 'b' } }),
  };

  it("a group's members are its own scripts, in each combination", () => {
    const tasks = { '*:test': { matrix: { N: [1, 2] } }, ci: { deps: ['*:build'] } };
    const a = analysed({ imports: ['package.json'], tasks }, workspace);
    const members = (name: string) => membersOf([findByName(a.model, 'task', name)]).map((each) => each.name);
    expect([a.messages(), members('test'), members('ci')]).toEqual([
      [],
      ['a:test:1', 'a:test:2'],
      ['a:build', 'b:build'],
    ]);
    expect(members('check')).toEqual(['a:test:1', 'a:test:2']);
    expect(a.deps('a:test:2')).toEqual(expect.arrayContaining(['a:build', 'install']));
    expect(a.task('a:test:2').env.N).toBe('2');
  });
});
