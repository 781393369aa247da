// Against the last `npm run package`. The editor tests install the same file.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { example, project, tempFolder } from '../rigs/project';

const ROOT = path.join(import.meta.dirname, '../..');
const VSIX = path.join(ROOT, 'swage.vsix');
const BUNDLES =
  'cli daemon docker emulator engine extension graph kubernetes language mcp s3 spawner swage timeline file-worker manifest-worker'.split(
    ' ',
  );

function filesIn(folder: string): string[] {
  const entries = fs.readdirSync(folder, { recursive: true, encoding: 'utf8' });
  return entries.filter((entry) => fs.statSync(path.join(folder, entry)).isFile()).sort();
}

function unpacked(): string {
  const folder = tempFolder();
  execFileSync('unzip', ['-q', VSIX, '-d', folder]);
  return path.join(folder, 'extension');
}

it('holds the bundles, the media and nothing else, in under 5 MB', () => {
  const wanted = [
    ...BUNDLES.map((name) => `dist/${name}.js`),
    ...['darwin-arm64', 'darwin-x64', 'linux-arm64', 'linux-x64'].map((platform) => `dist/pty-${platform}.node`),
    ...filesIn(path.join(ROOT, 'extension/media')).map((file) => `extension/media/${file}`),
    ...['LICENSE.txt', 'dist/third-party-licences.txt', 'package.json', 'readme.md', 'schema/build-file.schema.json'],
  ];
  expect(filesIn(unpacked())).toEqual(wanted.sort());
  expect(fs.statSync(VSIX).size).toBeLessThan(5_000_000);
});

it('has an icon of the size that the marketplaces ask for, and a page without a dead link', () => {
  const folder = unpacked();
  const read = (file: string) => fs.readFileSync(path.join(folder, file));
  const icon = read(JSON.parse(String(read('package.json'))).icon);
  expect([icon.toString('latin1', 1, 4), icon.readUInt32BE(16), icon.readUInt32BE(20)]).toEqual(['PNG', 256, 256]);
  const page = String(read('readme.md'));
  expect(page).toContain('## What you get');
  expect(page).not.toMatch(/\]\((?!https:)/);
});

it('runs its daemon and loads its bundles with no checkout', () => {
  const [dist, p] = [path.join(unpacked(), 'dist'), project(example('hello'))];
  const node = (...args: string[]) =>
    execFileSync(process.execPath, args, { cwd: p.dir, env: p.env, encoding: 'utf8', stdio: 'pipe' });
  const swage = (...args: string[]) => node(path.join(dist, 'swage.js'), ...args);
  expect(swage('test')).toContain('Hello, world!');
  expect(JSON.parse(swage('daemon', 'status', '--json')).pid).toBeGreaterThan(0);
  swage('daemon', 'stop');

  // `extension`, `graph` and `timeline` need an editor.
  const entries = { docker: 'locate', kubernetes: 'locate', language: 'serveOnStdio', mcp: 'serve' };
  const types = Object.entries(entries).map(
    ([name, entry]) => `typeof require(${JSON.stringify(path.join(dist, name))}).${entry}`,
  );
  expect(node('-p', `[${types}].join()`).trim().split(',')).toEqual(types.map(() => 'function'));
});
