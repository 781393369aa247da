import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { editorOn } from '../rigs/editor';
import { project } from '../rigs/project';
import { describeWith } from '../rigs/suites';
import { repeatUntilShown } from '../rigs/vscode';

describeWith('editor', 'a project without a build file', () => {
  it('is left alone until the view opens, and then runs with no file written', async () => {
    const scripts = {
      greet: 'echo Hello from $(basename $PWD)',
      fail: 'exit 1',
      dev: 'echo waiting; until [ -e go ]; do sleep 0.1; done; echo went on',
    };
    const p = project({
      'package.json': '{"workspaces": ["packages/*"]}',
      'packages/web/package.json': JSON.stringify({ name: '@x/web', scripts }, null, 2),
      'other.yaml': 'a: 1\n',
    });
    const files = () => fs.readdirSync(p.dir, { recursive: true }).sort();
    const before = files();
    const vs = await editorOn(p);
    // Any YAML file activates the extension.
    await vs.openFile('other.yaml');
    await vs.openFile('packages/web/package.json');
    await vs.runCommand('Developer: Show Running Extensions');
    await vs.page.locator('.runtime-extensions-editor .extension', { hasText: /Swage.*Activation/s }).waitFor();
    expect([(await p.json(['daemon', 'status'])).running, await vs.status('Swage').count()]).toEqual([false, 0]);

    await vs.openView('Swage');
    await vs.row('Tasks', '@x/web').waitFor();
    // A click on a row that is being drawn anew is lost.
    await repeatUntilShown(
      () => vs.page.locator('.sidebar .monaco-list-row[aria-level="2"]', { hasText: 'greet' }).click(),
      vs.page.locator('.monaco-editor[data-uri$="/web/package.json"]'),
    );
    await vs.clickLens('Run');
    await vs.waitForTerminal('Hello from web');
    await vs.page.locator('.codelens-decoration', { hasText: '✓' }).waitFor();
    expect(files()).toEqual(before);

    await vs.command('Run Task', 'dev');
    await vs.waitForTerminal('waiting');
    await vs.command('Create Build File');
    await vs.page.locator('.view-line', { hasText: 'imports:' }).waitFor();
    p.write('swage.yaml', `${p.read('swage.yaml')}tasks: { own: {} }\n`);
    await vs.row('Tasks', 'own').waitFor();
    p.write('packages/web/go', '');
    await vs.waitForTerminal('went on');
    fs.rmSync(path.join(p.dir, 'swage.yaml'));
    await vs.row('Tasks', 'own').waitFor({ state: 'detached' });
    await vs.inline('Tasks', 'fail', 'Run Task', () => vs.rowShows('Tasks', 'fail', 'blocked by @x/web:fail'));
  });
});
