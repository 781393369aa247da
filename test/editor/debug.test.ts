import { transformSync } from 'esbuild';
import { expect, it } from 'vitest';
import { clusterProject } from '../rigs/cluster';
import { editorOn } from '../rigs/editor';
import { project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const SOURCE = `type Sum = number;

const sum: Sum = 40 + 2;
console.log('sum', sum);
`;

describeWith(['editor', 'cluster'], 'Debugging', () => {
  it('hits a breakpoint in a pod through a source map, and ends the run and the session together', async () => {
    const { code, map } = transformSync(SOURCE, { loader: 'ts', sourcemap: true, sourcefile: '../sum.ts' });
    const p = clusterProject({
      'swage.yaml': { tasks: { sum: { image: 'node:20', src: ['dist'], cmds: ['node dist/sum.js'] } } },
      'sum.ts': SOURCE,
      'dist/sum.js': `${code}//# sourceMappingURL=sum.js.map\n`,
      'dist/sum.js.map': map,
    });
    const vs = await editorOn(p, { settings: { 'debug.allowBreakpointsEverywhere': true } });
    const { page } = vs;
    const toolbar = page.locator('.debug-toolbar:visible');
    const pausedAt42 = () => page.locator('.debug-variables .monaco-list-row', { hasText: /sum =\s*42/ }).waitFor();
    const lastRun = async () => (await p.json(['runs'])).runs[0];

    await vs.setBreakpoint('sum.ts', 4);
    await vs.openFile('swage.yaml');
    await vs.clickLens('Debug');
    await pausedAt42();
    await page.locator('.monaco-editor[data-uri$="/sum.ts"] .debug-top-stack-frame-line').waitFor();
    await vs.status('Ln 4').waitFor();
    await vs.shoot('debug');
    await toolbar.getByRole('button', { name: /^Continue/ }).click();
    await toolbar.waitFor({ state: 'hidden' });
    expect(await lastRun()).toMatchObject({ phase: 'succeeded', tasks: [{ runtime: 'kubernetes' }] });

    await vs.command('Debug Task or Service', 'sum');
    await pausedAt42();
    await toolbar.getByRole('button', { name: /^Stop/ }).first().click();
    await toolbar.waitFor({ state: 'hidden' });
    await until(async () => (await lastRun()).phase === 'aborted', 'the run to end');
    expect((await p.swage(['logs', 'sum'])).stdout).not.toContain('sum 42');
    await until(async () => !(await p.ns.objects()).length, 'the pod to be gone');
  });
});

describeWith(['editor', 'docker'], 'A launch configuration', () => {
  it('debugs a service whose files are mounted elsewhere, and shows its log', async () => {
    const api = { image: 'node:20', mounts: ['app:/srv'], cmd: 'node /srv/api.js' };
    const launch = { configurations: [{ type: 'swage', request: 'launch', name: 'API', service: 'api' }] };
    const p = project({
      'swage.yaml': { services: { api } },
      'app/api.js': "console.log('serving');\nsetInterval(() => {}, 1000);\n",
      '.vscode/launch.json': JSON.stringify(launch),
    });
    const vs = await editorOn(p, { settings: { 'debug.internalConsoleOptions': 'neverOpen' } });
    await vs.status('Swage: Docker').waitFor();
    await vs.setBreakpoint('app/api.js', 2);
    await vs.runCommand('Debug: Start Debugging');
    await vs.page.locator('.monaco-editor[data-uri$="/app/api.js"] .debug-top-stack-frame-line').waitFor();
    await vs.waitForTerminal('api | serving');
    await vs.runCommand('Debug: Stop');
    await until(async () => (await p.json(['runs'])).runs[0].phase === 'canceled', 'the run to end');
  });
});
