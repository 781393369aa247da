import { expect, it } from 'vitest';
import { parseManifests } from '../../daemon/runtimes/kubernetes/releases/reading/manifests';
import { analysed } from '../rigs/analysis';

const HEAD = 'apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n';

function parsed(text: string) {
  const problems: string[] = [];
  return { manifests: parseManifests('f.yaml', text, problems), problems };
}

it('reads scalars as Kubernetes does', () => {
  const spec = '[0644, yes, 2024-01-02, 12:30, ., e2, E501, 1e3, 9007199254740993]';
  const [{ object }] = parsed(`${HEAD}spec: ${spec}`).manifests;
  expect(object.spec).toEqual([420, true, '2024-01-02', '12:30', '.', 'e2', 'E501', 1000, 9007199254740993n]);
});

it('finds the place of a field after text that is not indented, and of the last of two equal keys', () => {
  const [{ placeOf }] = parsed(`${HEAD}spec:\n  b: 1\n  a: ["\\'\\'\\'x\ny",\nz]\n  b: 2\n`).manifests;
  expect(placeOf('spec.b: wrong')).toBe('f.yaml:9:3');
});

it.each([
  ['a: .inf', '4:4: YAML reads this as infinity'],
  ['~: a', '4:1: this cannot be a key'],
  ['a: !!int x', '4:10: this is no !!int'],
  ['<<: 1', '4:1: "<<" takes a map'],
  ['a: &a [*a]', '4:8: no anchor'],
  [`a: &a [1]\n${`a: &a [${'*a,'.repeat(10)}]\n`.repeat(9)}`, 'aliases expand'],
])('refuses %j', (text, problem) => {
  expect(parsed(HEAD + text).problems).toEqual([expect.stringContaining(problem)]);
});

it('refuses values that Helm would refuse, where they are written', () => {
  const { messages } = analysed('services:\n  a:\n    helm:\n      chart: oci://r/c\n      values: {a: [.inf], ~: 1}');
  expect(messages()).toEqual([expect.stringMatching(/5:20.*infinity/), expect.stringMatching(/5:27.*cannot be a key/)]);
});

it('takes lists, empty documents, CRLF and a BOM', () => {
  const list = 'kind: List\nitems:\n  - {apiVersion: v1, kind: Pod, metadata: {name: b}}\n';
  const { manifests, problems } = parsed(`\uFEFF${HEAD}---\n# nothing\n---\n${list}`.replaceAll('\n', '\r\n'));
  expect([
    problems,
    manifests.map(({ object, placeOf }) => `${object.metadata.name} ${placeOf().split(':')[1]}`),
  ]).toEqual([[], ['a 1', 'b 9']]);
});

it('takes JSON objects that follow each other', () => {
  const json = (name: string) => JSON.stringify({ apiVersion: 'v1', kind: 'Pod', metadata: { name } }, null, '\t');
  const { manifests, problems } = parsed(`${json('a')}\n${json('b')}${json('c')}`);
  expect([problems, manifests.map(({ placeOf }) => placeOf())]).toEqual([
    [],
    ['f.yaml:1:1', 'f.yaml:8:1', 'f.yaml:14:2'],
  ]);
});

it('reports every document that is no object', () => {
  expect(parsed(`- a\n---\nkind: Pod\n---\n${HEAD}a: [\n`).problems).toEqual([
    'f.yaml:1:1: a manifest must be a map',
    'f.yaml:3:1: a manifest needs "apiVersion", as text',
    expect.stringMatching(/^f.yaml:9:1: /),
  ]);
});

it('quotes nothing of a Secret that cannot be parsed', () => {
  const secrets = ['*hunter2', '|hunter2'].map((value) => `kind: Secret\nstringData:\n  a: ${value}\n`);
  const { problems } = parsed(secrets.join('---\n'));
  expect([problems.length, problems.join()]).toEqual([2, expect.not.stringContaining('hunter2')]);
});

it.each([
  ['.spec.containers[name="b"].imagee: field not declared in schema', 8],
  ['spec.containers[1].image: Required value', 7],
  ['[spec.containers[0].name: Invalid value: "a", more]', 6],
  ['strict decoding error: unknown field "spec.containers[1].imagee"', 8],
  ['something else', 1],
])('finds the line of %s', (message, line) => {
  const [{ placeOf }] = parsed(
    `${HEAD}spec:\n  containers:\n    - name: a\n    - name: b\n      imagee: x\n`,
  ).manifests;
  expect(placeOf(message)).toMatch(new RegExp(`^f.yaml:${line}:`));
});

it.each([
  [{ services: { a: { manifests: ['m'], helm: { chart: 'c' } } } }, 'error conflict'],
  [{ services: { a: { manifests: ['m'], release: 'x' }, b: { manifests: ['n'], release: 'x' } } }, 'error conflict'],
  [{ services: { a: { manifests: ['m'], release: 'Not valid' } } }, 'error invalid-value'],
  [{ services: { a: { image: 'x', release: 'x' } } }, 'warning no-effect'],
  [{ tasks: { a: { build: {}, cmds: ['x'] } } }, 'error conflict'],
  [{ tasks: { a: { build: { push: true } } } }, 'error missing-key'],
  [{ tasks: { a: { build: { tags: 'Not valid' } } } }, 'error invalid-value'],
])('reports %j', (file, code) => {
  expect(analysed(file).codes()).toEqual([code]);
});
