// node test/bench/cache.mjs [packages] [rounds]: Swage beside Turborepo's native binary, launching through bun.
import { execFileSync, execSync } from 'node:child_process';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { makeGraph, makeMonorepo } from './make-monorepo.mjs';
import { installPeers, MODULES, peakMegabytes, printComparison, SWAGE, scratch, swage, timed, write } from './rig.mjs';

const [packages = 100, rounds = 5] = process.argv.slice(2).map(Number);
const FILES_A_PACKAGE = 100;
const BUN = `@oven/bun-${process.platform}-${process.arch}`;
installPeers('turbo@2.11.14', `${BUN}@1.5.0`);

function prepare(tool, more) {
  const place = scratch(`cache-${tool}`, more);
  const trace = `${place.base}/trace`;
  const graph = makeGraph({ packages, trace });
  makeMonorepo(place.cwd, { tool, graph, files: FILES_A_PACKAGE });
  return { ...place, trace, graph, samples: {} };
}

const ours = {
  ...prepare('swage'),
  argv: [SWAGE, 'run', 'all', '-c', '4'],
  forget() {
    swage(['daemon', 'stop'], this);
    fs.rmSync(this.env.SWAGE_HOME, { recursive: true, force: true });
  },
};
const theirs = {
  ...prepare('turbo', {
    PATH: `${MODULES}/${BUN}/bin:${process.env.PATH}`,
    TURBO_TELEMETRY_DISABLED: '1',
    DO_NOT_TRACK: '1',
  }),
  argv: [
    `${MODULES}/@turbo/${process.platform}-${process.arch.replace('x64', '64')}/bin/turbo`,
    'run',
    'build',
    '--concurrency=4',
    '--output-logs=errors-only',
  ],
  forget() {
    execSync('rm -rf .turbo packages/*/.turbo', this);
  },
};
// Turborepo starts every task through the package manager, and bun starts much faster than npm.
const manifest = fs.readFileSync(`${theirs.cwd}/package.json`, 'utf8');
write(theirs.cwd, { 'package.json': manifest.replace(/npm@[\d.]+/, 'bun@1.5.0') });
fs.rmSync(`${theirs.cwd}/package-lock.json`);
execFileSync('bun', ['install', '--lockfile-only', '--silent'], { cwd: theirs.cwd, env: theirs.env });
execSync('sync');

const removeOutputs = ({ cwd }) => execSync('rm -rf packages/*/dist', { cwd });
const edit = ({ cwd }) => fs.appendFileSync(`${cwd}/packages/p${packages - 1}/src/f0.js`, `// ${Date.now()}\n`);
const SCENARIOS = [
  {
    name: 'Cold, daemon start included',
    goal: 1.2,
    samples: 1,
    runs: packages,
    before: (peer) => [peer.forget(), removeOutputs(peer)],
  },
  { name: 'Nothing changed', goal: 0.75, samples: 3, runs: 0, before() {} },
  { name: 'One file edited', goal: 0.7, samples: 3, runs: 1, before: edit },
  { name: 'All outputs restored', goal: 1, samples: 1, runs: 0, before: removeOutputs },
];

/** Independent of both runners: each output must be the checksum of what its command reads. */
function assertOutputsRight({ cwd, graph }) {
  const check = ({ name, deps }) =>
    `[ "$(cat ${name}/dist/out.txt)" = "$(cat ${name}/src/* ${deps.map((dep) => `${dep}/dist/out.txt`).join(' ')} | cksum)" ] || exit 1`;
  execFileSync('sh', {
    cwd: `${cwd}/packages`,
    input: graph.map(check).join('\n'),
    env: { PATH: process.env.PATH, LC_ALL: 'C' },
  });
}

let peak = 0;
for (let round = 0; round < rounds; round++) {
  for (const peer of [ours, theirs]) {
    for (const { name, samples, runs, before } of SCENARIOS) {
      for (let sample = 0; sample < samples; sample++) {
        before(peer);
        fs.writeFileSync(peer.trace, '');
        await sleep(300);
        peer.samples[name] = [...(peer.samples[name] ?? []), timed(peer.argv, peer).ms];
        const ran = fs.readFileSync(peer.trace, 'utf8').split('\n').length - 1;
        if (ran !== runs) throw new Error(`${name}: ${peer.argv[0]} ran ${ran} tasks, not ${runs}`);
      }
      if (round === 0) assertOutputsRight(peer);
    }
    if (peer !== ours) continue;
    peak = Math.max(peak, peakMegabytes(ours));
    if (round < rounds - 1) swage(['daemon', 'stop'], ours);
    else await measureLargeOutput();
  }
}

/** In the daemon that holds the whole monorepo: store a 2 GB output, and restore it. */
async function measureLargeOutput() {
  write(ours.cwd, {
    'large.yaml': {
      tasks: { large: { src: ['large.yaml'], generates: ['large'], cmds: ['head -c 2000000000 /dev/zero > large'] } },
    },
  });
  for (const _ of ['store', 'restore']) {
    swage(['large', '--file', 'large.yaml'], ours);
    if (fs.statSync(`${ours.cwd}/large`).size !== 2e9) throw new Error('the large output is not whole');
    fs.rmSync(`${ours.cwd}/large`);
  }
  ours.peakWithLarge = peakMegabytes(ours);
  ours.forget();
  execSync('sync');
}

console.log(`${packages * FILES_A_PACKAGE} files in ${packages} packages, medians of ${rounds} rounds\n`);
printComparison(
  'Swage',
  'Turborepo',
  SCENARIOS.map(({ name, goal }) => [name, ours.samples[name], theirs.samples[name], goal]),
);
console.log(
  `\nThe daemon's peak memory: ${peak} MB; after storing and restoring a 2 GB output: ${ours.peakWithLarge} MB`,
);
