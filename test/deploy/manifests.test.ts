import { expect, it } from 'vitest';
import { parseManifests } from '../../daemon/runtimes/kubernetes/releases/manifests';
import { analysed } from '../rigs/analysis';

const HEAD = 'apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n';

function parsed(text: string) {
  const problems: string[] = [];
  return { manifests: parseManifests('f.yaml', text, problems), problems };
}

it('reads scalars as Kubernetes does', () => {
  const [{ object }] = parsed(`${HEAD}spec: {mode: 0644, flag: yes, day: 2024-01-02, time: 12:30}`).manifests;
  expect(object.spec).toEqual({ mode: 420, flag: true, day: '2024-01-02', time: '12:30' });
});

it('takes lists, empty documents, CRLF and a BOM', () => {
  const list = 'kind: List\nitems:\n  - {apiVersion: v1, kind: Pod, metadata: {name: b}}\n';
  const { manifests, problems } = parsed(`\uFEFF${HEAD}---\n# nothing\n---\n${list}`.replaceAll('\n', '\r\n'));
  expect([
    problems,
    manifests.map(({ object, placeOf }) => `${object.metadata.name} ${placeOf().split(':')[1]}`),
  ]).toEqual([[], ['a 1', 'b 9']]);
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
  [{ tasks: { a: { build: { platforms: ['linux/amd64', 'linux/arm64'] } } } }, 'error not-supported'],
])('reports %j', (file, code) => {
  expect(analysed(file).codes()).toEqual([code]);
});
