import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { languageServer } from '../rigs/language';
import { until } from '../rigs/project';

const json = (value: object) => JSON.stringify(value, null, 2);
const APP = 'packages/app/package.json';
const WORKSPACE = {
  'package.json': json({ name: 'root', workspaces: ['packages/*'], scripts: { build: 'turbo run build' } }),
  'turbo.json': json({ tasks: { build: { dependsOn: ['^build'] }, '@x/app#test': { dependsOn: ['build'] } } }),
  'packages/lib/package.json': json({ name: '@x/lib', scripts: { build: 'echo lib' } }),
  [APP]: json({ name: '@x/app', scripts: { build: 'echo app', test: 'true' }, dependencies: { '@x/lib': '*' } }),
};
const BUILD = `imports: [package.json]
tasks:
  "*:build": { deps: [own] }
  "@x/app:test": { timeout: 1m }
  own: { cmds: [echo] }
  all: { deps: ["@x/app:test"] }
`;
/** With the cursor before the last letter of `word`. */
const at = (text: string, word: string) => text.replace(word, `${word.slice(0, -1)}‸${word.slice(-1)}`);
const runLenses = (lenses) =>
  lenses
    .filter(({ command }) => command.command === 'swage.run')
    .map(({ range, command }) => `${range.start.line + 1} ${command.title}: ${command.arguments[0].task}`);

it('puts lenses on scripts and on the tasks of turbo.json, with no build file and unsaved text', async () => {
  const { ask } = await languageServer(WORKSPACE);
  const lensesIn = async (file: string, text = WORKSPACE[file]) => runLenses(await ask('codeLens', text, {}, file));
  expect(await lensesIn('package.json')).toEqual(['1 Run install: install', '7 Run: build']);
  expect(await lensesIn('turbo.json')).toEqual(['3 Run: build', '8 Run: @x/app:test']);
  expect(await lensesIn(APP)).toEqual(['4 Run: @x/app:build', '5 Run: @x/app:test']);
  expect(await lensesIn(APP, '{"name": "@x/app", "scripts": {"a": "1", "b": "2"}}')).toEqual([
    '1 Run a: @x/app:a',
    '1 Run b: @x/app:b',
  ]);
  const halfTyped =
    '{"name": "@x/app", "scripts": {"a": "1",\n"hal"b":"2"},\n"dependencies":{"c":"*","d":"1","e":"1"} }';
  expect(await lensesIn(APP, halfTyped)).toEqual(['1 Run: @x/app:a']);
});

it('reports a half-typed manifest and a wrong name in turbo.json, until they are mended', async () => {
  const { type, diagnostics } = await languageServer(WORKSPACE);
  for (const [file, from, to, code] of [
    [APP, '"true"', '"tr', 'syntax'],
    ['turbo.json', '^build', '^biuld', 'unknown-task'],
  ]) {
    type(WORKSPACE[file].replace(from, to), file);
    expect(await diagnostics(file)).toMatchObject([{ code, range: { start: { line: 4 } } }]);
    type(WORKSPACE[file], file);
    expect(await diagnostics(file)).toEqual([]);
  }
});

it('navigates between scripts, turbo.json and overrides', async () => {
  const { ask, shown } = await languageServer({ ...WORKSPACE, 'swage.yaml': BUILD });
  const places = async (method: string, word: string, file = 'swage.yaml') =>
    (await ask(method, at(WORKSPACE[file] ?? BUILD, word), {}, file)).map(shown).sort();
  const [lib, app] = ['packages/lib/package.json:4 "build"', `${APP}:4 "build"`];
  expect(await places('definition', '^build', 'turbo.json')).toEqual([lib]);
  expect(await places('definition', '*:build')).toEqual([app, lib]);
  expect(await places('definition', '["@x/app:test')).toEqual([`${APP}:5 "test"`]);
  expect(await places('definition', 'package.json')).toEqual(['package.json:1 ']);
  expect(await places('references', '"test', APP)).toEqual([
    `${APP}:5 "test"`,
    'swage.yaml:4 "@x/app:test"',
    'swage.yaml:6 "@x/app:test"',
    'turbo.json:8 "@x/app#test"',
  ]);

  const hover = async (word: string, file = 'swage.yaml') =>
    (await ask('hover', at(WORKSPACE[file] ?? BUILD, word), {}, file))?.contents.value;
  expect(await hover('*:build')).toBe('Stands for 2 tasks: `@x/app:build`, `@x/lib:build`');
  expect(await hover('package.json')).toContain('Imports 6 tasks');
  const script = await hover('"test', APP);
  expect(script).toMatch(/`@x\/app:test`.*in `packages\/app`.*timeout: 1m/s);
  expect(script).not.toMatch(/npm_|shared inputs|workspace's root/);
  expect(await hover('"name', APP)).toBeUndefined();
  expect(runLenses(await ask('codeLens', BUILD))).toEqual(['5 Run: own', '6 Run: all', '4 Run: @x/app:test']);
});

it('follows a glob in deps, and leaves it alone in a rename', async () => {
  const text = `${BUILD}  my:test: {}\n  tests: { deps: ["*:test"] }\n`;
  const { ask, shown, applied } = await languageServer({ ...WORKSPACE, 'swage.yaml': text });
  expect((await ask('definition', at(text, '*:test'))).map(shown).sort()).toEqual([
    `${APP}:5 "test"`,
    'swage.yaml:7 my:test',
  ]);
  await expect(ask('prepareRename', at(text, '*:test'))).rejects.toThrow('pattern');
  expect(applied(await ask('rename', at(text, 'my:test'), { newName: 'our:test' }))).toEqual({
    'swage.yaml': text.replace('my:test', 'our:test'),
  });
});

it('completes imported names, patterns and the paths of imports', async () => {
  const { ask } = await languageServer({ ...WORKSPACE, 'swage.yaml': BUILD });
  const offered = async (text: string) =>
    (await ask('completion', text)).map(({ textEdit }) => textEdit.newText.trim());
  const keys = await offered(`${BUILD}  ‸`);
  expect(keys).toEqual(expect.arrayContaining(['"@x/lib:build":\n  $0', '"*:test":\n  $0', 'install:\n  $0']));
  expect(keys.join()).not.toMatch(/\*:build|app:test|shared|workspace/);
  const deps = await offered(BUILD.replace('[own]', '[‸]'));
  expect(deps).toEqual(expect.arrayContaining(['own', '"^build"']));
  expect(deps.join()).not.toContain('@x/app:test');
  expect(await offered('imports: [‸]')).toEqual(['package.json', 'packages']);
});

it('changes nothing of an imported file, and renames no imported name', async () => {
  const tasks = json({ tasks: [{ type: 'swage', task: '@x/app:test' }] });
  const { ask, applied } = await languageServer({ ...WORKSPACE, 'swage.yaml': BUILD, '.vscode/tasks.json': tasks });
  for (const method of ['completion', 'prepareRename', 'rename', 'documentSymbol', 'documentLink', 'codeAction'])
    expect(await ask(method, at(WORKSPACE[APP], '"test'), { newName: 'x' }, APP), method).toBeNull();
  for (const method of ['prepareRename', 'rename'])
    await expect(ask(method, at(BUILD, '@x/app:test'), { newName: 'x' })).rejects.toThrow(`imported from ${APP}`);
  await expect(ask('rename', at(BUILD, 'own'), { newName: 'install' })).rejects.toThrow('taken');
  expect(applied(await ask('rename', at(BUILD, 'own'), { newName: 'mine' }))).toEqual({
    'swage.yaml': BUILD.replaceAll('own', 'mine'),
  });
});

it('follows a build file that comes and goes', async () => {
  const { ask, p } = await languageServer(WORKSPACE);
  const rootIs = (name: string) =>
    until(async () => {
      const lenses = await ask('codeLens', WORKSPACE[APP], {}, APP);
      return lenses?.[0]?.command.arguments[0].file === path.join(p.dir, name);
    }, name);
  await rootIs('package.json');
  p.write('swage.yaml', BUILD);
  await rootIs('swage.yaml');
  fs.rmSync(path.join(p.dir, 'swage.yaml'));
  await rootIs('package.json');
});

it('stays out of a project without a build file until our extension shows it', async () => {
  const initialize = { initializationOptions: { hasCommands: true } };
  const { ask, connection, p } = await languageServer(WORKSPACE, { initialize });
  expect(await ask('codeLens', WORKSPACE[APP], {}, APP)).toBeNull();
  const caller = { file: path.join(p.dir, 'package.json'), env: p.env, home: p.dir, set: {}, passive: true };
  await connection.sendNotification('swage/caller', caller);
  const lenses = await ask('codeLens', WORKSPACE[APP], {}, APP);
  expect(lenses.map(({ command }) => command.title)).toEqual(expect.arrayContaining(['Run', 'Debug']));
});

it('serves a Compose file, and shows no value of its env_file', async () => {
  const text =
    'services:\n  db:\n    image: redis:7\n  api:\n    image: node:20\n    env_file: api.env\n    depends_on: [db]\n';
  const file = 'compose.yaml';
  const initialize = { initializationOptions: { hasCommands: true } };
  const files = { [file]: text, 'api.env': 'TOKEN=hunter2\n', 'swage.yaml': `imports: [${file}]\n` };
  const { ask, shown, type, diagnostics } = await languageServer(files, { initialize });
  const lenses = await ask('codeLens', text, {}, file);
  const starts = lenses.filter(({ command }) => command.title === 'Start');
  expect(starts.map(({ range, command }) => `${range.start.line + 1} ${command.arguments[0].service}`)).toEqual([
    '2 db',
    '4 api',
  ]);
  expect((await ask('definition', at(text, '[db'), {}, file)).map(shown)).toEqual(['compose.yaml:2 db']);
  expect((await ask('references', at(text, 'db'), {}, file)).map(shown)).toEqual([
    'compose.yaml:2 db',
    'compose.yaml:7 db',
  ]);
  const hover = (await ask('hover', at(text, 'api'), {}, file)).contents.value;
  expect([hover.includes('TOKEN'), hover.includes('hunter2')]).toEqual([true, false]);
  expect(await ask('completion', `${text}    ‸`, {}, file)).toBeNull();
  type(text.replace('[db]', '[bd]'), file);
  expect(await diagnostics(file)).toMatchObject([{ code: 'unknown-name', range: { start: { line: 6 } } }]);
});
