import fs from 'node:fs';
import { expect, it } from 'vitest';
import { project } from '../rigs/project';
import { IS_LINUX, spawnerOf, statusOf } from './rig';

it.runIf(IS_LINUX)(
  "switches off Electron's view into .asar files for its own processes, and not for tasks",
  async () => {
    const p = project({ 'swage.yaml': { tasks: { a: { passEnv: ['*'], cmds: ['env > seen'] } } } });
    expect((await p.swage(['a'], { env: { ELECTRON_RUN_AS_NODE: undefined } })).code).toBe(0);
    const { pid } = await statusOf(p);
    for (const each of [pid, spawnerOf(pid)])
      expect(fs.readFileSync(`/proc/${each}/environ`, 'utf8').split('\0')).toContain('ELECTRON_NO_ASAR=1');
    expect(p.read('seen')).not.toContain('ELECTRON_');
  },
);
