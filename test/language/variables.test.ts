import { expect, it } from 'vitest';
import { languageServer } from '../rigs/language';

const FILES = {
  'swage.yaml': 'references: {p: p}\ntasks:\n  top: {}\n',
  '.env': '# one\nSHARED=hunter2\n',
  'p/swage.yaml': '',
  'p/.env': 'OWN=hunter3\n',
  'p/lib.yaml': 'envs:\n  X: 1\n',
};
const HEAD = 'envs: {V: one, F: "${NONE:-two}"}\ntasks:\n  a:\n';

it('a variable is explained, and leads to its declaration, by the rules of its place', async () => {
  const { ask, shown } = await languageServer(FILES);
  const cases: [text: string, hover: RegExp, declaration?: string][] = [
    ['    image: i:${SHA‸RED}\n', /comes from `.env`[\s\S]*`.env:2`/, '.env:2 SHARED=hunter2'],
    ['    envs: {A: $SHA‸RED}\n', /comes from `.env`/, '.env:2 SHARED=hunter2'],
    ['    image: $SHA‸RED\n', /stays as written here/, '.env:2 SHARED=hunter2'],
    ['    cmds: [echo $SHA‸RED]\n', /workspace's `.env`. To pass it/, '.env:2 SHARED=hunter2'],
    ['    cmds: ["echo ${OW‸N%.x}"]\n', /comes from `.env`/, 'p/.env:1 OWN=hunter3'],
    ['    image: $‸v\n', /= `one`/, 'p/swage.yaml:1 V'],
    ['    image: i:${NO‸NE:-20}\n', /not set[\s\S]*`20` is used/],
    ['    image: i:${NONE:-${‸V}}\n', /`V` = `one`/, 'p/swage.yaml:1 V'],
    ['    cmds: [echo $‸F]\n', /= `two`[\s\S]*\$\{NONE:-two\}/, 'p/swage.yaml:1 F'],
    ['    cmds: [echo $HO‸ME]\n', /comes from the host/],
    ['    cmds: [echo $‸S]\n    secrets: [{from: env:S, env: S}]\n', /comes from a secret/],
    ['includes:\n  l: {path: lib.yaml, with: {‸X: 2}}\n', /= `2`/, 'p/lib.yaml:2 X'],
  ];
  for (const [text, hover, declaration] of cases) {
    const { value } = (await ask('hover', HEAD + text, {}, 'p/swage.yaml')).contents;
    expect.soft(value, text).toMatch(hover);
    expect.soft(value).not.toContain('hunter');
    expect.soft((await ask('definition', HEAD + text, {}, 'p/swage.yaml')).map(shown)[0], text).toBe(declaration);
  }
});

it("a task's folder is given from the workspace, whichever project reaches it", async () => {
  const { ask } = await languageServer({ ...FILES, 'swage.yaml': 'tasks:\n  top: {}\n' });
  const hover = async (text: string) => (await ask('hover', text, {}, 'p/swage.yaml')).contents.value;
  expect(await hover('references: {root: ..}\ntasks:\n  a: {deps: [root:t‸op]}\n')).toContain('on the host, in `.`');
  expect(await hover('tasks:\n  ‸a: {}\n')).toContain('on the host, in `p`');
});
