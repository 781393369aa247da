import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { languageServer } from '../rigs/language';
import { until } from '../rigs/project';

const codesOf = (diagnostics) => diagnostics.map(({ code }) => code);

it('are what swage validate says, and none for a correct file', async () => {
  const server = await languageServer({ 'swage.yaml': '', lock: '', 'src/a.ts': '' });
  const cases: [string, string[]][] = [
    [
      'tasks:\n  i: {src: [lock], generates: [lock, m]}\n  a: {src: [lock, "src/*.ts"], generates: [d]}\n  b: {deps: [a], src: [d/x], generates: [d]}\n  c: {deps: [a, b]}',
      [],
    ],
    ['tasks:\n  a: {cmd: [x], timeout: soon}', ['unknown-key', 'invalid-value']],
    ['tasks:\n  a: {deps: [b]}\n  b: {deps: [a]}', ['cycle']],
    ['includes: {x: nowhere}', ['missing-file']],
    ['tasks:\n  a: {src: ["src/*.js"]}', ['no-match']],
    ['tasks:\n  a: {generates: [o]}\n  b: {generates: [o/x]}\n  c: {deps: [a, b]}\n  d: {deps: [c]}', ['two-writers']],
    ['services:\n  a: {image: i, ports: [80]}\n  b: {image: i, ports: ["80:81"]}', ['port-clash']],
    ['tasks:\n  a: {generates: [o]}\n  b: {src: [o/x]}', ['missing-dep']],
  ];
  for (const [text, codes] of cases) {
    server.type(text);
    const diagnostics = await server.diagnostics();
    expect(codesOf(diagnostics), text).toEqual(codes);
    if (/cycle|writers|clash|dep/.test(codes.join())) expect(diagnostics[0].relatedInformation).not.toEqual([]);
    server.p.write('swage.yaml', text);
    expect((await server.p.json(['validate'])).diagnostics).toMatchObject(
      diagnostics.map(({ code, message, range: { start } }) => ({
        code,
        message,
        line: start.line + 1,
        column: start.character + 1,
      })),
    );
  }
});

it('follow an unsaved edit and a change on disk into a file that is not open', async () => {
  const server = await languageServer({
    'swage.yaml': 'includes: {l: l.yaml, m: m.yaml}\ntasks:\n  a: {deps: [l:x, m:y]}',
    'l.yaml': 'tasks: {x: {}}',
    'm.yaml': 'tasks: {y: {}}',
  });
  const count = (n: number) => until(() => server.published.get('swage.yaml')?.diagnostics.length === n);
  server.type('tasks: {z: {}}', 'l.yaml');
  await count(1);
  server.p.write('m.yaml', 'tasks: {}');
  await count(2);
  server.type('tasks: {x: {}}', 'l.yaml');
  await count(1);
});

it('follow sources that come and go, and a project that moves', async () => {
  const { p, published } = await languageServer({ 'old/swage.yaml': 'tasks:\n  a: {src: [src, "lib/**/*.ts"]}' });
  const at = (file: string) => path.join(p.dir, file);
  const shows = (codes: string, file = 'old/swage.yaml') =>
    until(() => published.has(file) && codesOf(published.get(file).diagnostics).join() === codes, `${file}: ${codes}`);
  await shows('missing-file,no-match');
  fs.mkdirSync(at('old/lib'));
  fs.mkdirSync(at('old/src'));
  await shows('no-match');
  p.write('old/lib/deep/a.ts', '');
  await shows('');
  fs.rmdirSync(at('old/src'));
  await shows('missing-file');
  fs.rmSync(at('old/lib/deep/a.ts'));
  await shows('missing-file,no-match');
  fs.renameSync(at('old'), at('new'));
  await Promise.all([shows(''), shows('missing-file,no-match', 'new/swage.yaml')]);
});

it("leave other tools' files alone", async () => {
  const files = {
    'ci/build.yaml': 'on: push\njobs: {}',
    'dart/build.yaml': 'targets: {}',
    'compose.yaml': 'services: {a: {build: .}}',
  };
  const server = await languageServer({ ...files, 'swage.yaml': '' });
  for (const [file, text] of Object.entries(files))
    expect(await server.ask('completion', `${text}\n‸`, {}, file)).toBeNull();
  server.type('tasks: {}');
  await server.diagnostics();
  expect([...server.published.keys()]).toEqual(['swage.yaml']);
});

it('come with fixes that keep the style and line ends of the file', async () => {
  const server = await languageServer({ 'swage.yaml': '', 'l.yaml': 'envs: {}\n' });
  const cases: [before: string, title: string, after: string, file?: string][] = [
    ['tasks:\n  build: {}\n  é😀: {deps: [bi‸uld]}\n', 'Change', 'tasks:\n  build: {}\n  é😀: {deps: [build]}\n'],
    ['tasks:\n  a:\n    cm‸d: [x]\n', 'Change', 'tasks:\n  a:\n    cmds: [x]\n'],
    [
      'tasks:\n    a:\n        deps: [n‸ew] # c\n\nenvs: {}\n',
      'Create',
      'tasks:\n    a:\n        deps: [new] # c\n    new:\n        cmds: []\n\nenvs: {}\n',
    ],
    [
      'tasks:\n  a:\n    needs: [r‸edis]',
      'Create',
      'tasks:\n  a:\n    needs: [redis]\nservices:\n  redis:\n    image: redis',
    ],
    ['tasks: {a: {deps: [‸b]}}\n', 'Create', 'tasks: {a: {deps: [b]}, b: { cmds: [] }}\n'],
    [
      'includes: {l: l.yaml}\ntasks: {a: {deps: [‸l:b]}}\n',
      'Create',
      'envs: {}\ntasks:\n  b:\n    cmds: []\n',
      'l.yaml',
    ],
    [
      'tasks:\n  a: {generates: [o]}\n  b:\n    src: [‸o]\n',
      'Add',
      'tasks:\n  a: {generates: [o]}\n  b:\n    src: [o]\n    deps: [a]\n',
    ],
    [
      'tasks:\n  c:\n  a: {generates: [o]}\n  b:\n    deps:\n    - c\n    src: [‸o]\n',
      'Add',
      'tasks:\n  c:\n  a: {generates: [o]}\n  b:\n    deps:\n    - c\n    - a\n    src: [o]\n',
    ],
    ['tasks:\n  a:\n  b: {deps: [a, ‸a]}\n', 'Remove', 'tasks:\n  a:\n  b: {deps: [a]}\n'],
    ['tasks:\n  a:\n  b:\n    deps:\n      - a\n      - ‸a\n', 'Remove', 'tasks:\n  a:\n  b:\n    deps:\n      - a\n'],
    ['tasks:\n  a: {}\n  ‸a:\n    cmds: [x]\n  b: {}\n', 'Remove', 'tasks:\n  a: {}\n  b: {}\n'],
  ];
  for (const [before, title, after, file] of cases) {
    for (const dress of file ? [String] : [String, (text: string) => `\uFEFF${text.replaceAll('\n', '\r\n')}`]) {
      const fix = (await server.ask('codeAction', dress(before))).find((action) => action.title.startsWith(title));
      expect.soft(fix && server.applied(fix.edit), before).toEqual({ [file ?? 'swage.yaml']: dress(after) });
    }
  }
});
