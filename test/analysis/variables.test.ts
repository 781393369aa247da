import path from 'node:path';
import { expect, it } from 'vitest';
import { shownImageOf } from '../../daemon/analysis/shown';
import { analysed } from '../rigs/analysis';

const withEnvs = (envs: object, more = {}) => ({ tasks: { a: { envs, ...more } } });

it('lays task variables over root ones, zero and empty values included', () => {
  const a = analysed({ envs: { Z: 0, E: 'root' }, ...withEnvs({ E: '' }) }, {}, { env: { UNDECLARED: 'x' } });
  expect(a.task('a').env).toEqual({ Z: '0', E: '' });
});

it('looks a reference up in --set, the host, .env and the root variables, in that order', () => {
  const a = analysed(
    { envs: { A: 'root', B: 'root', C: 'root', D: 'root' }, ...withEnvs({ A: '$A', B: '$B', C: '$C', D: '$D' }) },
    { '.env': 'A=file\nB=file\nC=file' },
    { set: { A: 'set' }, env: { A: 'host', B: 'host' } },
  );
  expect(a.task('a').env).toEqual({ A: 'set', B: 'host', C: 'file', D: 'root' });
});

it('replaces ${NAME} inside a value, with defaults, and leaves $NAME there alone', () => {
  const envs = { L: 'l', A: 'a-${X}-${L}', B: '${NO:-fallback}', C: 'c-$X', D: '$EMPTY', E: '${EMPTY:-e}' };
  const a = analysed(withEnvs(envs), {}, { env: { X: 'x', EMPTY: '' } });
  expect(a.task('a').env).toEqual({ L: 'l', A: 'a-x-l', B: 'fallback', C: 'c-$X', D: '', E: 'e' });
});

it('fails only the task that has an unset reference, once and with its place', () => {
  const a = analysed('tasks:\n  a:\n    envs: {P: $PORT}\n    image: x\n    ports: [$P]\n  b: {}');
  expect(a.messages()).toEqual([expect.stringMatching(/^swage.yaml:3:15: variable PORT is not set/)]);
  expect(a.task('b').problems).toEqual([]);
});

it('resolves anew for each request', () => {
  const a = analysed(withEnvs({ X: '$X' }), {}, { env: { X: '1' } });
  expect(a.task('a').env.X).toBe('1');
  a.outside.env.X = '2';
  expect(a.task('a').env.X).toBe('2');
});

it.each([
  ['$A-$AB', 'short-long'],
  ['${A}B', 'shortB'],
  ['$ABC', '$ABC'],
  ['$ab', 'long'],
  ['$c-$C', 'lower-upper'],
  ['$ONCE', 'x$A'],
  ['$REF', 'host'],
])('substitutes the field %s as %s', (image, expected) => {
  const envs = { A: 'short', AB: 'long', C: 'upper', c: 'lower', ONCE: 'x$A', REF: '$H' };
  expect(analysed(withEnvs(envs, { image }), {}, { env: { H: 'host' } }).task('a').image).toBe(expected);
});

it('substitutes in paths, ports, deps and service fields, and leaves commands to the shell', () => {
  const a = analysed({
    envs: { D: 'dir', P: 80 },
    services: { s: { image: 'i:$P', volumes: ['$D:/data'], ports: ['$P'] } },
    tasks: {
      dir: {},
      a: { deps: ['$D'], src: ['$D'], generates: ['$D/out'], cmds: [{ cmd: "echo '$D' $PATH", path: '$D' }] },
    },
  });
  const dir = path.join(a.dir, 'dir');
  expect(a.deps('a')).toEqual(['dir']);
  expect(a.task('a')).toMatchObject({
    sources: { includes: [{ base: dir }] },
    outputs: [{ path: path.join(dir, 'out') }],
    commands: [{ script: "echo '$D' $PATH", directory: dir }],
  });
  expect(a.service('s')).toMatchObject({ form: { image: 'i:80', volumes: [{ name: 'dir' }] }, ports: [{ host: 80 }] });
});

it('reads .env by the usual rules', () => {
  const a = analysed(withEnvs({ A: '$A', B: '$B', C: '$C' }), {
    '.env': '\uFEFFA="two words"\r\n# note\r\nexport B=b # note\r\nC=x=y\r\n',
  });
  expect(a.task('a').env).toEqual({ A: 'two words', B: 'b', C: 'x=y' });
});

it('passes a .env entry only to a task that mentions it, below declared variables', () => {
  const a = analysed(withEnvs({ OWN: 'own' }, { image: 'i:$TAG', cmds: ['echo ${USED} $OWN'] }), {
    '.env': 'USED=u\nTAG=t\nOWN=file\nUNUSED=x',
  });
  expect([a.task('a').env, a.task('a').image]).toEqual([{ OWN: 'own', USED: 'u', TAG: 't' }, 'i:t']);
});

it("prefers a project's own .env to the root's, and hides it from the root", () => {
  const a = analysed(
    { references: { p: 'p' }, ...withEnvs({ K: '$K', INNER: '${INNER:-unseen}' }) },
    { '.env': 'K=root\nOUTER=o', 'p/.env': 'K=p\nINNER=i', 'p/build.yaml': withEnvs({ K: '$K', OUTER: '$OUTER' }) },
  );
  expect(a.task('p:a').env).toEqual({ K: 'p', OUTER: 'o' });
  expect(a.task('a').env).toEqual({ K: 'root', INNER: 'unseen' });
});

it('keeps values from outside out of descriptions', () => {
  const file = withEnvs({ V: '1', TOKEN: '$TOKEN' }, { description: ' v$V with $TOKEN\n' });
  expect(analysed(file, {}, { env: { TOKEN: 'hidden' } }).task('a').description).toBe('v1 with $TOKEN');
});

it('puts --set and the host before .env in fields and commands too', () => {
  const a = analysed(
    withEnvs({}, { image: '${A}-$B-${C}', cmds: ['echo $A'] }),
    { '.env': 'A=file\nB=file\nC=file' },
    { set: { A: 'set' }, env: { A: 'host', B: 'host' } },
  );
  expect(a.task('a')).toMatchObject({ image: 'set-host-file', env: { A: 'set', B: 'host', C: 'file' } });
  a.outside.set.A = 'again';
  expect(a.task('a').image).toBe('again-host-file');
});

it('reads references alike in fields, descriptions, listed images and deps', () => {
  const text = '${N}-$n-${N:-x}-${E:-e}';
  const a = analysed({
    envs: { N: 'v', E: '' },
    tasks: { 'v-v-v-e': {}, a: { image: text, description: text, deps: [text] } },
  });
  const { image, description, definition } = a.task('a');
  expect([image, description, shownImageOf(definition), ...a.deps('a')]).toEqual(Array(4).fill('v-v-v-e'));
});
