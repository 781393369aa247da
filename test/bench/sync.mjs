// test/testbed/testbed run node test/bench/sync.mjs: what a 30,000-file node_modules costs a Docker task.

import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { SWAGE, scratch, swage, write } from './rig.mjs';

const place = scratch('sync');
write(place.cwd, {
  ...Object.fromEntries(
    Array.from({ length: 30_000 }, (_, i) => [`node_modules/m${i % 1000}/f${i}.js`, `// ${i}\n`.repeat(100)]),
  ),
  'main.js': '',
  'swage.yaml': {
    tasks: { a: { image: 'busybox', src: ['node_modules', 'main.js'], generates: ['out'], cmds: ['cp main.js out'] } },
  },
});
try {
  for (const [round, what] of ['First run', 'Rerun after one edit', 'Rerun by a new daemon'].entries()) {
    if (round === 2) swage(['daemon', 'stop'], place);
    fs.writeFileSync(`${place.cwd}/main.js`, `// ${round}`);
    const start = performance.now();
    const { status, stderr } = spawnSync(SWAGE, ['a', '--verbose'], { ...place, encoding: 'utf8' });
    if (status !== 0) throw new Error(stderr);
    console.log(`${what}: ${((performance.now() - start) / 1000).toFixed(1)} s, ${/sending .*/.exec(stderr)?.[0]}`);
  }
} finally {
  swage(['clean'], place);
  swage(['daemon', 'stop'], place);
}
