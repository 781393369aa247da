import fs from 'node:fs';
import { expect, it } from 'vitest';
import { tempFolder } from '../rigs/project';
import { filesIn } from './rig';
import { expectSharing, machine } from './shared-rig';

it('shares results through a folder', () => expectSharing({ type: 'local', path: tempFolder() }));

it('shares nothing when read-only', async () => {
  const folder = tempFolder();
  const p = machine({ type: 'local', path: folder });
  await p.run(['a', '--cache-read-only']);
  expect(filesIn(folder)).toEqual([]);
});

it('takes a damaged archive for a miss, and replaces it', async () => {
  const backend = { type: 'local', path: tempFolder() };
  await machine(backend).run(['a', '--no-daemon']);
  for (const file of filesIn(backend.path)) fs.truncateSync(file, 60);
  expect(await machine(backend).run(['a', '--no-daemon'])).toMatchObject({
    tasks: [{ phase: 'succeeded' }],
    warnings: [expect.stringContaining('was not used')],
  });
  expect(await machine(backend).ran(['a', '--no-daemon'])).toEqual([]);
});
