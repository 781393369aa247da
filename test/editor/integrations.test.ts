import { expect, it } from 'vitest';
import { editorOn } from '../rigs/editor';
import { project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

describeWith('editor', 'a hammerkit project', () => {
  it('builds before a launch, is offered to agents, and gets no second build file', async () => {
    const launch = { name: 'App', type: 'node', request: 'launch', program: 'out.js', preLaunchTask: 'swage: bundle' };
    const p = project({
      '.hammerkit.yaml': { tasks: { bundle: { cmds: ['cp main.js out.js'] } } },
      'main.js': "require('fs').writeFileSync('launched', '')",
      '.vscode/launch.json': JSON.stringify({ version: '0.2.0', configurations: [launch] }),
    });
    const vs = await editorOn(p, { settings: { 'chat.disableAIFeatures': false } });
    await vs.status('Swage: Docker').waitFor();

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
