import path from 'node:path';
import { expect, it } from 'vitest';
import { fixesFor } from '../../daemon/language/quick-fixes';
import { applyEdits } from '../../daemon/language/yaml-edits';
import { problemsOf } from '../../daemon/workspace/project/validate';
import { analysed, analysisOf } from '../rigs/analysis';
import { writeFiles } from '../rigs/files';

function fixesOf({ model, outside }: ReturnType<typeof analysed>) {
  return problemsOf(model, outside).flatMap((problem) => fixesFor(model, problem));
}

const HEAD = 'tasks:\n  a: {}\n  b: {}\n  g: {generates: [out]}\n';
const READER = '  u:\n    src: [out]\n';

it.each([
  ['Remove', '  c:\n    deps: [\n      a, # one\n      a, b ]\n', '  c:\n    deps: [\n      a, # one\n      b ]\n'],
  ['Remove', '  c:\n    deps: [\n      a, # one,\n      a ]\n', '  c:\n    deps: [\n      a, # one,\n       ]\n'],
  ['Remove', '  c:\n    deps: [\n      a,\n      a,\n      b]\n', '  c:\n    deps: [\n      a,\n      b]\n'],
  ['Remove', '  # one,\n  a: {}\n  c: {}\n', '  # one,\n  c: {}\n'],
  ['Remove', '  c: {deps: [&x a, *x]}\n', undefined],
  ['Remove', '  a: &x {}\n  c: *x\n', undefined],
  ['Add', `${READER}    deps: # none yet\n`, `${READER}    deps: [g] # none yet\n`],
  ['Add', `${READER}    deps:\n    cmds: [x]\n`, `${READER}    deps: [g]\n    cmds: [x]\n`],
  ['Add', `${READER}    deps: ~\n`, `${READER}    deps: [g]\n`],
  ['Add', `${READER}    deps: [ ]\n`, `${READER}    deps: [g ]\n`],
  ['Add', `  o: {deps: [&x a]}\n${READER}    deps: [*x]\n`, `  o: {deps: [&x a]}\n${READER}    deps: [*x, g]\n`],
  ['Add', `${READER}    deps: &x [a]\n  o: {deps: *x}\n`, undefined],
  ['Add', `  o: &x {deps: [a]}\n${READER}    <<: *x\n`, undefined],
  ['Add', '  u: {\n    src: [out] # c\n  }\n', '  u: {\n    src: [out], deps: [g] # c\n  }\n'],
  ['Create', '  c: {needs: [db]}\nservices: {}\n', '  c: {needs: [db]}\nservices: {db: { image: db }}\n'],
  [
    'Create',
    '  c: {needs: [db]}\nservices: {\n  s: {image: i}, # c\n}\n',
    '  c: {needs: [db]}\nservices: {\n  s: {image: i}, db: { image: db }, # c\n}\n',
  ],
  ['Change', '  c:\n    src:\n      - !**/*.{md,txt}\n', "  c:\n    src:\n      - '!**/*.{md,txt}'\n"],
  ['Change', '  c: {src: [!dist/**, .]}\n', "  c: {src: ['!dist/**', .]}\n"],
  ['Change', "  c:\n    src:\n      - !a/it's mine # c\n", "  c:\n    src:\n      - '!a/it''s mine' # c\n"],
  ['Change', '  build: {}\n  c: {deps: ["biuld"]}\n', '  build: {}\n  c: {deps: ["build"]}\n'],
  ['Change', "  c: {'cmd': [x]}\n", "  c: {'cmds': [x]}\n"],
  ['Change', "  c: {cache: 'noen'}\n", "  c: {cache: 'none'}\n"],
  ['Change', '  c: {cmds: [x], cmd: [y]}\n', undefined],
  ['Change', '  build: {}\n  c: {deps: [build, biuld]}\n', undefined],
  ['Remove', '  build: {}\n  c: {deps: [build, biuld]}\n', '  build: {}\n  c: {deps: [build]}\n'],
  ['Change', '  build1: {deps: [build2]}\n', undefined],
  ['Change', '  x: {deps: [build2]}\n  y: {extend: x}\n  build1: {deps: [y]}\n', undefined],
])('%s turns %j into %j', (title, before, after) => {
  for (const dress of [String, (text: string) => text.replaceAll('\n', '\r\n')]) {
    const text = dress(HEAD + before);
    const fix = fixesOf(analysed(text)).find((each) => each.title.startsWith(title));
    expect(fix && applyEdits(text, fix.edits)).toBe(after && dress(HEAD + after));
  }
});

it.each([
  [
    'tasks:\n  dev:\n    continuous: true # own\n    cmds:\n      - npx vite\n  e2e:\n    deps: [dev]\n    cmds: [x]\n',
    'tasks:\n  e2e:\n    cmds: [x]\n    needs: [dev]\nservices:\n  dev:\n    continuous: true # own\n    cmd: npx vite\n',
  ],
  [
    'services:\n  db: {image: i}\ntasks:\n  a: {}\n  dev: {continuous: true, cache: none, cmds: [cd x, y]}\n  e2e: {deps: [a, dev], needs: [db], cmds: [x]}\n',
    'services:\n  db: {image: i}\n  dev: {continuous: true, cmd: "(cd x) && y"}\ntasks:\n  a: {}\n  e2e: {deps: [a], needs: [db, dev], cmds: [x]}\n',
  ],
  ['tasks:\n  dev: {continuous: true, cmds: [{cmd: x, path: y}]}\n  e2e: {deps: [dev], cmds: [x]}\n', undefined],
  ['tasks:\n  dev: {continuous: true, cmds: [x]}\n  all: {deps: [dev]}\n  e2e: {deps: [all], cmds: [x]}\n', undefined],
])('makes a service of the endless dep in %j', (before, after) => {
  for (const dress of [String, (text: string) => text.replaceAll('\n', '\r\n')]) {
    const analysis = analysed(dress(before));
    expect(analysis.codes()).toEqual(['error never-ends']);
    const [fix] = fixesOf(analysis);
    expect(fix && applyEdits(dress(before), fix.edits)).toBe(after && dress(after));
    if (after) expect(analysed(dress(after)).codes()).toEqual([]);
  }
});

it('changes no file from git', () => {
  const { model, dir } = analysed({ includes: { l: { git: 'repository' } }, tasks: { a: { deps: ['l:missing'] } } });
  writeFiles(model.checkouts[0].folder, { 'swage.yaml': 'tasks:\n  t: {cmd: [x]}\n' });
  const fetched = analysisOf(path.join(dir, 'swage.yaml'));
  expect([fetched.codes().sort(), fixesOf(fetched)]).toEqual([['error unknown-task', 'warning unknown-key'], []]);
});
