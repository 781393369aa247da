// Each test has a runtime folder of its own, and would compile every bundle anew. This compiles them once for all.
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

export const CLI = process.env.SWAGE_BIN || path.join(import.meta.dirname, '../../dist/swage.js');

/** Vitest's global set-up. */
export default function compile(): () => void {
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), 'swage-compiled-'));
  const folder = path.join(cwd, 'run');
  const buildFile = { tasks: { a: { src: ['swage.yaml'], generates: ['out'], cmds: ['echo a | tee out'] } } };
  fs.writeFileSync(path.join(cwd, 'swage.yaml'), JSON.stringify(buildFile));
  const env = { PATH: process.env.PATH, HOME: cwd, SWAGE_RUNTIME_DIR: folder, DOCKER_HOST: `unix://${cwd}/none` };
  for (const command of ['a', 'a --no-daemon', 'daemon stop'])
    spawnSync(process.execPath, [CLI, ...command.split(' ')], { cwd, env });
  process.env.SWAGE_TEST_COMPILED = folder;
  return () => fs.rmSync(cwd, { recursive: true, force: true });
}

const compiledIn = (folder: string) => fs.readdirSync(folder).filter((file) => file.endsWith('.code'));

export function addCompiledCode(runtimeFolder: string): void {
  const source = process.env.SWAGE_TEST_COMPILED;
  fs.mkdirSync(runtimeFolder, { mode: 0o700 });
  for (const name of compiledIn(source)) fs.linkSync(path.join(source, name), path.join(runtimeFolder, name));
}

/** Other bundles come from the first test that uses them, since V8 compiles only the functions that were called. */
export function shareCompiledCode(runtimeFolder: string): void {
  const shared = process.env.SWAGE_TEST_COMPILED;
  try {
    const known = compiledIn(shared);
    for (const name of compiledIn(runtimeFolder).filter((file) => !known.includes(file))) {
      // Some tests run a copy of the bundles, whose code is of no use to others.
      const { ino } = fs.statSync(path.join(path.dirname(CLI), `${name.split('-')[0]}.js`));
      const file = path.join(runtimeFolder, name);
      if (fs.readFileSync(file, 'latin1').startsWith(`${ino} `)) fs.linkSync(file, path.join(shared, name));
    }
  } catch {
    // The test has removed its folder, or another was first.
  }
}
