import { expect, it } from 'vitest';
import { languageServer } from '../rigs/language';

const FILES = {
  'swage.yaml': '',
  'lib/swage.yaml': 'tasks:\n  pack: {image: "node:20", labels: {stage: ci}}\nservices:\n  db: {image: "redis:7"}\n',
  'src/main.ts': '',
  'src/[id].tsx': '',
  "my $dir/it's": '',
  '.env': 'TOKEN=hunter2',
  kubeconfig: 'contexts: [{name: staging}]\nusers: [{name: u, user: {exec: {command: touch, args: [ran]}}}]',
};
const HEAD =
  'envs: {MODE: x}\nreferences: {lib: lib}\ntasks:\n  base:\n    cmds: [x]\n  later:\n    deps: [a]\n  heir:\n    extend: a\n  a:\n';
const GITHUB_APP = 'secretProviders:\n  gh:\n    command: [hammerkit, github-app-token, "{{ref}}"]\n';

/** [text after HEAD, labels that must be offered, labels that must not] */
const CASES: [string, string[], string[]?][] = [
  ['    ‸\n    image: x\n', ['cmds', 'deps', 'runner'], ['image', 'tasks', 'selector', 'publish']],
  ['    runner: ‸\nenvironments:\n  farm: {kubernetes: {context: c}}\n  own: {docker: {}}\n', ['farm'], ['own']],
  ['    cmds: [x]\n    gen‸erates: [x]\n', ['generates'], ['cmds']],
  ['    cmds: [x]\n‸', ['services', 'environments'], ['tasks', 'cmds']],
  ['    generates:\n      - path: x\n        ‸\n', ['export'], ['path', 'name', 'readOnly']],
  ['    generates: [{path: x, ‸}]\n', ['export'], ['path']],
  ['    generates:\n      - ‸\n', ['path', 'src']],
  ['    cache: ‸\n', ['none', 'checksum']],
  ['    continuous: t‸\n', ['true']],
  ['    deps: [‸]\n', ['base', 'lib:pack'], ['a', 'later', 'heir', 'lib:db']],
  ['    deps: [base, lib:‸\n', ['lib:pack'], ['base']],
  ['    deps: [\n      base,\n      ‸\n    ]\n', ['lib:pack'], ['cmds']],
  ['    deps:\n      - "l‸"\n', ['lib:pack']],
  ['    deps:\n    - ‸\n', ['base']],
  ['    extend: ‸\n', ['base'], ['a', 'heir', 'later']],
  ['    needs: [{service: ‸}]\n', ['lib:db'], ['base']],
  ['    cmds:\n      - echo $‸\n', ['MODE', 'TOKEN']],
  ['    cmds:\n      - |\n        echo\n        echo ${M‸\n', ['MODE']],
  ['    cmds:\n      - echo ‸\n', [], ['MODE', 'cmd']],
  ['    src: [src/m‸]\n', ['main.ts'], ['lib']],
  ['    mounts:\n      - ‸\n', ['src']],
  ['    labels:\n      ‸\n', ['stage']],
  ['    labels: {stage: ‸}\n', ['ci']],
  ['    image: no‸\n', ['node:20', 'redis:7'], ['no']],
  ['    cmds: [x] # ‸\n', [], ['deps']],
  ['    cmds: [x]\n  ‸\n', ['task']],
  ['  b: {cmds: [x], ‸}\n', ['deps'], ['cmds']],
  ['includes:\n  x: ‸\n', ['lib'], ['.env', 'swage.yaml']],
  ['caches:\n  c:\n    backend:\n      ‸\n', ['type', 'bucket', 'repository']],
  ['caches:\n  c:\n    retention:\n      ‸\n', ['maxAge']],
  ['secretProviders:\n  ‸\n', ['GitHub App tokens']],
  [`${GITHUB_APP}    env:\n      GITHUB_APP_ID: 1\n      ‸\n`, ['GITHUB_APP_KEY_FILE'], ['GITHUB_APP_ID']],
  [`${GITHUB_APP}secretAccounts:\n  ci:\n    providers:\n      gh:\n        env:\n          ‸\n`, ['GITHUB_APP_ID']],
  ['secretProviders:\n  op:\n    command: [op]\n    env:\n      ‸\n', [], ['GITHUB_APP_ID']],
  ['services:\n  ‸\n', ['service']],
  ['environments:\n  ‸\n', ['environment on Kubernetes']],
  ['environments:\n  e:\n    kubernetes:\n      context: ‸\n', ['staging']],
  ['environments:\n  e:\n    kubernetes:\n      ‸\n', ['context', 'targets']],
];

it('offers what is valid at each kind of scalar, the same with CRLF, a BOM and emoji', async () => {
  const server = await languageServer(FILES, { env: { KUBECONFIG: 'kubeconfig' } });
  for (const [text, wanted, unwanted = []] of CASES) {
    const items = await server.ask('completion', HEAD + text);
    const labels = items.map(({ label }) => label);
    expect.soft(labels, text).toEqual(expect.arrayContaining(wanted));
    expect
      .soft(
        labels.filter((label) => unwanted.includes(label)),
        text,
      )
      .toEqual([]);
    expect(JSON.stringify(items)).not.toContain('hunter2');
    const dressed = `\uFEFF${HEAD.replace('[x]', '[é😀]')}${text}`.replaceAll('\n', '\r\n');
    expect.soft(await server.ask('completion', dressed), text).toEqual(items);
  }
  expect(server.p.exists('ran')).toBe(false);
});

it.each([
  ['    de‸xx\n', 'deps', '    deps: \n'],
  ['    de‸xx: [base]\n', 'deps', '    deps: [base]\n'],
  ['    deps: [li‸b:pxck, base]\n', 'lib:pack', '    deps: [lib:pack, base]\n'],
  ['    deps: ‸\n', 'base', '    deps: [base]\n'],
  ['    deps:\n      ‸\n', 'base', '    deps:\n      - base\n'],
  ['    src: [src/ma‸]\n', 'main.ts', '    src: [src/main.ts]\n'],
  ['    src: [src/‸]\n', '[id].tsx', '    src: ["src/[id].tsx"]\n'],
  ['    src: src/‸\n', 'main.ts', '    src: [src/main.ts]\n'],
  ['    src: [m‸]\n', 'my $dir', '    src: ["my \\$dir$0"]\n'],
  ["    src: ['my $dir/‸x y', b]\n", "it's", "    src: ['my $dir/it''s', b]\n"],
  ['    src:\n      - my $dir/‸ # c\n', "it's", `    src:\n      - "my $dir/it's" # c\n`],
  ['    en‸\n', 'envs', '    envs:\n  $0\n'],
  ['    envs:\n      ‸\n', 'TOKEN', '    envs:\n      TOKEN: $TOKEN\n'],
  ['    cmds: ["😀 $MO‸X y"]\n', 'MODE', '    cmds: ["😀 $MODE y"]\n'],
])('turns %j with %s into %j', async (text, label, expected) => {
  const server = await languageServer(FILES);
  const item = (await server.ask('completion', HEAD + text)).find((each) => each.label === label);
  expect(server.applied({ changes: { [server.uriOf('swage.yaml')]: [item.textEdit] } })['swage.yaml']).toBe(
    HEAD + expected,
  );
});

it('indents a block itself for an editor without snippets', async () => {
  const server = await languageServer(FILES, { initialize: { capabilities: {} } });
  const item = (await server.ask('completion', `${HEAD}    en‸`)).find(({ label }) => label === 'envs');
  expect(item.textEdit.newText).toBe('envs:\n      ');
  const [provider] = await server.ask('completion', `${HEAD}secretProviders:\n  ‸`);
  expect(provider.textEdit.newText).toMatch(/"{{ref}}"\]\n.*\n {6}GITHUB_APP_KEY_FILE: \$GITHUB_APP_KEY_FILE$/s);
});

it('serves a library that nothing includes yet, and no file with keys of another tool', async () => {
  const { ask, published } = await languageServer(FILES);
  const labels = async (text: string, file: string) =>
    (await ask('completion', text, {}, file))?.map(({ label }) => label);
  expect(await labels('tasks:\n  a:\n    src: [nowhere]\n    cm‸\n', 'shared/node.yaml')).toContain('cmds');
  expect(await labels('ta‸', 'build.node.yaml')).toContain('tasks');
  expect(await labels('tasks:\n  a:\n    command: x\n    ‸\n', 'moon.yml')).toBeUndefined();
  expect(await labels('name: x\n‸', 'chart.yaml')).toBeUndefined();
  expect(published.has('shared/node.yaml')).toBe(false);
});
