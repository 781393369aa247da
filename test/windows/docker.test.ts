import fs from 'node:fs';
import path from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { remoteEngine, removeAllOf } from '../rigs/docker';
import { project } from '../rigs/project';
import { describeOnWindows, onWindows, windowsProject } from './rig';

const build = {
  image: 'busybox',
  src: ['src'],
  generates: ['out'],
  passEnv: ['STAGE'],
  cmds: ['mkdir -p out/bin', 'cp src/tool out/bin', 'echo "$STAGE" > out/stage'],
};
const use = { image: 'busybox', deps: ['build'], src: ['src'], generates: ['used'], cmds: ['out/bin/tool > used'] };
const FILES = { 'swage.yaml': { tasks: { build, use } }, 'src/tool': '#!/bin/sh\necho ran\n' };

describeOnWindows('a container task from Windows', () => {
  it('gets its files and variables, and leaves a result that Linux can use', async () => {
    let dir = '';
    // Before the project's, so that it comes after the daemon has stopped.
    onTestFinished(() => removeAllOf(dir));
    const p = windowsProject(FILES, { DOCKER_HOST: await remoteEngine(), Stage: 'test' });
    dir = onWindows(p.dir);
    const { code, output } = await p.swage(['use']);
    expect(code, output).toBe(0);
    expect([p.read('used'), p.read('out/stage')]).toEqual(['ran\n', 'test\n']);
    expect((await p.json(['use'])).tasks).toMatchObject([{ phase: 'cached' }, { phase: 'cached' }]);

    const stored = path.join(p.dir, '../stored');
    await p.swage(['store', onWindows(stored)]);
    const linux = project(FILES);
    expect((await linux.swage(['restore', stored, '--no-daemon'])).code).toBe(0);
    expect((await linux.json(['build', '--no-daemon'])).tasks).toMatchObject([{ phase: 'cached' }]);
    const modes = ['out/bin', 'out/bin/tool'].map((name) => fs.statSync(path.join(linux.dir, name)).mode & 0o777);
    expect(modes).toEqual([0o755, 0o755]);
  });
});
