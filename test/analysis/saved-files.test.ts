import path from 'node:path';
import { expect, it } from 'vitest';
import { isSource } from '../../daemon/analysis/patterns/sources';
import { loadSettings } from '../../daemon/workspace/project/settings';
import { problemsOf } from '../../daemon/workspace/project/validate';
import { analysed } from '../rigs/analysis';
import { type Content, tempFolder, writeFiles } from '../rigs/files';
import { phasesOf, project } from '../rigs/project';

const BUILD_FILE = 'tasks:\n  a:\n    envs: {A: $A, B: $B}\n    build: {context: .}\n';
const OTHERS = { '.env': 'A=café au lait\nB="b"\n', '.dockerignore': 'logs\n*.md\n!keep.md\n' };
const SETTINGS = 'historyRuns: 7\nwarmPods: false\n';

function settingsOf(content: Content) {
  const home = tempFolder();
  writeFiles(home, { 'settings.yaml': content });
  return loadSettings(home);
}

it.each<[string, (text: string) => string]>([
  ['CRLF', (text) => text.replaceAll('\n', '\r\n')],
  ['a byte order mark', (text) => `\uFEFF${text}`],
  ['trailing spaces and tabs', (text) => text.replaceAll('\n', ' \t\n')],
  ['comments and empty lines', (text) => text.replaceAll('\n', '\n\n# note\n')],
  ['no last line end', (text) => text.trimEnd()],
])('reads every kind of file with %s', (_, save) => {
  const a = analysed(save(BUILD_FILE), Object.fromEntries(Object.entries(OTHERS).map(([k, v]) => [k, save(v)])));
  const { env, sources } = a.task('a');
  const taken = ['logs/x', 'a.md', 'keep.md', 'a.ts'].filter((file) => isSource(sources, path.join(a.dir, file)));
  expect([a.messages(), env, taken]).toEqual([[], { A: 'café au lait', B: 'b' }, ['keep.md', 'a.ts']]);
  expect(settingsOf(save(SETTINGS))).toMatchObject({ historyRuns: 7, warmPods: false });
});

it.each<[string, (text: string) => Buffer]>([
  ['UTF-16', (text) => Buffer.from(`\uFEFF${text}`, 'utf16le')],
  ['Latin-1', (text) => Buffer.from(`# é\n${text}`, 'latin1')],
])('names a file in %s', (_, save) => {
  for (const [name, text] of Object.entries(OTHERS)) {
    expect(
      analysed(BUILD_FILE, { ...OTHERS, [name]: save(text) })
        .messages()
        .join(),
    ).toContain(`${name} is not UTF-8`);
  }
  expect(() => settingsOf(save(SETTINGS))).toThrow('settings.yaml is not UTF-8');
});

it('explains a glob with backslashes', () => {
  const { model, outside } = analysed({ tasks: { a: { src: ['src\\*.ts'] } } }, { 'src/a.ts': '' });
  expect(problemsOf(model, outside)).toMatchObject([{ message: expect.stringContaining('"/" between folders') }]);
});

it.each(['NFC', 'NFD'])('caches and restores paths with spaces and %s accents', async (form) => {
  const name = 'mon café'.normalize(form);
  const task = { src: [`${name}.txt`], generates: [`${name} 2`], cmds: [`cp '${name}.txt' '${name} 2'`] };
  const files = { 'swage.yaml': { references: { r: name } }, [`${name}/swage.yaml`]: { tasks: { a: task } } };
  const p = project({ ...files, [`${name}/${name}.txt`]: 'text' }, { folder: name });
  await p.swage(['r:a', '--no-daemon']);
  p.remove(`${name}/${name} 2`);
  expect([phasesOf(await p.json(['r:a', '--no-daemon'])), p.read(`${name}/${name} 2`)]).toEqual([
    { 'r:a': 'cached' },
    'text',
  ]);
});
