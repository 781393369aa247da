import { expect, it } from 'vitest';
import { fixesFor } from '../../daemon/language/quick-fixes';
import { applyEdits } from '../../daemon/language/yaml-edits';
import { problemsOf } from '../../daemon/workspace/project/validate';
import { analysed } from '../rigs/analysis';

const problemsIn = ({ model, outside }: ReturnType<typeof analysed>) => problemsOf(model, outside);
const codesOf = (script: string, shell = 'sh') =>
  problemsIn(analysed({ tasks: { a: { shell, cmds: [script] } } })).map(({ code }) => code);

it.each([
  'make\necho done',
  'cd sub\nmake',
  'a &&\n  b\nc',
  'V=$(version)\necho $V',
  'for f in *; do\n  cc $f\n  strip $f\ndone',
  'if x; then\n  a\nfi\nb',
  'case $x in\n a) one;;\n b) two;;\nesac\nafter',
  "cat <<'END' >file\nit's\nEND\nmake",
  "# set -e isn't here\na\nb",
  'set -x\na\nb',
])('warns that %j loses a failure', (script) => {
  expect(codesOf(script)).toEqual(['lost-failure']);
});

it.each([
  'a; b',
  'set -euo pipefail\na\nb',
  'set -o errexit\na\nb',
  'cc \\\n  -o x \\\n  x.c\n',
  'a &&\n  b &&\n  c',
  'a |\n  b',
  'a || exit 1\nb',
  'a || {\n  echo failed\n  exit 1\n}\nb',
  'a\ncode=$?\nb\nexit $code',
  'server &\nclient',
  '# note\nX=1\nexport Y=2\necho start\nmake # note',
  'python <<-END\n\tone()\n\ttwo()\n\tEND',
  'node -e "\n one()\n two()\n"',
  "awk '\n a\n b\n' file",
  'if a\nthen\n  b\nelif c; then\n  d\nelse\n  e\nfi',
  'case $x in\n  a|b) one ;;\n  *)\n    two\n    ;;\nesac',
  'f() {\n  a\n}\nf',
  'until a; do\n  sleep 1\ndone',
  'files=(\n a\n b\n)\ncc "${files[@]}"',
  '(\n  a\n)',
])('does not warn about %j', (script) => {
  expect(codesOf(script)).toEqual([]);
});

it.each(['pwsh', 'python3', 'fish'])('does not judge a script for %s', (shell) => {
  expect(codesOf('a\nb', shell)).toEqual([]);
});

it.each([
  ['|\n        a\n        b\n', 'set -e\na\nb\n'],
  ['|- # note\r\n\r\n        a\r\n        b\r\n', '\nset -e\na\nb'],
  ['>\n        a\n\n        b\n', 'set -e\na\nb\n'],
  ['"a\\nb"', 'set -e; a\nb'],
])('puts set -e into %j', (written, script) => {
  const text = `tasks:\n  a:\n    image: i\n    cmds:\n      - ${written}`;
  const a = analysed(text);
  const [fix] = problemsIn(a).flatMap((problem) => fixesFor(a.model, problem));
  const fixed = analysed(applyEdits(text, fix.edits));
  expect([fixed.scripts('a'), problemsIn(fixed)]).toEqual([[script], []]);
});

it.each([
  ['ping | grep PONG', true],
  ['curl -f localhost || exit 1', true],
  ['a && b', true],
  ['a; b', true],
  ['a 2>/dev/null', true],
  ['test "$(ping)" = PONG', true],
  ['pg_isready -U $NAME', true],
  ['PGUSER=me pg_isready', true],
  ['curl http://localhost/?a=1&b=2', false],
  ['login -p pa$word', false],
  ["grep 'a|b $NAME' file", false],
  ['sh -c "ping $NAME | grep PONG"', false],
])('runs the healthcheck %s in a shell: %s', (cmd, inShell) => {
  const { form } = analysed({ services: { s: { image: 'i', envs: { NAME: 'n' }, healthcheck: { cmd } } } }).service(
    's',
  );
  expect(form.type === 'container' && form.healthcheck.command.at(-1) === cmd).toBe(inShell);
});
