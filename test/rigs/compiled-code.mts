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
  const buildFile = {
    tasks: { a: { src: ['swage.yaml'], generates: ['out'], cmds: ['echo a | tee out'] } },
    environments: { cluster: { kubernetes: { context: 'none' } } },
  };
  fs.writeFileSync(path.join(cwd, 'swage.yaml'), JSON.stringify(buildFile));
  // There is no engine and no cluster here: `ps` only loads their bundles.
  const env = { PATH: process.env.PATH, HOME: cwd, SWAGE_RUNTIME_DIR: folder, DOCKER_HOST: `unix://${cwd}/none` };
  const commands = ['a', 'ps', 'ps --env cluster'].flatMap((command) => [command, `${command} --no-daemon`]);
  for (const command of [...commands, 'daemon stop'])
    spawnSync(process.execPath, [CLI, ...command.split(' ')], { cwd, env });
  process.env.SWAGE_TEST_COMPILED = folder;
  return () => fs.rmSync(cwd, { recursive: true, force: true });
}

export function addCompiledCode(runtimeFolder: string): void {
  const source = process.env.SWAGE_TEST_COMPILED;
  fs.mkdirSync(runtimeFolder, { mode: 0o700 });
  for (const name of fs.readdirSync(source).filter((file) => file.endsWith('.code')))
    fs.linkSync(path.join(source, name), path.join(runtimeFolder, name));
}
