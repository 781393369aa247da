// One small graph in each format: a → left → leaf, and b → right.
import path from 'node:path';
import { expect, it } from 'vitest';
import { withParts } from '../../daemon/workspace/packages/parts';
import { Scanner } from '../../daemon/workspace/scan/scanner';
import { analysedWorkspace } from './rig';

const importers = (prefix = '') => `
importers:
  packages/a: { dependencies: { left: { specifier: ^1.0.0, version: 1.0.0 } } }
  packages/b: { dependencies: { right: { specifier: ^1.0.0, version: 1.0.0 } } }
packages:
  ${prefix}right@1.0.0: { resolution: { integrity: r } }`;
const FORMATS: [name: string, file: string, text: (leaf: string) => string][] = [
  [
    'npm',
    'package-lock.json',
    (leaf) =>
      JSON.stringify({
        lockfileVersion: 3,
        packages: {
          'packages/a': { dependencies: { left: '^1.0.0' } },
          'packages/b': { dependencies: { right: '^1.0.0' } },
          'node_modules/left': { version: '1.0.0', dependencies: { leaf: '*' } },
          'node_modules/left/node_modules/leaf': { version: leaf },
          'node_modules/leaf': { version: '9.0.0' },
          'node_modules/right': { version: '1.0.0' },
        },
      }),
  ],
  [
    'pnpm 9',
    'pnpm-lock.yaml',
    (leaf) => `lockfileVersion: '9.0'${importers()}
  left@1.0.0: { resolution: { integrity: l } }
  leaf@${leaf}: { resolution: { integrity: f } }
snapshots: { right@1.0.0: {}, left@1.0.0: { dependencies: { leaf: ${leaf} } }, leaf@${leaf}: {} }`,
  ],
  [
    'pnpm 8',
    'pnpm-lock.yaml',
    (leaf) => `lockfileVersion: '6.0'${importers('/')}
  /left@1.0.0: { resolution: { integrity: l }, dependencies: { leaf: ${leaf} } }
  /leaf@${leaf}: { resolution: { integrity: f } }`,
  ],
  [
    'Yarn 1',
    'yarn.lock',
    (leaf) =>
      `# yarn lockfile v1\n\n"leaf@*", leaf@>=1:\n  version "${leaf}"\n\nleft@^1.0.0:\n  version "1.0.0"\n  dependencies:\n    leaf "*"\n\nright@^1.0.0:\n  version "1.0.0"\n`,
  ],
  [
    'Yarn 4',
    'yarn.lock',
    (leaf) => `__metadata: { version: 8 }
"leaf@npm:*, leaf@npm:>=1": { version: ${leaf}, resolution: "leaf@npm:${leaf}" }
"left@npm:^1.0.0": { version: 1.0.0, resolution: "left@npm:1.0.0", dependencies: { leaf: "npm:*" } }
"right@npm:^1.0.0": { version: 1.0.0, resolution: "right@npm:1.0.0" }`,
  ],
  [
    'Bun',
    'bun.lock',
    (leaf) => `{ "lockfileVersion": 1,
"workspaces": { "packages/a": { "name": "a", "dependencies": { "left": "^1.0.0" } }, "packages/b": { "name": "b", "dependencies": { "right": "^1.0.0" } } },
"packages": { "left": ["left@1.0.0", "", { "dependencies": { "leaf": "*" } }, "l"], "left/leaf": ["leaf@${leaf}", "", {}, "f"], "right": ["right@1.0.0", "", {}, "r"], } }`,
  ],
];

/** For the packages a and b: whether their sources are the same under both texts. */
async function sameUnder(file: string, texts: string[]): Promise<boolean[]> {
  const digests: string[] = [];
  for (const text of texts) {
    const member = (name: string) => ({ scripts: { x: 'x' }, dependencies: { [name]: '^1.0.0' } });
    const a = analysedWorkspace({ a: member('left'), b: member('right') }, { [file]: text });
    const scanner = new Scanner({ stampFile: path.join(a.dir, 'stamps'), workerScript: '', isOurs: () => false });
    for (const { name, directory, sources } of [a.task('a:x'), a.task('b:x')])
      digests.push((await withParts(await scanner.sources(name, directory, sources), sources)).digest);
  }
  return [digests[0] === digests[2], digests[1] === digests[3]];
}

it.each(FORMATS)("with %s, a new version deep down is in its own package's slice alone", async (_, file, text) => {
  expect(await sameUnder(file, [text('1.0.0'), text('1.0.1')])).toEqual([false, true]);
});

it.each([
  ['of an unknown version', (text: string) => text.replace('"lockfileVersion":3', '"lockfileVersion":99')],
  ['in a merge conflict', (text: string) => `<<<<<<< ours\n${text}`],
  ['without an entry that is needed', (text: string) => text.replace('node_modules/right', 'node_modules/other')],
])('a lock file %s counts whole', async (_, spoil) => {
  const [, file, text] = FORMATS[0];
  expect(await sameUnder(file, [spoil(text('1.0.0')), spoil(text('1.0.1'))])).toEqual([false, false]);
});
