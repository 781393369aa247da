import { expect, it } from 'vitest';
import { editorOn } from '../rigs/editor';
import { gate, project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const HOSTILE = '<img src=x onerror=alert(1)>';
/** What a click on Stop amounts to while VS Code fetches the row anew. It must not stop every run. */
const STOP_WITHOUT_ROW = { key: 'F7', command: 'swage.stop', args: null };

/** With 1,000 tasks, a flood of output and a daemon that dies. */
async function staysUsable(p, vs) {
  const held = gate();
  const many = Object.fromEntries(Array.from({ length: 1000 }, (_, i) => [`t${i}`, { cmds: ['true'] }]));
  const flood = {
    cmds: ['yes "a line of about fifty bytes, again and again" | head -c 100000000; echo; echo the-end', held.hold],
  };
  await vs.runCommand('View: Close All Editors');
  await vs.command('Group Tasks by Prefix');
  p.write('swage.yaml', { tasks: { flood, ...many } });
  await vs.inline('Tasks', 'flood', 'Run Task', () => vs.waitForTerminal('the-end'));
  await vs.status('1 running').waitFor();

  process.kill((await p.json(['daemon', 'status'])).pid, 'SIGKILL');
  await vs.rowShows('Runs', 'flood', 'unknown');
  await vs.inline('Tasks', 't0', 'Run Task', () => vs.rowShows('Runs', 't0', 'succeeded'));
  p.write('swage.yaml', { tasks: { a: { deps: ['nope'] } } });
  await until(
    async () => (await vs.problems()).some((problem) => problem.includes('nope')),
    'the language server to be back',
  );
}

async function drawsGraphAndTimeline(p, vs) {
  const { page } = vs;
  await vs.runCommand('View: Close All Editors');
  await vs.command('Show Graph');
  const view = vs.webview();
  const node = (name: string) => view.locator(`.node[data-id="task ${name}"]`);
  await view.getByRole('button', { name: `Run ${HOSTILE}` }).click();
  await view.locator('.node.good', { hasText: HOSTILE }).waitFor();
  expect(await view.locator('img').count()).toBe(0);
  p.write('lib/a.ts', 'five\n');
  await view.locator('.node.stale', { hasText: 'a.ts changed' }).first().waitFor();

  const place = () => view.locator('#scene').getAttribute('style');
  const opened = await place();
  const { x, y } = await node('test').boundingBox();
  await page.mouse.move(x + 40, y + 20);
  await page.mouse.down();
  await page.mouse.move(x + 10, y + 50, { steps: 3 });
  await page.mouse.up();
  const panned = await until(async () => (await place()) !== opened && place());
  expect(await view.locator('.node.selected').getAttribute('data-id')).toBe(`task ${HOSTILE}`);

  await vs.command('Show Timeline', HOSTILE);
  await view.locator('.row.critical', { hasText: HOSTILE }).waitFor();
  expect(await view.locator('#figures').innerText()).toMatch(/The cache saved\s+\S+ in 1 task/);
  await view.getByRole('option', { name: 'lib:build, cached' }).press('Enter');
  await vs.waitForTerminal(/^a.ts:2:1 built/);

  await page.locator('.tab', { hasText: 'Graph' }).click();
  await node('test').waitFor();
  expect(await place()).toBe(panned);
  await node('lib:build').click();
  await page.keyboard.press('ArrowRight');
  await page.keyboard.press('Enter');
  await page.locator('.monaco-editor.focused[data-uri$="project/swage.yaml"]').waitFor();
  expect([await node('test').count(), await page.locator('.editor-group-container').count()]).toEqual([1, 2]);
}

describeWith('editor', 'tasks in the editor', () => {
  it('are listed, run, explained, watched, cleaned and drawn, and stay usable under strain', async () => {
    const p = project({
      'swage.yaml': {
        references: { lib: 'lib' },
        tasks: {
          test: { deps: ['lib:build'], labels: { stage: 'ci' }, cmds: ['echo tested'] },
          [HOSTILE]: { deps: ['test'] },
        },
      },
      'lib/swage.yaml': {
        tasks: {
          build: {
            src: ['a.ts'],
            generates: ['out'],
            cmds: ['cp a.ts out', 'printf "\\033[31ma.ts:2:1\\033[0m built\\n"'],
          },
        },
      },
      'lib/a.ts': 'one\ntwo\n',
    });
    const vs = await editorOn(p, { keybindings: [STOP_WITHOUT_ROW] });
    const { page } = vs;
    await vs.status('Swage: Docker').waitFor();
    await vs.openView('Swage');
    await vs.inline('Tasks', 'build', 'Run Task', () => vs.waitForTerminal('a.ts:2:1 built'));
    await vs.rowShows('Tasks', 'build', 'up to date');

    const printed = page.locator('.terminal-wrapper.active .xterm-rows .xterm-fg-1', { hasText: 'a.ts' }).first();
    await until(async () => {
      // The terminal may be drawing the row anew.
      const box = await printed.boundingBox();
      if (!box) return false;
      const { x, y } = box;
      await page.mouse.move(x + 60, y + 40);
      await page.mouse.move(x + 8, y + 6, { steps: 3 });
      await page.keyboard.down('Control');
      await page.mouse.click(x + 8, y + 6, { delay: 100 });
      await page.keyboard.up('Control');
      return vs.status('Ln 2, Col 1').isVisible();
    }, 'the link to open lib/a.ts');

    p.write('lib/a.ts', 'three\n');
    await vs.rowShows('Tasks', 'build', 'stale: a.ts changed');
    await vs.command('Explain', 'lib:build');
    await page.locator('.quick-input-list', { hasText: 'a.ts changed' }).waitFor();
    await page.keyboard.press('Enter');
    await page.locator('.monaco-editor.focused[data-uri$="lib/swage.yaml"]').waitFor();

    await p.swage(['test']);
    await vs.rowShows('Runs', 'test', 'succeeded');
    await vs.row('Runs', 'test').click();
    await page.locator('.sidebar .monaco-list-row[aria-level="2"]', { hasText: /^test.*succeeded/ }).click();
    await vs.waitForTerminal(/^tested/);

    const lastPhase = async (count: number) =>
      (
        await until(async () => {
          const { runs } = await p.json(['runs']);
          return runs.length === count && runs[0].phase !== 'running' && runs[0];
        })
      ).tasks[0].phase;
    await vs.command('Run Without Cache', 'lib:build');
    expect(await lastPhase(3)).toBe('succeeded');
    await vs.command('Rerun Last Task');
    expect(await lastPhase(4)).toBe('succeeded');
    await vs.command('Clean', 'lib:build');
    await until(() => !p.exists('lib/out'));

    await vs.inline('Tasks', 'build', 'Watch Task', () => vs.waitForTerminal('Watching for changes'));
    await page.keyboard.press(STOP_WITHOUT_ROW.key);
    await page.getByPlaceholder('Stop a run or a watch').press('Escape');
    p.write('lib/a.ts', 'four\n');
    await until(() => p.read('lib/out') === 'four\n');
    await vs.inline('Tasks', 'build', 'Stop', () => vs.waitForTerminal('Stopped watching'));

    await vs.command('Group Tasks by Label');
    await vs.row('Tasks', 'stage=ci').waitFor();
    await drawsGraphAndTimeline(p, vs);
    await staysUsable(p, vs);
  });
});
