import { expect, it } from 'vitest';
import { editorOn } from '../rigs/editor';
import { project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const FILE = '.hammerkit.yaml';

async function completesFixesAndRenames(p, vs) {
  const { page } = vs;
  await vs.openFile(FILE);
  await page.locator('.squiggly-error').waitFor();
  const shows = (text: string) => page.locator('.monaco-editor.focused .view-lines', { hasText: text }).waitFor();

  await page.keyboard.press('Control+End');
  await vs.summon('Quick Fix...', page.locator('.action-widget', { hasText: 'Change to "lib:build"' }));
  await page.keyboard.press('Enter');
  await shows('lib:build');

  await page.keyboard.press('Control+End');
  await page.keyboard.press('Enter');
  await page.keyboard.type('- li');
  expect(await vs.completions()).toContain('lib:lint');
  await vs.shoot('completion');
  await page.keyboard.press('Enter');
  await shows('lib:lint');

  const newName = page.locator('.rename-box input:visible');
  await vs.summon('Rename Symbol', newName);
  await newName.fill('check');
  await page.keyboard.press('Enter');
  await shows('lib:check');
  await vs.runCommand('File: Save All Files');
  await until(
    () => p.read('lib.yaml').includes('  check: {}') && p.read(FILE).endsWith('- lib:build\n      - lib:check'),
  );
  expect(p.read('.vscode/tasks.json')).toContain('"lib:check"');

  const complete = async (typed: string, label: string) => {
    await page.keyboard.type(typed);
    expect(await vs.completions()).toContain(label);
    await page.keyboard.press('Enter');
  };
  await vs.openFile(FILE);
  await page.keyboard.press('Control+End');
  await page.keyboard.press('Enter');
  await page.keyboard.press('Shift+Tab');
  await complete('env', 'envs');
  await page.locator('.suggest-widget.visible', { hasText: 'TOKEN' }).waitFor();
  await vs.shoot('completion-block');
  await page.keyboard.press('Enter');
  await shows('$TOKEN');
  await page.keyboard.press('Enter');
  await page.keyboard.press('Shift+Tab');
  await complete('src: my', 'my app');
  await complete('/', '[id].tsx');
  await vs.runCommand('File: Save All Files');
  const end = '    envs:\n      TOKEN: $TOKEN\n    src: ["my app/[id].tsx"]';
  await until(
    () => p.read(FILE).endsWith(end),
    () => p.read(FILE),
  );
}

describeWith('editor', 'a hammerkit project', () => {
  it('is edited, is offered to agents, gets no second build file, and builds before a launch', async () => {
    const launch = { name: 'App', type: 'node', request: 'launch', program: 'out.js', preLaunchTask: 'swage: bundle' };
    const p = project({
      [FILE]:
        'includes:\n  lib: lib.yaml\ntasks:\n  bundle:\n    cmds: [cp main.js out.js]\n  test:\n    deps:\n      - lib:biuld',
      'lib.yaml': 'tasks:\n  build:\n    description: Compile it\n  lint: {}\n',
      '.env': 'TOKEN=1',
      'my app/[id].tsx': '',
      '.vscode/tasks.json': JSON.stringify({
        version: '2.0.0',
        tasks: [{ label: 'L', type: 'swage', task: 'lib:lint' }],
      }),
      'main.js': "require('fs').writeFileSync('launched', '')",
      '.vscode/launch.json': JSON.stringify({ version: '0.2.0', configurations: [launch] }),
    });
    const settings = { 'chat.disableAIFeatures': false, 'editor.quickSuggestions': { other: false, strings: false } };
    const vs = await editorOn(p, { settings });
    await vs.status('Swage: Docker').waitFor();
    await completesFixesAndRenames(p, vs);
    await vs.runCommand('View: Close All Editors');

    await vs.runCommand('MCP: List Servers');
    await vs.pick('Swage');
    await vs.pick('Start Server');
    await vs.page.getByText(/Discovered.\d+.tools/).waitFor();

    await vs.command('Create Build File');
    await vs.page.locator('.monaco-editor[data-uri$="/.hammerkit.yaml"]').waitFor();
    expect(p.exists('swage.yaml')).toBe(false);

    await vs.runCommand('Debug: Start Without Debugging');
    await until(() => p.exists('launched'), 'the program that the task built to run');
  });
});
