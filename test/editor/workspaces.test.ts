import fs from 'node:fs';
import path from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { editorOn, VSIX } from '../rigs/editor';
import { project, stopDaemon, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';
import { repeatUntilShown } from '../rigs/vscode';

describeWith('editor', 'workspaces', () => {
  it('get a first build file from the welcome view, and a branch for each root', async () => {
    expect(fs.statSync(VSIX).size).toBeLessThan(5_000_000);
    const p = project({
      'one/readme': '',
      'two/readme': '',
      'all.code-workspace': JSON.stringify({ folders: [{ path: 'one' }, { path: 'two' }] }),
    });
    onTestFinished(async () => {
      fs.mkdirSync(path.join(p.dir, 'two/old'), { recursive: true });
      for (const cwd of ['one', 'two', 'two/old', 'two/new'].filter(p.exists))
        await stopDaemon(path.join(p.dir, cwd), p.env);
    });
    const vs = await editorOn(p, { folder: undefined, workspace: path.join(p.dir, 'all.code-workspace') });
    await vs.openView('Swage');
    // Offline, VS Code registers walkthroughs some seconds after its start.
    await repeatUntilShown(
      () => vs.page.getByText('take the tour').click(),
      vs.page.getByText('See the whole graph').first(),
    );
    const ticks = vs.page.locator('.getting-started-step .codicon.complete');
    const step = (id: string) => vs.page.locator(`.getting-started-step[data-step-id$="#${id}"]`);
    await step('run').click();
    await step('run').getByText('Run Task', { exact: true }).click();
    await vs.notification('There is no build file');
    await vs.command('Show Graph');
    await vs.command('Switch Environment');
    await vs.shootThemes('welcome');
    expect(await ticks.count()).toBe(0);
    await vs.page.locator('.sidebar').getByRole('button', { name: 'Create Build File' }).click();
    await vs.pick('one');
    await vs.clickLens('Run');
    await vs.waitForTerminal('Hello from Swage');

    p.write('two/swage.yaml', { tasks: { other: { cmds: ['touch ran'] } } });
    await vs.row('Tasks', 'two').waitFor();
    await vs.inline('Tasks', 'other', 'Run Task', () => until(() => p.exists('two/ran')));
    await vs.page.locator('.tab', { hasText: /Welcome|Walkthrough/ }).click();
    await until(async () => (await ticks.count()) === 2, 'a tick for the build file and one for the run');

    const labels = vs.page.locator(
      '.sidebar .pane:has(.pane-header[aria-label^="Tasks"]) .monaco-list-row .label-name',
    );
    const shows = (label: string, times: number) =>
      until(async () => (await labels.getByText(label, { exact: true }).count()) === times, `${label} ${times} times`);
    fs.rmSync(path.join(p.dir, 'two/swage.yaml'));
    p.write('two/old/.hammerkit.yaml', { tasks: { inner: {} } });
    await shows('old', 1);
    fs.renameSync(path.join(p.dir, 'two/old'), path.join(p.dir, 'two/new'));
    await Promise.all([shows('old', 0), shows('new', 1)]);
    p.write('two/new/swage.yaml', { tasks: { winner: {} } });
    await Promise.all([shows('winner', 1), shows('inner', 0)]);
    p.write('two/swage.yaml', { references: { ref: 'new' } });
    await Promise.all([shows('ref', 1), shows('new', 0)]);
    await vs.shoot('projects');
  });

  it('that are not trusted can be edited, and run nothing', async () => {
    const p = project({ 'swage.yaml': 'tasks:\n  a:\n    cmds: [touch ran]\n    bogus: 1\n' });
    const vs = await editorOn(p, { trust: true, settings: { 'security.workspace.trust.startupPrompt': 'never' } });
    await vs.status('Restricted Mode').waitFor();
    await vs.openFile('swage.yaml');
    await vs.page.locator('.squiggly-warning').waitFor();
    await vs.openView('Swage');
    await vs.row('Tasks', 'a').hover();
    await vs.row('Tasks', 'a').getByRole('button', { name: 'Run Task' }).click({ force: true });
    await vs.command('Show Graph');
    await vs.webview().getByRole('button', { name: 'a, task' }).waitFor();
    expect([
      await vs.webview().getByRole('button', { name: 'Run a' }).count(),
      (await p.json(['runs'])).runs,
      p.exists('ran'),
    ]).toEqual([0, [], false]);
  });
});
