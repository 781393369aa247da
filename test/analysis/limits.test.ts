import path from 'node:path';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { inOrder, reachability, withDependents } from '../../daemon/analysis/graph';
import { LIMITS } from '../../daemon/analysis/limits';
import { select } from '../../daemon/analysis/select';
import { analysed, analysisOf } from '../rigs/analysis';
import { tempFolder, writeFiles } from '../rigs/files';

const lines = (count: number, line: (index: number) => string) =>
  `${Array.from({ length: count }, (_, index) => line(index)).join('\n')}\n`;
const chain = (count: number, last: string) =>
  `tasks:\n${lines(count - 1, (i) => `  t${i}: {deps: [t${i + 1}]}`)}  t${count - 1}: ${last}`;

it('orders a chain of 5,000 tasks', () => {
  const a = analysed(chain(5000, '{}'));
  const order = inOrder(select(a.model, 'task', { names: ['t0'] }));
  expect([a.codes(), order.length, order[0].name, order[4999].name]).toEqual([[], 5000, 't4999', 't0']);
});

it('shortens a cycle of 5,000 tasks', () => {
  const [message, ...others] = analysed(chain(5000, '{deps: [t0]}')).messages();
  expect([others, message]).toEqual([[], expect.stringMatching(/^.{0,100}cycle.{0,300}$/)]);
});

it('visits each task of a lattice with 2^100 paths once', () => {
  const layer = (i: number) => `  a${i}: {deps: [a${i + 1}, b${i + 1}]}\n  b${i}: {deps: [a${i + 1}, b${i + 1}]}`;
  const { model } = analysed(`tasks:\n${lines(100, layer)}  a100: {labels: {l: x}}\n  b100: {}`);
  expect(inOrder(select(model, 'task', { names: ['a0'] }))).toHaveLength(201);
  expect(select(model, 'task', { exclude: ['l=x'] }).map(({ name }) => name)).toEqual(['b100']);
});

it('loads each file of a lattice of references once', () => {
  const file = (i: number) => ({ references: { a: `${i + 1}.yaml`, b: `${i + 1}.yaml` } });
  const files = Object.fromEntries(Array.from({ length: 60 }, (_, i) => [`${i + 1}.yaml`, file(i + 1)]));
  expect(analysed(file(0), { ...files, '61.yaml': { tasks: { t: {} } } }).names()).toEqual([`${'a:'.repeat(61)}t`]);
});

it.each([
  ['aliases that multiply', `x-0: &a0 [x]\n${lines(40, (i) => `x-${i + 1}: &a${i + 1} [*a${i}, *a${i}]`)}`, /aliases/],
  ['an alias inside its own anchor', 'tasks: &a {t: *a}', /anchor/],
  ['deep nesting', `x-deep: ${'['.repeat(200)}${']'.repeat(200)}`, /nested/],
  ['nesting deeper than the stack', `x-deep: ${'['.repeat(20_000)}${']'.repeat(20_000)}`, /nested/],
  ['a million open brackets', `x-deep: ${'['.repeat(1e6)}`, /^swage.yaml:1:\d+: .*nested/],
  ['a million lists in lists', '- '.repeat(1e6), /nested/],
  ['a million stray brackets', ']'.repeat(1e6), /Unexpected/],
  [
    'aliases of a long text',
    `x-a: &a ${'a'.repeat(1e6)}\nx-b: [${Array(99).fill('*a')}]`,
    /^swage.yaml:2:.*characters/,
  ],
  ['a huge file', '#'.repeat(LIMITS.fileBytes + 1), /MiB at most/],
  ['an endless extend chain', `tasks:\n  t0: {}\n${lines(300, (i) => `  t${i + 1}: {extend: t${i}}`)}`, /chained/],
])('refuses %s', (_, text, message) => {
  expect(analysed(text).messages()[0]).toMatch(message);
});

it('tells what depends on what as a full search does', () => {
  const pairs = (count: number) => fc.array(fc.tuple(fc.nat(9), fc.nat(9)), { maxLength: count, size: 'max' });
  const property = fc.property(pairs(25), pairs(60), (edges, questions) => {
    const deps = (i: number) => edges.flatMap(([from, to]) => (from === i && to > i ? `t${to}` : []));
    const tasks = [...analysed(`tasks:\n${lines(10, (i) => `  t${i}: {deps: [${deps(i)}]}`)}`).model.tasks.values()];
    const reaches = reachability(tasks);
    expect(questions.map(([from, to]) => reaches(tasks[from], tasks[to]))).toEqual(
      questions.map(([from, to]) => withDependents([tasks[to]], tasks).has(tasks[from])),
    );
  });
  fc.assert(property);
});

it('refuses references that go too deep', () => {
  const files = Array.from({ length: LIMITS.linkDepth + 1 }, (_, i) => [`${i}.yaml`, `includes: {a: ${i + 1}.yaml}`]);
  expect(analysed('includes: {a: 0.yaml}', Object.fromEntries(files)).messages()).toEqual([
    '255.yaml:1:12: build files may be linked 256 deep',
  ]);
});

it('refuses includes that multiply tasks, with one message', () => {
  const root = `includes:\n${lines(5000, (i) => `  i${i}: {path: many.yaml, with: {V: ${i}}}`)}`;
  const { model } = analysed(root, { 'many.yaml': `envs: {V: x}\ntasks:\n${lines(1000, (i) => `  t${i}: {}`)}` });
  expect([model.tasks.size, model.problems.map(({ code }) => code)]).toEqual([LIMITS.linkedDefinitions, ['limit']]);
});

it('never throws on a half-typed file, and points only inside it', () => {
  const whole = `envs: {A: $B, C: "\${A:-x}"}
includes: {self: {path: ., with: {A: 1}}}
environments: {e: {kubernetes: {context: c, ingresses: [{host: h, service: db}]}}}
services:
  db: &db {image: redis, ports: [":1"], init: {cmds: [x]}, healthcheck: {cmd: x}, volumes: ["v:/v"]}
  copy: {<<: *db}
tasks:
  a:
    src: ["src/**/*.{ts,js}", "!x"]
    generates: [{path: out, export: always}]
    resources: {limits: {cpus: 1}}
    cmds:
      - {cmd: x, path: y}
  b: {extend: a, reset: [src], deps: [a], needs: [db], cache: {method: none}}
`;
  const dir = tempFolder();
  const typed = fc.string({ unit: fc.constantFrom(...' \n:-[]{}"*&!$#,a'), maxLength: 3 });
  const property = fc.property(fc.nat(whole.length), fc.nat(30), typed, (at, removed, inserted) => {
    const text = whole.slice(0, at) + inserted + whole.slice(at + removed);
    writeFiles(dir, { 'swage.yaml': text });
    for (const { line, column } of analysisOf(path.join(dir, 'swage.yaml')).diagnostics()) {
      expect(column).toBeLessThanOrEqual(text.split('\n')[line - 1].length + 1);
    }
  });
  fc.assert(property, { numRuns: 500 });
});
