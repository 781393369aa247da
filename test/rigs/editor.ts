import fs from 'node:fs';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { startVSCode } from './vscode';

const ROOT = path.join(import.meta.dirname, '../..');
export const VSIX = path.join(ROOT, 'swage.vsix');

/** A real VS Code with the packaged extension, open on a project until the test finishes. */
export async function editorOn(p, options = {}) {
  const vs = await startVSCode({ vsix: VSIX, folder: p.dir, env: p.env, ...options });
  const shoot = (name: string) => {
    fs.mkdirSync(path.join(ROOT, 'test/screenshots'), { recursive: true });
    return vs.screenshot(path.join(ROOT, 'test/screenshots', `${name}.png`));
  };
  onTestFinished(async ({ task }) => {
    if (task.result?.state === 'fail') await shoot(`failed-${task.name.slice(0, 40).replace(/\W+/g, '-')}`);
    await vs.stop();
  });
  return { ...vs, shoot };
}
