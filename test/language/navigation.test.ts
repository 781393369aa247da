import { expect, it } from 'vitest';
import { languageServer } from '../rigs/language';
import { gate, until } from '../rigs/project';

const ROOT = 'references: {a: a, b: b}\ntasks:\n  all: {deps: [a:npm:install, "b:n:install"], needs: [a:npm:db]}\n';
const FILES = {
  'swage.yaml': ROOT,
  'a/swage.yaml': 'includes: {npm: ../npm.yaml}\ntasks:\n  é😀: {extend: npm:install}\n',
  'b/swage.yaml': 'includes: {n: ../npm.yaml}\r\ntasks:\r\n  t:\r\n    deps:\r\n      - n:install\r\n',
  'npm.yaml': 'tasks:\n  install: {}\n  ci: {}\nservices:\n  db: {image: i}\n',
};
const at = (word: string) => ROOT.replace(word, `${word.slice(0, -1)}‸${word.slice(-1)}`);

it('goes to definitions and finds references through prefixes', async () => {
  const { ask, shown } = await languageServer(FILES);
  expect((await ask('definition', at('a:npm:install'))).map(shown)).toEqual(['npm.yaml:2 install']);
  expect((await ask('definition', at('a:npm'))).map(shown)).toEqual(['a/swage.yaml:1 npm']);
  expect((await ask('references', at('a:npm:install'))).map(shown).sort()).toEqual([
    'a/swage.yaml:3 install',
    'b/swage.yaml:5 install',
    'npm.yaml:2 install',
    'swage.yaml:3 install',
    'swage.yaml:3 install',
  ]);
});

it('renames tasks, services and prefixes in every file, and refuses a name that is taken', async () => {
  const { ask, applied } = await languageServer(FILES);
  const everywhere = (from: RegExp, to: string) =>
    Object.fromEntries(
      Object.entries(FILES).flatMap(([file, text]) => (text.match(from) ? [[file, text.replace(from, to)]] : [])),
    );
  expect(applied(await ask('rename', at('a:npm:install'), { newName: 'set:up' }))).toEqual(
    everywhere(/install/g, 'set:up'),
  );
  expect(applied(await ask('rename', at('a:npm:db'), { newName: 'pg' }))).toEqual(everywhere(/db/g, 'pg'));
  expect(applied(await ask('rename', at('a:npm'), { newName: 'yarn' }))).toEqual(everywhere(/npm(?=:)/g, 'yarn'));
  await expect(ask('rename', at('a:npm:install'), { newName: 'ci' })).rejects.toThrow('taken');
});

it('lists symbols and links', async () => {
  const { ask, connection, uriOf } = await languageServer({ ...FILES, 'in.txt': '' });
  const text = `${ROOT}  x: {src: [in.txt, gone]}\n`;
  const outline = (await ask('documentSymbol', text)).map(
    ({ name, children }) => `${name}: ${children.map((child) => child.name)}`,
  );
  expect(outline).toEqual(['references: a,b', 'tasks: all,x']);
  expect((await ask('documentLink', text)).map(({ target }) => target)).toEqual(
    ['a/swage.yaml', 'b/swage.yaml', 'in.txt'].map(uriOf),
  );
  expect((await connection.sendRequest('workspace/symbol', { query: 'inst' })).map(({ name }) => name)).toEqual([
    'a:npm:install',
    'b:n:install',
  ]);
});

it('explains keys, tasks and variables on hover, and shows no value from outside', async () => {
  const text =
    'envs: {V: "1.10"}\ntasks:\n  base: {src: [in], envs: {H: $HOST, D: "x${DOT}"}, cmds: [echo $V $H $D $DOT]}\n  a: {extend: base}\n';
  const { ask, p } = await languageServer(
    { 'swage.yaml': text, in: '1', '.env': 'DOT=hunter2' },
    { env: { HOST: 'hunter3' } },
  );
  const hover = async (before: string) =>
    (
      await ask(
        'hover',
        text.replace(before, () => `${before.slice(0, -1)}‸${before.slice(-1)}`),
      )
    ).contents.value;
  expect(await hover('extend')).toContain('A task to copy from');
  expect(await hover('$V')).toMatch(/`1.10`[\s\S]*swage.yaml:1/);
  expect(await hover('$H $D')).toContain('.env');
  expect(await hover('$HOST')).toContain('the host');
  await p.swage(['a']);
  p.write('in', '2');
  expect(await hover('  a')).toMatch(
    /on the host[\s\S]*stale: in changed[\s\S]*succeeded[\s\S]*will run .?\(in changed[\s\S]*echo \$V/,
  );
  for (let offset = 0; offset < text.length; offset += 2) {
    expect(JSON.stringify(await ask('hover', `${text.slice(0, offset)}‸${text.slice(offset)}`))).not.toContain(
      'hunter',
    );
  }
});

it('has lenses that run, follow and stop a task in any editor', async () => {
  const held = gate();
  const text = `tasks:\n  a:\n    cmds: [${JSON.stringify(held.hold)}]\n`;
  const { ask, connection } = await languageServer({ 'swage.yaml': text });
  const lensesWhen = (pattern: RegExp) =>
    until(async () => {
      const commands = (await ask('codeLens', text)).map(({ command }) => command);
      return pattern.test(commands.map(({ title }) => title).join()) && commands;
    });
  await connection.sendRequest('workspace/executeCommand', (await lensesWhen(/^Run,Watch,○ not run yet$/))[0]);
  await connection.sendRequest('workspace/executeCommand', (await lensesWhen(/^Stop,› running$/))[0]);
  expect(await lensesWhen(/^Run,Watch,○ stopped after/)).toHaveLength(3);
});
