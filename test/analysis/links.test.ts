import path from 'node:path';
import { expect, it } from 'vitest';
import { taskIdOf } from '../../daemon/engine/plan/task-paths';
import { analysed } from '../rigs/analysis';

const T = { tasks: { t: { cmds: ['x'] } } };

it("runs a reference's tasks in its folder, and an include's in the includer's at any depth", () => {
  const a = analysed(
    { references: { r: 'r' }, includes: { i: 'lib/outer.yaml' } },
    {
      'r/build.yaml': { ...T, includes: { i: '../lib/inner.yaml' } },
      'lib/outer.yaml': { includes: { j: 'inner.yaml' } },
      'lib/inner.yaml': T,
    },
  );
  expect(a.names().map((name) => [name, path.relative(a.dir, a.task(name).directory)])).toEqual([
    ['i:j:t', ''],
    ['r:i:t', 'r'],
    ['r:t', 'r'],
  ]);
});

it('takes the first build file of a folder and warns of the others', () => {
  const a = analysed({ references: { r: 'r' } }, { 'r/.hammerkit.yml': T, 'r/build.yaml': { tasks: { other: {} } } });
  expect([a.names(), a.codes()]).toEqual([['r:t'], ['warning ambiguous-name']]);
});

it("says nothing of another tool's build.yaml beside a build file", () => {
  expect(analysed(T, { 'build.yaml': 'targets:\n  $default: {}\n' }).codes()).toEqual([]);
});

it("looks for a path beside the containing file, then in the includer's folder", () => {
  const a = analysed(
    { includes: { i: 'lib/i.yaml' } },
    {
      'lib/i.yaml': { references: { near: 'near', far: 'far' } },
      'lib/near/build.yaml': T,
      'near/build.yaml': { tasks: { wrong: {} } },
      'far/build.yaml': T,
    },
  );
  expect(a.names()).toEqual(['i:far:t', 'i:near:t']);
});

it('lists a file under its first path, and accepts every path, also around a circle', () => {
  const a = analysed(
    { references: { a: 'a', b: 'b' }, tasks: { top: {} } },
    {
      'a/build.yaml': { references: { b: '../b' } },
      'b/build.yaml': { references: { up: '..' }, tasks: { t: { deps: ['up:top'] } } },
    },
  );
  expect(a.names()).toEqual(['a:b:t', 'top']);
  expect([a.task('b:t').name, a.task('b:up:b:t').name, a.deps('b:t')]).toEqual(['a:b:t', 'a:b:t', ['top']]);
});

it('prefers a local name to a prefixed one, with a warning', () => {
  const a = analysed({ references: { p: 'p' }, tasks: { 'p:t': { cmds: ['local'] } } }, { 'p/build.yaml': T });
  expect([a.scripts('p:t'), a.codes()]).toEqual([['local'], ['warning ambiguous-name']]);
});

it('refuses one prefix for a reference and an include', () => {
  const a = analysed({ references: { p: 'p' }, includes: { p: 'p' } }, { 'p/build.yaml': T });
  expect(a.codes()).toEqual(['error conflict']);
});

it('reports a missing file, and not the names behind it', () => {
  const a = analysed('references:\n  p: gone\ntasks:\n  a: {deps: [p:t]}');
  expect(a.messages()).toEqual(['swage.yaml:2:6: no build file at "gone"']);
});

it('keeps root envs and labels to their own file', () => {
  const a = analysed({ envs: { A: 1 }, labels: { l: 1 }, includes: { i: 'i.yaml' } }, { 'i.yaml': T });
  expect([a.task('i:t').env, a.task('i:t').definition.labels.size]).toEqual([{}, 0]);
});

it('makes one instance for each set of `with` values', () => {
  const link = (V: string) => ({ path: 'lib.yaml', with: { V } });
  const a = analysed(
    { envs: { MINE: 'm' }, includes: { a: link('1'), b: link('${MINE}'), same: link('1'), plain: 'lib.yaml' } },
    { 'lib.yaml': { envs: { V: 'default' }, ...T } },
  );
  expect(a.names().map((name) => `${name}=${a.task(name).env.V}`)).toEqual(['a:t=1', 'b:t=m', 'plain:t=default']);
});

it('keeps instances apart whose `with` reads the same and means something else', () => {
  const mid = (STAGE: string) => ({ path: 'mid', with: { STAGE } });
  const a = analysed(
    { envs: { P: 'prod' }, references: { dev: mid('dev'), prod: mid('${P}') } },
    {
      'mid/swage.yaml': {
        envs: { STAGE: 'none' },
        includes: { lib: { path: '../lib.yaml', with: { TARGET: '${STAGE}' } } },
        tasks: { go: { deps: ['lib:t'] } },
      },
      'lib.yaml': { envs: { TARGET: 'x' }, ...T },
    },
  );
  const [dev, prod] = [a.task('dev:lib:t'), a.task('prod:lib:t')];
  expect([a.deps('prod:go'), dev.env.TARGET, prod.env.TARGET]).toEqual([['prod:lib:t'], 'dev', 'prod']);
  expect(taskIdOf(dev)).not.toBe(taskIdOf(prod));
});

it('looks a reference in `with` up where it is written', () => {
  const inputs = { A: '${NAME}-1', B: '${V}', C: '$FILED', D: '${INNER:-unseen}' };
  const a = analysed(
    { references: { mid: 'mid' } },
    {
      'mid/swage.yaml': {
        envs: { NAME: 'outer', V: '${V:-1}' },
        references: { lib: { path: '../lib', with: inputs } },
      },
      'mid/.env': 'FILED=mid',
      'lib/swage.yaml': {
        envs: { NAME: 'inner', INNER: 'inner', A: '', B: '', C: '', D: '' },
        tasks: { t: { envs: { OWN: 'v${B}' } } },
      },
      'lib/.env': 'FILED=lib',
    },
  );
  expect(a.task('mid:lib:t').env).toMatchObject({ A: 'outer-1', B: '1', C: 'mid', D: 'unseen', OWN: 'v1' });
});

it('names the variable that a chain of `with` lacks', () => {
  const a = analysed(
    { envs: { V: '$MISSING' }, includes: { lib: { path: 'lib.yaml', with: { A: '${V}' } } } },
    { 'lib.yaml': { envs: { A: '' }, ...T } },
  );
  expect(a.messages()).toEqual([expect.stringContaining('variable MISSING is not set')]);
});

it('ends a circle of files that pass a variable on', () => {
  const file = (to: string) => ({ envs: { V: '1' }, references: { to: { path: to, with: { V: '${V}' } } }, ...T });
  const a = analysed(file('b'), { 'b/swage.yaml': file('..') });
  expect([a.codes(), a.task('to:to:to:to:to:t').env]).toEqual([[], { V: '1' }]);
});

it('refuses a value that doubles with each `with`', () => {
  const file = (n: number) => ({ envs: { V: 'x' }, includes: { i: { path: `${n}.yaml`, with: { V: '${V}${V}' } } } });
  const chain = Object.fromEntries(Array.from({ length: 40 }, (_, n) => [`${n}.yaml`, file(n + 1)]));
  expect(analysed(file(0), { ...chain, '40.yaml': { envs: { V: '' }, ...T } }).codes()).toEqual(['error limit']);
});

it('refuses a `with` name that the file does not declare', () => {
  const a = analysed(
    { includes: { a: { path: 'lib.yaml', with: { VERSON: 1 } } } },
    { 'lib.yaml': { envs: { VERSION: 0 } } },
  );
  expect(a.messages()).toEqual([expect.stringContaining('Did you mean "VERSION"?')]);
});

it('keeps equal definitions apart, and lets a task and a service share a name', () => {
  const db = { image: 'postgres' };
  const a = analysed({ tasks: { x: T.tasks.t, y: T.tasks.t }, services: { x: db, y: db } });
  expect([a.names(), [...a.model.services.keys()], a.codes()]).toEqual([['x', 'y'], ['x', 'y'], []]);
});

it('names the host of a prefixed need with dashes, unless it has an alias', () => {
  const a = analysed(
    { references: { p: 'p' }, tasks: { a: { needs: ['p:db', { service: 'p:db', name: 'store' }] } } },
    { 'p/build.yaml': { services: { db: { image: 'x' } } } },
  );
  expect(a.task('a').definition.needs.map(({ hostName }) => hostName)).toEqual(['p-db', 'store']);
});
