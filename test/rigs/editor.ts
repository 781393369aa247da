import fs from 'node:fs';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { startVSCode, watchClicks } from './vscode';
import { until } from './wait';

const ROOT = path.join(import.meta.dirname, '../..');
const SCREENSHOTS = path.join(ROOT, 'test/screenshots');
export const VSIX = path.join(ROOT, 'swage.vsix');

/** A real VS Code with the packaged extension, open on a project until the test finishes. */
export async function editorOn(p, options = {}) {
  const vs = await startVSCode({ vsix: VSIX, folder: p.dir, env: p.env, ...options });
  const { page } = vs;
  const shoot = (name: string) => vs.screenshot(path.join(SCREENSHOTS, `${name}.png`));
  fs.mkdirSync(SCREENSHOTS, { recursive: true });
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') await shoot(`failed-${task.name.slice(-30).replace(/\W+/g, '-')}`);
    await vs.stop();
  });

  /** The first row of one of our views that starts with `label`. */
  const row = (view: string, label: string) =>
    page
      .locator('.sidebar .pane', { has: page.locator(`.pane-header[aria-label^="${view}"]`) })
      .locator('.monaco-list-row', { has: page.locator('.label-name').getByText(label, { exact: true }) })
      .first();
  /** A row may be drawn anew between the hover and the click. */
  async function clickButton(view: string, label: string, action: string) {
    const wasClicked = await watchClicks(page, '.action-item');
    let obstacle = '';
    return until(
      async () => {
        if (obstacle && (await wasClicked())) return true;
        await row(view, label).hover();
        try {
          await row(view, label).getByRole('button', { name: action }).click({ timeout: 2000 });
          return true;
        } catch (error) {
          obstacle = error.message;
          return false;
        }
      },
      () => `${action} on ${label}: ${obstacle}`,
    );
  }
  const question = page.locator('.quick-input-box input:not([placeholder^="Choose a container"])');
  return {
    ...vs,
    shoot,
    row,
    rowShows: (view: string, label: string, text: string | RegExp) =>
      row(view, label).filter({ hasText: text }).waitFor({ timeout: 60_000 }),
    /** Clicks a row's button, and waits for `effect`. A click during a redraw ends in a question, and is made again. */
    async inline(view: string, label: string, action: string, effect: () => Promise<unknown>) {
      await clickButton(view, label, action);
      let isDone = false;
      const repeating = until(async () => {
        if (isDone || !(await question.isVisible())) return isDone;
        await question.press('Escape');
        await clickButton(view, label, action);
      }, `the effect of ${action} on ${label}`);
      await Promise.all([effect().finally(() => (isDone = true)), repeating]);
    },
    /** A webview that gets the focus back from the palette may be late with it, and so close the first question. */
    async command(title: string, first?: string, ...others: string[]) {
      await until(async () => {
        await vs.runCommand(`Swage: ${title}`);
        return (
          first === undefined ||
          vs.pick(first, { timeout: 10_000 }).then(
            () => true,
            () => false,
          )
        );
      }, `${first} among the choices of ${title}`);
      for (const choice of others) await vs.pick(choice);
    },
    status: (text: string) => page.locator('.statusbar-item', { hasText: text }).first(),
    /** For a look at every view in both themes. */
    async shootThemes(name: string) {
      await shoot(`${name}-light`);
      await vs.runCommand('Preferences: Toggle between Light/Dark Themes');
      await page.locator('.monaco-workbench.vs-dark').waitFor();
      await shoot(`${name}-dark`);
    },
  };
}
