import fs from 'node:fs';
import { expect, it } from 'vitest';
import { COPY, engineRig } from '../../rigs/engine';

it('reruns a task and its dependent for every kind of change to a source', async () => {
  const a = { src: ['src'], generates: ['out'], cmds: ['cat src/* > out'] };
  const p = engineRig(
    { a, b: { deps: ['a'], src: ['in'], cmds: ['true'] } },
    { 'src/x': Uint8Array.of(0xff), 'src/y': 'y' },
  );
  const backdate = () => fs.utimesSync(p.at('src/x'), 1e9, 1e9);
  const relink = (target: string) => {
    p.remove('src/link');
    fs.symlinkSync(target, p.at('src/link'));
  };
  backdate();
  expect([await p.ran(['b']), await p.ran(['b'])]).toEqual([['a', 'b'], []]);
  const changes: [string, () => void][] = [
    [
      'src/x changed',
      () => {
        p.write('src/x', Uint8Array.of(0xfe));
        backdate();
      },
    ],
    ['src/new was added', () => p.write('src/new', 'y')],
    ['src/y was removed, src/z was added', () => fs.renameSync(p.at('src/y'), p.at('src/z'))],
    ['src/x changed', () => fs.chmodSync(p.at('src/x'), 0o755)],
    ['src/link was added', () => relink('z')],
    ['src/link changed', () => relink('new')],
  ];
  for (const [reason, change] of changes) {
    change();
    expect((await p.run(['b'])).tasks).toMatchObject([{ phase: 'succeeded', reason }, { phase: 'succeeded' }]);
  }
  backdate();
  p.write('src/z', 'y');
  expect(await p.ran(['b'])).toEqual([]);
});

it('sees changes through globs and variables, and not in excluded files', async () => {
  const patterns = ['src/**/*.ts', '**/*.ts', 'src/a*.ts', 'src/{a1,z}.ts', '$DIR'];
  const tasks = patterns.map((glob, i) => [
    `t${i}`,
    { envs: { DIR: 'src' }, src: [glob, '!src/x/no.ts'], cmds: ['true'] },
  ]);
  const p = engineRig(Object.fromEntries(tasks), { 'src/a1.ts': '', 'src/x/y.ts': '' });
  await p.run([]);
  p.write('src/x/no.ts', '');
  expect(await p.ran([])).toEqual([]);
  p.write('src/x/y.ts', 'edit');
  expect(await p.ran([])).toEqual(['t0', 't1', 't4']);
  p.write('src/a1.ts', 'edit');
  expect(await p.ran([])).toHaveLength(5);
});

it('counts declared variables and arguments, and no other variable', async () => {
  const p = engineRig({ a: { src: ['in'], envs: { X: '$X' }, cmds: ['true'] } });
  await p.run(['a'], { env: { X: '1' } });
  expect(await p.ran(['a'], { env: { X: '1', OTHER: '1' } })).toEqual([]);
  const env = { X: '2' };
  expect(await p.last(['a'], { env })).toMatchObject({ phase: 'succeeded', reason: 'variable X changed' });
  expect(await p.ran(['a'], { env, args: ['x'] })).toEqual(['a']);
});

it("follows a dep's changed command, and its undoing", async () => {
  const tasks = (text: string) => ({
    g: { src: ['in'], generates: ['o'], cmds: [`printf ${text} > o`] },
    u: { deps: ['g'], src: ['in'], generates: ['out'], cmds: ['cp o out'] },
  });
  const p = engineRig(tasks('first'));
  await p.run(['u']);
  p.define(tasks('second'));
  expect([await p.ran(['u']), p.read('out')]).toEqual([['g', 'u'], 'second']);
  p.define(tasks('first'));
  expect([await p.ran(['u']), p.read('o'), p.read('out')]).toEqual([[], 'first', 'first']);
});

it('always runs a task without sources or with "cache: none", and its dependents', async () => {
  const task = { src: ['in'], cmds: ['true'] };
  const p = engineRig({
    bare: { cmds: ['true'] },
    empty: { ...task, src: ['*.missing'] },
    none: { ...task, cache: 'none' },
    after: { ...task, deps: ['none'] },
    plain: task,
    own: { ...task, cache: 'checksum' },
  });
  await p.run([]);
  expect((await p.ran([])).sort()).toEqual(['after', 'bare', 'empty', 'none']);
  expect(await p.ran(['plain', 'own'], { cache: 'none' })).toEqual(['plain']);
});

it('keeps tasks that read alike apart', async () => {
  const p = engineRig({ a: { src: ['in'], cmds: ['true'] }, b: { src: ['in'], cmds: ['true'] } });
  expect([await p.ran(['a']), await p.ran(['b'])]).toEqual([['a'], ['b']]);
});

it('has the same keys in another checkout', async () => {
  const tasks = { a: COPY, b: { deps: ['a'], src: ['in'], cmds: ['true'] } };
  const p = engineRig(tasks);
  await p.run(['b']);
  const other = engineRig(tasks, {}, { home: p.home });
  expect([await other.ran(['b']), other.read('out')]).toEqual([[], 'one']);
});
