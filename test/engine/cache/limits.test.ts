import fs from 'node:fs';
import path from 'node:path';
import { expect, it } from 'vitest';
import { COPY, engineRig, filesIn } from '../../rigs/engine';

it('keeps a cache of tiny files within its limit of disk', async () => {
  const p = engineRig({
    a: { ...COPY, cmds: ['mkdir -p out; for i in $(seq 20); do echo $i $(cat in) > out/$i; done'] },
  });
  p.write(path.join(p.home, 'settings.yaml'), { cacheSize: '512Ki' });
  for (let round = 0; round < 12; round++) {
    p.write('in', String(round));
    await p.run(['a']);
  }
  const { entries } = await p.engine.listCache();
  expect(entries.length).toBeGreaterThan(1);
  expect(filesIn(path.join(p.home, 'cache')).length * 4096).toBeLessThan(512 * 1024);
});

it('expires the state of a checkout that has long been gone, and of no other', async () => {
  const kept = engineRig({ a: COPY });
  const [gone, recent] = [0, 1].map(() => engineRig({ a: COPY }, {}, { home: kept.home }));
  const stateOf = (p) => p.engine.options.stateFolder;
  for (const p of [kept, gone, recent]) await p.run(['a']).then(() => p.engine.close());
  for (const p of [gone, recent]) p.remove('.');
  for (const p of [kept, gone]) for (const name of ['.', 'runs']) fs.utimesSync(path.join(stateOf(p), name), 1e9, 1e9);
  await engineRig({}, {}, { home: kept.home }).engine.close();
  expect([kept, gone, recent].map((p) => fs.existsSync(stateOf(p)))).toEqual([true, false, true]);
});
