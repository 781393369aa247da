import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { readNote } from '../../daemon/system/files';
import { gate, isAlive, project, tempFolder, until } from '../rigs/project';
import { IS_LINUX } from './rig';

const FILES = { 'swage.yaml': { tasks: { a: { cmds: ['true'] } } } };
const STATUS = ['daemon', 'status'];

it('starts by itself, stays for the next command and stops when asked', async () => {
  const p = project(FILES);
  expect(await p.json(STATUS)).toMatchObject({ running: false });
  await p.swage(['a']);
  const { pid, socket, workspace } = await p.json(STATUS);
  await p.swage(['a']);
  expect([workspace, (await p.json(STATUS)).pid]).toEqual([p.dir, pid]);
  expect((await p.swage(['daemon', 'stop'])).code).toBe(0);
  await until(() => !isAlive(pid));
  expect(fs.existsSync(socket)).toBe(false);
});

it('does not start with --no-daemon or in CI, and the run is still recorded', async () => {
  const p = project(FILES);
  await p.swage(['a', '--no-daemon']);
  await p.swage(['a'], { env: { CI: 'true' } });
  expect(await p.json(STATUS)).toMatchObject({ running: false });
  expect((await p.json(['runs'])).runs).toMatchObject([{ phase: 'succeeded' }, { phase: 'succeeded' }]);
});

it('is one for a workspace, also through a symbolic link, and another for the next', async () => {
  const p = project(FILES);
  const link = path.join(tempFolder(), 'link');
  fs.symlinkSync(p.dir, link);
  const other = project(FILES, { env: { SWAGE_HOME: p.home, SWAGE_RUNTIME_DIR: p.env.SWAGE_RUNTIME_DIR } });
  await p.swage(['a', '--file', path.join(link, 'swage.yaml')], { cwd: link });
  await other.swage(['a']);
  const status = await p.json(STATUS);
  expect(status).toMatchObject({ running: true, pid: (await p.json(STATUS, { cwd: link })).pid });
  expect((await other.json(STATUS)).pid).not.toBe(status.pid);
});

it.runIf(IS_LINUX)('is one when twenty clients start at once, over what a dead one left', async () => {
  const p = project(FILES);
  await p.swage(['ls']);
  const { pid, socket } = await p.json(STATUS);
  process.kill(pid, 'SIGKILL');
  await until(() => !isAlive(pid));
  const results = await Promise.all(Array.from({ length: 20 }, () => p.swage(['ls'])));
  expect(results.map(({ code, stderr }) => [code, stderr])).toEqual(Array(20).fill([0, '']));
  const daemons = fs.readdirSync('/proc').filter((name) => readNote(`/proc/${name}/cmdline`)?.includes(socket));
  expect(daemons).toEqual([String((await p.json(STATUS)).pid)]);
});

it('says why it cannot start', async () => {
  const p = project(FILES, { env: { SWAGE_RUNTIME_DIR: path.join(tempFolder(), 'long'.repeat(25)) } });
  expect(await p.swage(['a'])).toMatchObject({ code: 1, stderr: expect.stringContaining('shorten SWAGE_RUNTIME_DIR') });
});

it('has a short socket that only its user can open, however long the other paths are', async () => {
  const long = `${'long name '.repeat(15)}é`;
  const elsewhere = path.join(tempFolder(), long);
  fs.mkdirSync(elsewhere);
  const env = { HOME: elsewhere, TMPDIR: elsewhere, SWAGE_HOME: elsewhere, SWAGE_RUNTIME_DIR: undefined };
  const p = project(FILES, { folder: long, env });
  expect((await p.swage(['a'])).code).toBe(0);
  const { socket } = await p.json(STATUS);
  expect(Buffer.byteLength(socket)).toBeLessThan(104);
  expect(fs.statSync(path.dirname(socket)).mode & 0o077).toBe(0);
});

it('takes its tasks with it when killed, and is replaced without a word', async () => {
  const held = gate();
  const p = project({ 'swage.yaml': { tasks: { a: { cmds: ['true'] }, held: { cmds: [held.hold] } } } });
  const run = p.start(['held']);
  const task = await held.reached();
  const { pid } = await p.json(STATUS);
  process.kill(pid, 'SIGKILL');
  expect(await run.done).toMatchObject({ code: 1, stderr: expect.stringMatching(/daemon/i) });
  await until(() => !isAlive(task));

  const { code, stderr } = await p.swage(['a']);
  expect(code).toBe(0);
  expect(stderr).not.toMatch(/daemon|socket|connect/i);
  expect((await p.json(['runs'])).runs).toMatchObject([{ phase: 'succeeded' }, { phase: 'unknown' }]);
});

it('leaves when idle', async () => {
  const held = gate();
  const p = project({ 'swage.yaml': { tasks: { a: { cmds: [held.hold] } } } });
  p.write(path.join(p.home, 'settings.yaml'), { daemonIdle: '1s' });
  const run = p.start(['a']);
  await held.reached();
  const { pid } = await p.json(STATUS);
  expect(isAlive(pid)).toBe(true);
  held.release();
  await run.done;
  await until(() => !isAlive(pid));
});

it('sees an edit, a new .env and a new included file at once', async () => {
  const p = project({ 'swage.yaml': { tasks: { a: { cmds: ['echo 1 >> seen'] } } } });
  await p.swage(['a']);
  p.write('swage.yaml', { tasks: { a: { cmds: ['echo 2$X >> seen'] } } });
  await p.swage(['a']);
  p.write('.env', 'X=x');
  await p.swage(['a']);
  p.write('swage.yaml', { includes: { lib: 'lib.yaml' } });
  expect((await p.swage(['lib:a'])).code).toBe(1);
  p.write('lib.yaml', { tasks: { a: { cmds: ['echo 3 >> seen'] } } });
  await p.swage(['lib:a']);
  expect(p.read('seen')).toBe('1\n2\n2x\n3\n');
});
