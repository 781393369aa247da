import path from 'node:path';
import { expect, it } from 'vitest';
import { analysed } from '../rigs/analysis';

const lists = (name: string) => ({
  cmds: [name],
  src: [name],
  generates: [`${name}-out`],
  mounts: [name],
  deps: [`${name}-dep`],
  needs: [`${name}-db`],
  envs: { [name]: 1 },
  labels: { [name]: 1 },
});

function extended(more: object) {
  const a = analysed({
    services: { 'base-db': { image: 'x' }, 'own-db': { image: 'x' } },
    tasks: {
      'base-dep': {},
      'own-dep': {},
      base: { image: 'x', ...lists('base') },
      own: { extend: 'base', ...lists('own'), ...more },
    },
  });
  const { sources, outputs, mounts, env, definition } = a.task('own');
  const values = {
    cmds: a.scripts('own'),
    src: sources.includes.map(({ text }) => text),
    generates: outputs.map((output) => path.basename(output.path, '-out')),
    mounts: mounts.map(({ text }) => text),
    deps: a.deps('own').map((name) => name.replace('-dep', '')),
    needs: definition.needs.map(({ hostName }) => hostName.replace('-db', '')),
    envs: Object.keys(env),
    labels: [...definition.labels.keys()],
  };
  return { values, codes: a.codes() };
}

const KEYS = Object.keys(lists(''));
const JOINED = Object.fromEntries(KEYS.map((key) => [key, ['base', 'own']]));

it('joins lists and maps, base first, and warns when both have commands', () => {
  expect(extended({})).toEqual({ values: JOINED, codes: ['warning inherited-cmds'] });
});

it.each(KEYS)('leaves out the %s of the base on reset, and nothing else', (key) => {
  const { values, codes } = extended({ reset: [key] });
  expect(values).toEqual({ ...JOINED, [key]: ['own'] });
  expect(codes).toEqual(key === 'cmds' ? [] : ['warning inherited-cmds']);
});

it('refuses reset without extend', () => {
  expect(analysed({ tasks: { a: { reset: ['cmds'] } } }).codes()).toEqual(['error conflict']);
});

it('takes single values from the task, else from the base', () => {
  const base = {
    image: 'a',
    shell: 'ash',
    cache: 'none',
    timeout: '1s',
    ports: [80],
    continuous: true,
    description: 'd',
  };
  const a = analysed({ tasks: { base, own: { extend: 'base', image: 'b', ports: [81] } } });
  expect(a.task('own')).toMatchObject({
    image: 'b',
    ports: [{ container: 81 }],
    shell: 'ash',
    cache: { method: 'none' },
    timeoutMs: 1000,
    continuous: true,
    description: 'd',
  });
});

it('runs each command of a chain once and keeps all its variables, in any order of declaration', () => {
  const step = (name: string, extend?: string) => ({ extend, cmds: [name], envs: { [name]: 1 } });
  const a = analysed({ tasks: { c: step('c', 'b'), a: step('a'), b: step('b', 'a') } });
  expect([a.scripts('c'), a.task('c').env]).toEqual([['a', 'b', 'c'], { a: '1', b: '1', c: '1' }]);
});

it("across files, ranks variables by nearness, finds the base's deps in its file and runs in the own folder", () => {
  const all = (names: string, value: string) => Object.fromEntries([...names].map((name) => [name, value]));
  const a = analysed(
    {
      references: { lib: 'lib' },
      envs: all('AB', 'root'),
      tasks: { prepare: {}, own: { extend: 'lib:base', envs: all('A', 'task') } },
    },
    {
      'lib/build.yaml': {
        envs: all('ABCD', 'base root'),
        tasks: { prepare: {}, base: { deps: ['prepare'], envs: all('ABC', 'base'), cmds: ['x'] } },
      },
    },
  );
  expect(a.task('own').env).toEqual({ A: 'task', B: 'root', C: 'base', D: 'base root' });
  expect([a.deps('own'), a.task('own').commands[0].directory]).toEqual([['lib:prepare'], a.dir]);
});

it("lets a task's label replace the base's", () => {
  const a = analysed({ tasks: { base: { labels: { l: 'base' } }, own: { extend: 'base', labels: { l: 'own' } } } });
  expect(a.task('own').definition.labels.get('l')).toEqual(['own']);
});

it("does not blame a task for a base's unknown dep that it resets", () => {
  const a = analysed({
    tasks: { base: { deps: ['nothing'] }, keeps: { extend: 'base' }, drops: { extend: 'base', reset: ['deps'] } },
  });
  expect([a.task('keeps').problems.length, a.task('drops').problems.length]).toEqual([1, 0]);
});
