import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { addressOf, daemonLogOf } from '../../daemon/client/address';
import { CLI, project, until } from '../rigs/project';
import { IS_LINUX, peakMegabytes, rawClient, request, spawnerOf, statusOf } from './rig';

const FILES = { 'swage.yaml': { tasks: { a: { cmds: ['true'] } } } };

it.runIf(IS_LINUX)(
  'keeps the start and the end of one endless line, for a client that has stopped reading',
  async () => {
    const megabytes = 280;
    const p = project({ 'swage.yaml': { tasks: { a: { cmds: [`head -c ${megabytes}M /dev/zero; touch printed`] } } } });
    const run = p.start(['a']);
    run.child.stdout.pause();
    await until(async () => p.exists('printed') && !(await statusOf(p)).activeRuns);
    const { pid, socket } = await statusOf(p);
    for (const each of [pid, spawnerOf(pid), run.child.pid ?? 0]) expect(peakMegabytes(each)).toBeLessThan(megabytes);
    run.child.kill('SIGKILL');

    const { phase, log } = (await p.json(['runs'])).runs[0].tasks[0];
    expect(phase).toBe('succeeded');
    const client = rawClient(socket);
    for (const [asked, given] of [
      [0, 0],
      [16, 48],
    ] as const) {
      client.stream.write(request('log.read', { log, offset: asked * 2 ** 20, limit: 1 }));
      expect((await client.next()).result).toMatchObject({
        offset: given * 2 ** 20,
        size: megabytes * 2 ** 20,
        data: 'AA==',
      });
    }
  },
);

it('passes on bytes that are not UTF-8, and breaks a long line between characters', () => {
  const p = project({
    'swage.yaml': { tasks: { a: { cmds: ['cat bytes long'] } } },
    bytes: Buffer.from('\xff\x00\xc3(\n', 'latin1'),
    long: '€'.repeat(200_000),
  });
  const { stdout } = spawnSync(process.execPath, [CLI, 'a', '--no-daemon'], { cwd: p.dir, env: p.env });
  expect(stdout.toString('latin1', 0, 9)).toBe('a | \xff\x00\xc3(\n');
  const lines = stdout.toString('utf8', 9).trimEnd().split('\n');
  expect(lines.length).toBeGreaterThan(1);
  expect(lines.map((line) => line.slice('a | '.length)).join('') === p.read('long')).toBe(true);
});

it('prunes the history while runs follow each other without a lull', async () => {
  const p = project(FILES);
  p.write(path.join(p.home, 'settings.yaml'), { historyRuns: 2 });
  const { id } = await p.json(['a']);
  const client = rawClient((await statusOf(p)).socket);
  const caller = { file: path.join(p.dir, 'swage.yaml'), env: {}, home: p.home };
  const first = path.join(addressOf(p.dir, p.env).historyFolder, id);
  expect(p.exists(first)).toBe(true);
  for (let runs = 0; runs < 100 && p.exists(first); runs++) {
    client.stream.write(request('run.start', { caller, names: ['a'] }));
    while ((await client.next()).params?.phase !== 'succeeded');
  }
  expect(p.exists(first)).toBe(false);
});

it("keeps the end of the last daemon's log, up to a limit", async () => {
  const p = project(FILES);
  const log = daemonLogOf(addressOf(p.dir, p.env));
  p.write(log, `${'noise\n'.repeat(500_000)}last words\n`);
  await p.swage(['ls']);
  expect(fs.statSync(log).size).toBeLessThanOrEqual(2 ** 20);
  expect(p.read(log).slice(-11)).toBe('last words\n');
});
