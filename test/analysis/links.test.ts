import path from 'node:path';
import { expect, it } from 'vitest';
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
