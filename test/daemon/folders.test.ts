import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import { removeAtOnce } from '../rigs/files';
import { CLI, gate, project, until } from '../rigs/project';
import { describeWith } from '../rigs/suites';
import { statusOf } from './rig';

describe('a deleted folder', () => {
  it.each(['SWAGE_HOME', 'SWAGE_RUNTIME_DIR'])('%s costs a run neither its output nor its lock', async (name) => {
    const held = gate();
    const p = project({
      'swage.yaml': { tasks: { a: { cmds: ['mkdir busy; echo one', held.hold, 'rmdir busy; echo two'] } } },
    });
    const folder = (p.env as NodeJS.ProcessEnv)[name] ?? '';
    await p.swage(['ls']);
    removeAtOnce(folder);
    const first = p.start(['a']);
    await first.waitFor('| one');
    await held.reached();
    removeAtOnce(folder);
    const second = p.start(['a', '--no-daemon']);
    await second.waitFor(/waiting for its earlier run|\| one/);
    held.release();
    const right = { code: 0, stdout: 'a | one\na | two\n' };
    expect([await first.done, await second.done]).toMatchObject([right, right]);
  });

  it('leaves a detached run within reach', async () => {
    const held = gate();
    const p = project({ 'swage.yaml': { tasks: { a: { cmds: [held.hold] } } } });
    // The daemon looks after its socket at least this often.
    p.write(path.join(p.home, 'settings.yaml'), { daemonIdle: '1s' });
    const { id } = await p.json(['a', '--detach']);
    const { socket } = await statusOf(p);
    removeAtOnce(path.dirname(socket));
    await until(() => fs.existsSync(socket));
    expect(await p.json(['cancel'])).toEqual({ canceled: [id] });
  });
});

describeWith('userns', 'a full disk', () => {
  const FILES = {
    'swage.yaml': { tasks: { a: { src: ['in'], generates: ['out'], cmds: ['echo made; cp in out'] } } },
    in: 'x',
  };

  /** Runs a script that can call `swage`, and `fill` to make a folder a disk without room. */
  function inNamespace(p: ReturnType<typeof project>, script: string) {
    const prelude = `swage() { "$NODE" "$CLI" "$@"; }; trap 'swage daemon stop' EXIT
      fill() { mkdir -p "$1"; mount -t tmpfs -o size=16k,mode=700$2 none "$1"; cat /dev/zero > "$1/filler" 2> /dev/null; }`;
    const env = { ...p.env, NODE: process.execPath, CLI };
    return spawnSync('unshare', ['-Urm', 'sh', '-c', `${prelude}\n${script}`], { cwd: p.dir, env, encoding: 'utf8' });
  }

  it.each([
    ['has no room for data', ''],
    ['has no room for a file', ',nr_inodes=2'],
  ])('still starts a daemon and shows what a task prints when the home %s', (_, options) => {
    const p = project(FILES);
    const result = inNamespace(p, `fill "$SWAGE_RUNTIME_DIR"; fill "$SWAGE_HOME" ${options}; swage a`);
    expect(result).toMatchObject({ status: 0, stdout: 'a | made\n' });
    expect(result.stderr).toMatch(/the run could not be recorded: ENOSPC.*its outputs were not stored: ENOSPC/s);
  });

  it('runs commands when the runtime folder has no room for their pipes', () => {
    const p = project({ 'swage.yaml': { tasks: { a: { cmds: ['echo 1; echo 2 >&2; exit 3'] } } } });
    const result = inNamespace(p, 'fill "$SWAGE_RUNTIME_DIR" ,nr_inodes=2; swage a --no-daemon');
    expect(result).toMatchObject({ stdout: 'a | 1\na | 2\n', stderr: expect.stringContaining('exited with code 3') });
  });

  it('fails a restore into the workspace, and restores once there is room', () => {
    const p = project({
      'swage.yaml': { tasks: { a: { src: ['in'], generates: ['disk/out'], cmds: ['cp in disk/out'] } } },
      in: 'x',
    });
    const script = `mkdir disk; swage a 2> /dev/null; fill disk; swage a; echo $?; rm disk/filler; swage a; cat disk/out`;
    const { stdout, stderr } = inNamespace(p, script);
    expect(stdout).toMatch(/No space left on device\n1\nx$/);
    expect(stderr).toMatch(/a +failed.*a +(cached|succeeded)/s);
  });

  it('fails a command whose result cannot be written', () => {
    const result = inNamespace(project(FILES), 'swage ls --json --no-daemon > /dev/full');
    expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining('cannot write to stdout: ENOSPC') });
  });
});
