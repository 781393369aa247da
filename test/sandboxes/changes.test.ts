import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { expect, test } from 'vitest';
import { apply } from '../../daemon/engine/sandboxes/apply';
import { changesIn } from '../../daemon/engine/sandboxes/changes';
import { SandboxFolder } from '../../daemon/engine/sandboxes/folder';
import { gitDiff } from '../../daemon/engine/sandboxes/git-diff';
import { editsOf } from '../../daemon/engine/sandboxes/patch';
import { FileThreads } from '../../daemon/system/file-threads';
import { sha256 } from '../../daemon/system/hash';
import { tempFolder } from '../rigs/files';

/** `-> x` is a link, and a text that starts with `#!` is executable. */
type Tree = Record<string, string | Buffer>;

const kindOf = (content: string | Buffer) =>
  `${content}`.startsWith('-> ') ? 'link' : `${content}`.startsWith('#!') ? 'executable' : 'file';

function folderOf(tree: Tree): string {
  const top = tempFolder();
  for (const [name, content] of Object.entries(tree)) {
    const file = path.join(top, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    if (kindOf(content) === 'link') fs.symlinkSync(`${content}`.slice(3), file);
    else fs.writeFileSync(file, content, { mode: kindOf(content) === 'file' ? 0o644 : 0o755 });
  }
  return top;
}

function contentsOf(top: string): string[] {
  return fs.readdirSync(top, { withFileTypes: true }).flatMap((entry) => {
    const file = path.join(top, entry.name);
    if (entry.isDirectory()) return ['', ...contentsOf(file)].map((inner) => `${entry.name}/${inner}`);
    if (entry.isSymbolicLink()) return `${entry.name} -> ${fs.readlinkSync(file)}`;
    return `${entry.name} ${fs.statSync(file).mode & 0o100} ${sha256(fs.readFileSync(file))}`;
  });
}

/** A sandbox that was given `before` and holds `after`. */
function sandboxOf(before: Tree, after: Tree, workspace = folderOf(before)) {
  const [folder, home] = [new SandboxFolder(tempFolder()), tempFolder()];
  fs.mkdirSync(path.dirname(folder.blobFile('any')));
  const stateOf = (content: string | Buffer) => {
    if (kindOf(content) === 'link') return { kind: 'link', content: `${content}`.slice(3) };
    fs.writeFileSync(folder.blobFile(sha256(content)), content);
    return { kind: kindOf(content), content: sha256(content) };
  };
  const [base, latest] = [before, after].map(
    (tree) => new Map(Object.entries(tree).map(([name, content]) => [name, stateOf(content)])),
  );
  const changes = () => changesIn(workspace, { base, latest });
  return {
    workspace,
    home,
    latest,
    changes,
    diff: async () => gitDiff(await changes(), (state) => folder.bytesOf(state)),
    apply: async () => apply({ workspace, home, threads: new FileThreads(undefined) }, folder, await changes()),
  };
}

const lines = (word: string) => Array.from({ length: 1500 }, (_, index) => `${word} ${index}\n`).join('');
const BEFORE = {
  'edited.txt': 'a\nb\nc',
  'crlf.txt': 'a\r\nb\r\n',
  'gone/deep/file': 'x\n',
  'gone-empty': '',
  emptied: 'x\n',
  rewritten: lines('old'),
  'image.bin': randomBytes(300).fill(0, 0, 3),
  'latin.txt': Buffer.from('caf\xe9\n', 'latin1'),
  script: 'plain\n',
  'only-mode': 'same\n',
  link: '-> edited.txt',
  'link-to-file': '-> edited.txt',
  'link-to-folder': '-> gone',
  'file-to-folder': 'x\n',
  'folder-to-file/inner': 'x\n',
};
const AFTER = {
  'edited.txt': 'a\nB\nc\n',
  'crlf.txt': 'a\r\nB\r\n',
  emptied: '',
  rewritten: lines('new'),
  'image.bin': randomBytes(1000).fill(0, 0, 3),
  'latin.txt': Buffer.from('th\xe9\n', 'latin1'),
  script: '#!/bin/sh\n',
  'only-mode': 'same\n',
  link: '-> crlf.txt',
  'link-to-file': 'now a file',
  'link-to-folder/deep/file': 'y\n',
  'file-to-folder/inner': 'y\n',
  'folder-to-file': 'y\n',
  'new/a b/"ü"\n.txt': 'odd\n',
  'with space': 'x\n',
  'new-empty': '',
};

test('apply, and git apply of the diff, both make the workspace what the sandbox is', async () => {
  const sandbox = sandboxOf(BEFORE, AFTER);
  const [wanted, other] = [folderOf(AFTER), folderOf(BEFORE)];
  sandbox.latest.get('only-mode').kind = 'executable';
  fs.chmodSync(`${wanted}/only-mode`, 0o755);
  execFileSync('git', ['apply', '--whitespace=nowarn'], { cwd: other, input: await sandbox.diff() });
  expect(contentsOf(other)).toEqual(contentsOf(wanted));

  await sandbox.apply();
  expect(contentsOf(sandbox.workspace)).toEqual(contentsOf(wanted));
  expect(await sandbox.changes()).toEqual([]);
  const [bag] = fs.readdirSync(`${sandbox.home}/trash`);
  expect(fs.readFileSync(`${sandbox.home}/trash/${bag}/edited.txt`, 'utf8')).toBe(BEFORE['edited.txt']);
});

test.each([
  ['changed', { f: 'a' }, { f: 'b' }, { f: 'mine' }],
  ['changed', { f: 'a' }, {}, { f: 'mine' }],
  ['deleted', { f: 'a' }, { f: 'b' }, {}],
  ['another file', {}, { f: 'b' }, { f: 'mine' }],
  ['a folder there', { 'f/x': 'a' }, { f: 'b' }, { 'f/x': 'a', 'f/y': 'mine' }],
  ['d is a link', {}, { 'd/f': 'b' }, { d: '-> e', 'e/other': '' }],
  ['d is a file', {}, { 'd/f': 'b' }, { d: 'mine' }],
  ["git's own", {}, { '.git/hooks/pre-commit': '#!' }, {}],
  ["git's own", {}, { 'sub/.GIT/config': '' }, {}],
])('apply writes nothing if one change meets: %s', async (conflict, before, after, mine) => {
  const sandbox = sandboxOf(before, { ...after, fine: 'new' }, folderOf(mine));
  await expect(sandbox.apply()).rejects.toThrow(conflict);
  expect(contentsOf(sandbox.workspace)).toEqual(contentsOf(folderOf(mine)));
});

test('a rename that the disk cannot tell from none does not cost the file', async () => {
  const sandbox = sandboxOf({ 'Name.ts': 'a' }, { 'name.ts': 'a' });
  // Where case counts, a second name for the file stands in for a disk that knows none.
  if (!fs.existsSync(`${sandbox.workspace}/name.ts`))
    fs.linkSync(`${sandbox.workspace}/Name.ts`, `${sandbox.workspace}/name.ts`);
  await expect(sandbox.apply()).rejects.toThrow('takes it for Name.ts');
  expect(fs.readFileSync(`${sandbox.workspace}/Name.ts`, 'utf8')).toBe('a');
});

async function patched(patch: string) {
  const read = async (file: string) =>
    file === 'f' ? { data: Buffer.from('a\nb\n'), size: 4, executable: false } : undefined;
  const edits = await editsOf(patch, { workspace: '/project', files: { read } }, new AbortController().signal);
  return Object.fromEntries(edits.map((edit) => [edit.path, edit.content?.toString() ?? null]));
}

test('a patch edits, renames and deletes', async () => {
  const hunk = '@@ -1,2 +1,2 @@\n a\n-b\n+c\n';
  expect(await patched(`--- f.orig\n+++ f\n${hunk}`)).toEqual({ f: 'a\nc\n' });
  expect(await patched('diff --git a/f b/g\nrename from f\nrename to g\n')).toEqual({ f: null, g: 'a\nb\n' });
  expect(await patched('--- a/f\n+++ /dev/null\n@@ -1,2 +0,0 @@\n-a\n-b\n')).toEqual({ f: null });
});

test.each([
  ['some words', 'no unified diff'],
  ['--- a/f\n+++ b/f\n@@ -1 +1 @@\n-x\n+y\n', 'hunk 1 of f does not match'],
  ['--- a/g\n+++ b/g\n@@ -1 +1 @@\n-x\n+y\n', 'g does not exist'],
  ['--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+y\n', 'f exists already'],
  ['--- /dev/null\n+++ b/../f\n@@ -0,0 +1 @@\n+y\n', 'leads out'],
  ['diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+/etc\n', 'a link'],
])('a patch is refused: %j', (patch, why) => expect(patched(patch)).rejects.toThrow(why));
