import { expect, it } from 'vitest';
import { team } from '../remote/rig';
import { editorOn } from '../rigs/editor';
import { until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

const HOLD = 'until [ -e go ]; do sleep 0.1; done';

async function runsRemotely(me, colleague, theirs: string, vs) {
  await vs.inline('Tasks', 'build', 'Run Task', () => vs.waitForTerminal(/Remote run[\s\S]*^building$/m));
  await vs.rowShows('Runs', 'build', 'running · remote on team');
  await vs.status('1 remote').waitFor();
  await vs.runCommand('Terminal: Kill the Active Terminal Instance');
  await vs.page.locator('.terminal-wrapper').waitFor({ state: 'hidden' });

  await vs.command('Switch Environment', 'team');
  await vs.rowShows('Runs', 'soak $(bug)', 'running · ada');
  await vs.inline('Runs', 'soak $(bug)', 'Show Log', () => vs.waitForTerminal(/Started by.*ada[\s\S]*soaking/));
  await vs.shoot('remote-runs');
  await vs.terminalType('');
  await vs.page.keyboard.press('Control+C');
  await vs.page.locator('.monaco-dialog-box', { hasText: 'ada' }).getByRole('button', { name: 'Stop It' }).click();

  await vs.inline('Runs', 'build', 'Attach Terminal', () => vs.waitForTerminal(/[#$]$/));
  await vs.terminalType('touch go\n');
  await until(() => me.exists('out'), 'the outputs');
  await vs.status('1 remote').waitFor({ state: 'hidden' });
  expect(me.read('out')).toBe('built\n');
  await vs.rowShows('Runs', 'soak $(bug)', 'aborted');
  expect((await colleague.show(theirs)).phase).toBe('aborted');
}

async function editsInSandbox(me, vs) {
  const dialog = (text: string) => vs.page.locator('.monaco-dialog-box', { hasText: text });
  await vs.command('Create Sandbox', 'build');
  await vs.page
    .locator('.quick-input-widget', { hasText: 'Name the sandbox' })
    .locator('.quick-input-box input')
    .press('Enter');
  await vs.rowShows('Sandboxes', 'build', 'running');
  // Not the prompt of the last shell.
  await vs.waitForTerminal(/^(?![\s\S]*touch go)[\s\S]*[#$]$/);
  await vs.terminalType('echo purple > colour; echo "$((6 * 7))"\n');
  await vs.waitForTerminal(/^42$/m);

  const click = (action: string, effect) => vs.inline('Sandboxes', 'build', action, () => effect.waitFor());
  const diff = vs.page.locator('.multiDiffEntry', { hasText: 'green' }).filter({ hasText: 'purple' });
  await click('Show Sandbox Changes', diff);
  await vs.shoot('sandbox');
  await click('Remove Sandbox', dialog('1 change that you have not applied'));
  await dialog('Remove').getByRole('button', { name: 'Cancel' }).click();
  await click('Apply Sandbox Changes', dialog('colour: changed'));
  expect(me.read('colour')).toBe('green\n');
  await dialog('Apply').getByRole('button', { name: 'Apply' }).click();
  await vs.notification('Applied 1 change');
  expect(me.read('colour')).toBe('purple\n');
  await click('Remove Sandbox', vs.row('Sandboxes', 'No sandboxes. Create one from a task'));
}

describeWith(['editor', 'cluster'], 'the editor in a team', () => {
  it("runs remotely, stops a colleague's run, and applies a sandbox's changes", async () => {
    const { member } = await team();
    const soak = { image: 'busybox', cmds: ['echo soaking', HOLD] };
    const colleague = await member({ 'swage.yaml': { tasks: { 'soak $(bug)': soak } } }, { name: 'ada' });
    const build = {
      image: 'busybox',
      runner: 'team',
      src: ['colour'],
      generates: ['out'],
      cmds: ['echo building', HOLD, 'echo built > out'],
    };
    const me = await member({ 'swage.yaml': { tasks: { build } }, colour: 'green\n' });
    const [theirs, vs] = await Promise.all([colleague.detach('soak $(bug)'), editorOn(me)]);
    await vs.openView('Swage');

    await runsRemotely(me, colleague, theirs, vs);
    await editsInSandbox(me, vs);
  });
});
