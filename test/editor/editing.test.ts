import { expect, it } from 'vitest';
import { editorOn } from '../rigs/editor';
import { project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';

describeWith('editor', 'editing a build file', () => {
  it('completes, fixes a typo and renames across files', async () => {
    const p = project({
      'swage.yaml': 'includes:\n  lib: lib.yaml\ntasks:\n  test:\n    deps:\n      - lib:biuld',
      'lib.yaml': 'tasks:\n  build:\n    description: Compile it\n  lint: {}\n',
    });
    const vs = await editorOn(p, { settings: { 'editor.quickSuggestions': { other: false, strings: false } } });
    const { page } = vs;
    await vs.openFile('swage.yaml');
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
      () =>
        p.read('lib.yaml').includes('  check: {}') && p.read('swage.yaml').endsWith('- lib:build\n      - lib:check'),
    );
  });
});
