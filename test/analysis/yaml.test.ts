import { expect, it } from 'vitest';
import { analysed } from '../rigs/analysis';

it.each(['', '# nothing\n', '---\n', 'tasks:\nenvs:\n', 'tasks:\n  a:\n', 'tasks:\n  a:\n    deps:\n    image:\n'])(
  'accepts empty files and null values: %j',
  (text) => {
    expect(analysed(text).messages()).toEqual([]);
  },
);

it('follows aliases and merge keys, with own keys and earlier maps first', () => {
  const a = analysed(`
x-first: &first {image: one, cmds: &cmds [echo one]}
x-second: &second {image: two, shell: bash}
tasks:
  merged: {<<: [*first, *second], cmds: [echo own]}
  aliased: {cmds: *cmds}
`);
  expect(a.messages()).toEqual([]);
  expect(a.task('merged')).toMatchObject({ image: 'one', shell: 'bash' });
  expect([a.scripts('merged'), a.scripts('aliased')]).toEqual([['echo own'], ['echo one']]);
});

it('keeps numbers and booleans as typed', () => {
  const a = analysed('tasks:\n  a:\n    envs: {V: 1.10, B: true, O: 007, H: 0x1F}\n    cmds: [true]');
  expect(a.task('a').env).toEqual({ V: '1.10', B: 'true', O: '007', H: '0x1F' });
  expect(a.scripts('a')).toEqual(['true']);
});

const TYPO = 'tasks:\n  build:\n    cmds:\n      - |\n        one\n        two\n  test: {deps: [biuld]}\n';

it.each([
  ['LF', TYPO],
  ['CRLF', TYPO.replaceAll('\n', '\r\n')],
  ['a byte order mark', `\uFEFF${TYPO}`],
])('gives the same places and commands with %s', (_, text) => {
  const a = analysed(text);
  expect(a.messages()).toEqual(['swage.yaml:7:17: no task "biuld". Did you mean "build"?']);
  expect(a.scripts('build')).toEqual(['one\ntwo\n']);
});

it('takes names that objects have by inheritance as plain names', () => {
  const a = analysed('tasks:\n  __proto__: {cmds: [x]}\n  a: {deps: [__proto__, constructor], toString: 1}');
  expect(a.deps('a')).toEqual(['__proto__']);
  expect(a.codes()).toEqual(['error unknown-task', 'warning unknown-key']);
});

it.each([
  ['an unclosed list', 'tasks:\n  a: {cmds: [x}\n', /^swage.yaml:2:/],
  ['two documents', 'tasks: {}\n---\ntasks: {}\n', /one YAML document/],
  ['a task defined twice', 'tasks:\n  a: {}\n  a: {}\n', /^swage.yaml:3:3: "a" is defined twice/],
  ['an unquoted exclusion', 'tasks:\n  a:\n    src:\n      - !dist\n', /^swage.yaml:4:9: .*'!dist'/],
  ['an unquoted glob', 'tasks:\n  a:\n    src:\n      - *.ts\n', /^swage.yaml:4:9: .*quotes/],
  ['an unquoted colon in a command', 'tasks:\n  a:\n    cmds:\n      - echo a: b\n', /^swage.yaml:4:9: .*quotes/m],
  ['a list at the root', '- a\n', /^swage.yaml:1:1: .*must be a map/],
  ['tabs', 'tasks:\n\ta: {}\n', /^swage.yaml:2:1: Tabs/],
  ['a no-break space before more keys', 'envs:\n  A:\u00a01\n  B: 2\n', /^swage.yaml:2:3: .*no-break space/],
  ['UTF-16', Buffer.from('\uFEFFtasks: {}', 'utf16le'), /not UTF-8/],
])('explains %s', (_, text, message) => {
  expect(analysed(text).messages().join('\n')).toMatch(message);
});

it('reads lone CRs as line ends, and names a no-break space', () => {
  expect(analysed('tasks:\r  a:\r    cmds: [x]\r').scripts('a')).toEqual(['x']);
  expect(analysed('envs:\n  A:\u00a01\n').messages()).toEqual([expect.stringContaining('no-break space')]);
});

it.each([
  ['tasks:\n\ta:\n\t\tcmds: [x]\n', 2],
  ['tasks:\n  a:\n    image: i\n\tcmds: [x]\n', 4],
  ['tasks:\n  a:\n    image: i\n    \tcmds: [x]\n', 4],
  ['tasks:\n  a:\n    cmds:\n\t- x\n', 4],
  ['tasks:\n  a:\n    cmds:\n      - x\n\t  - y\n', 5],
  ['tasks:\n  a:\n    cmds:\n      - |\n\tx\n', 5],
  ['tasks:\n  a:\n    cmds:\n      - |\n        x\n\ty\n', 6],
  ['tasks:\n  a:\n    cmds: [\n\tx]\n', 4],
])('names the tab in %j', (text, line) => {
  expect(analysed(text).messages()).toEqual([expect.stringMatching(`^swage.yaml:${line}:\\d+: .*indented with a tab`)]);
});
