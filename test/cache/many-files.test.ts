// Outputs with enough files for the threads, through the command line.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { tempFolder, until } from '../rigs/project';
import { cached, filesIn } from './rig';

const MAKE = `
const fs = require('fs');
for (let n = 0; n < 1200; n++) {
  fs.mkdirSync('out/p' + (n % 7) + '/lib', { recursive: true });
  fs.writeFileSync('out/p' + (n % 7) + '/lib/' + n, 'file ' + n);
}
fs.writeFileSync('out/p0/large', Buffer.alloc(3e6, 'abcdefg'));
fs.chmodSync('out/p1/lib/1', 0o777);
fs.symlinkSync('lib/2', 'out/p2/link');
`;
const many = () => cached({ a: { src: ['make.js'], generates: ['out'], cmds: ['node make.js'] } }, { 'make.js': MAKE });
const contentOf = (folder: string) =>
  execFileSync('sh', ['-c', 'ls -lAR | cut -c1-10; find . -type f | sort | xargs cksum'], { cwd: folder }).toString();

it('stores, archives, restores and cleans them', async () => {
  const [folder, from, to] = [tempFolder(), many(), many()];
  await from.run(['a']);
  const made = contentOf(from.at('out'));
  await from.swage(['store', folder]);
  await to.swage(['restore', folder]);
  expect([contentOf(to.at('out')), await to.ran(['a'])]).toEqual([made, []]);
  const [archive = ''] = filesIn(folder).filter((file) => file.endsWith('.tgz'));
  expect(
    execFileSync('tar', ['tzf', archive])
      .toString()
      .match(/^blobs/gm),
  ).toHaveLength(1201);

  // Of the same size, and as soon after the restore as can be.
  to.write('out/p3/lib/3', 'mine 3');
  expect([await to.ran(['a']), contentOf(to.at('out'))]).toEqual([[], made]);
  to.write('out/p4/lib/4', 'mine 4');
  await to.swage(['clean']);
  const trashed = filesIn(path.join(to.home, 'trash')).map((file) => fs.readFileSync(file, 'utf8'));
  expect([to.exists('out'), trashed]).toEqual([false, ['mine 3', 'mine 4']]);
});

it('runs the task from nothing when one blob of many is damaged', async () => {
  const p = many();
  await p.run(['a']);
  const made = contentOf(p.at('out'));
  p.write(p.stored('blobs')[600] ?? '', 'file 000');
  p.remove('out');
  const record = await p.last(['a']);
  expect([record?.reason, record?.notes]).toEqual([expect.stringContaining('damaged'), undefined]);
  p.remove('out');
  expect([await p.ran(['a']), contentOf(p.at('out'))]).toEqual([[], made]);
});

it('finishes a restore that was killed, and leaves nothing of the first', async () => {
  const p = many();
  await p.run(['a', '--no-daemon']);
  const made = contentOf(p.at('out'));
  p.remove('out');
  const run = p.start(['a', '--no-daemon']);
  await until(() => p.exists('out') && fs.readdirSync(p.at('out')).length > 0);
  run.child.kill('SIGKILL');
  await run.done;
  expect([await p.ran(['a']), contentOf(p.at('out')), p.exists(path.join(p.home, 'trash'))]).toEqual([[], made, false]);
});
