import { expect, it } from 'vitest';
import { extend } from '../../daemon/analysis/variables/extension';
import { analysed } from '../rigs/analysis';

const withEnvs = (envs: object, more = {}) => ({ tasks: { a: { envs, ...more } } });

it.each([
  ['${NO:-${B}}', 'b'],
  ['${B:-${NO}}', 'b'],
  ['<${NO:-x${EMPTY:-${B}}y}>', '<xby>'],
  ['${NO:-$B}', 'b'],
  ['${NO:-{"a":1}}', '{"a":1}'],
  ['${B:-{"a":1}}', 'b'],
  ['${app.name} ${{ x }} $(date) $B', '${app.name} ${{ x }} $(date) $B'],
])('fills %s as %s', (value, expected) => {
  const a = analysed(withEnvs({ V: value }), {}, { env: { B: 'b', EMPTY: '' } });
  expect([a.task('a').env.V, a.codes()]).toEqual([expected, []]);
});

it.each([
  '${A-x}',
  '${A:?no}',
  '${A:+x}',
  '${A%.txt}',
  '${#A}',
  '${A',
  '${A:-x',
  '${B:-${A/a/b}}',
  '${A:-'.repeat(99) + '}'.repeat(99),
])('refuses %s in values and fields, and leaves it alone in commands', (text) => {
  const a = analysed(`tasks:\n  a:\n    envs: {V: '${text}'}\n    image: '${text}'\n    cmds: ['${text}']`);
  expect(a.messages()).toEqual([
    expect.stringMatching(/^swage.yaml:3:15: /),
    expect.stringMatching(/^swage.yaml:4:12: /),
  ]);
  expect(a.scripts('a')).toEqual([text]);
});

it('warns that a doubled dollar sign escapes nothing', () => {
  const a = analysed(withEnvs({ V: '$${B}' }), {}, { env: { B: '5' } });
  expect([a.task('a').env.V, a.codes()]).toEqual(['$5', ['warning not-supported']]);
});

it.each([
  ['A=a\nV="x${A}"', 'xa'],
  ['V=${A}\nA=a', 'a'],
  ['A=1\nV=${A}\nA=2', '1'],
  ['V=1\nV=${V}2', '12'],
  ['H=file\nV=${H}', 'host'],
  ["A=a\nV='${A}'", '${A}'],
  ['A=a\nV=\\${A} $${A} $A', '${A} ${A} $A'],
  ['V=${NO} ${V} ${NO:-${H}} p${w', '${NO} ${V} host p${w'],
  ['V=${A}\nA=${V}', '${V}'],
  ['V="one\n# two" # note\nB=b', 'one\n# two'],
  ['V=\nB=b', ''],
])('reads the .env %j as %j', (text, expected) => {
  const a = analysed(withEnvs({ V: '$V' }), { '.env': text }, { env: { H: 'host' } });
  expect([a.task('a').env.V, a.codes()]).toEqual([expected, []]);
});

it.each([
  ['V=${A:?unset}', /not supported/],
  ['V=a#b', /ends at "#"/],
  ['V="open', /quotes/],
  ['V one', /ignored/],
  [`V=\${A40}\nA0=xx\n${Array.from({ length: 40 }, (_, i) => `A${i + 1}=\${A${i}}\${A${i}}`).join('\n')}`, /may add/],
])('names the line of %j in .env', (text, message) => {
  const [said] = analysed(withEnvs({ V: '${V:-}' }), { '.env': `# note\n${text}` }).messages();
  expect(said).toMatch(/^\.env:([2-9]|\d\d):1: /);
  expect(said).toMatch(message);
});

it.each([
  ['PATH', 'tools:$PATH', 'tools:there', 'tools'],
  ['PATH', '${PATH}:tools', 'there:tools', 'tools'],
  ['PYTHONPATH', 'a:${PYTHONPATH}:b', 'a:there:b', 'a:b'],
  ['FLAGS', '${FLAGS:--O2} -g', 'there -g', '-O2 -g'],
])("extends the image's %s by %s", (name, value, set, unset) => {
  const a = analysed(withEnvs({ [name]: value }, { image: 'i' }), {}, { env: { PATH: 'host', PYTHONPATH: 'host' } });
  const extension = a.task('a').extensions[name];
  expect([extend(extension, 'there'), extend(extension, undefined)]).toEqual([set, unset]);
});

it.each([undefined, 'i'])(
  'still asks outside for a whole or embedded reference to itself, with the image %s',
  (image) => {
    const envs = { PATH: '$PATH', A: '${A:-d}', TAG: 'v${TAG}', HOST: '${HOST}:80', UNSET: 'v${UNSET}' };
    const a = analysed(withEnvs(envs, { image }), {}, { env: { PATH: 'p', TAG: '1', HOST: 'h' } });
    expect([a.task('a').env, a.codes()]).toEqual([
      { PATH: 'p', A: 'd', TAG: 'v1', HOST: 'h:80' },
      ['error unset-variable'],
    ]);
  },
);

it("adds up the file's, the base's and the task's additions, each once", () => {
  const tasks = { base: { envs: { PATH: 'base:$PATH' } }, a: { extend: 'base', envs: { PATH: 'own:$PATH' } } };
  const a = analysed({ envs: { PATH: 'root:$PATH' }, tasks }, {}, { env: { PATH: 'host' } });
  expect(extend(a.task('a').extensions.PATH, 'host')).toBe('own:base:root:host');
});
