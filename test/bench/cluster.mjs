// test/testbed/testbed run node test/bench/cluster.mjs [rounds]: a task on the cluster, beside an empty Job by kubectl.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { peakMegabytes, printComparison, scratch, swage, timed, write } from './rig.mjs';

if (process.env.SWAGE_TESTBED !== '1') throw new Error('Run this under "test/testbed/testbed run".');
const rounds = Number(process.argv[2] ?? 5);
const namespace = `bench-${process.pid}`;
const place = scratch('cluster');
const kubectl = (...args) => timed(['kubectl', '--namespace', namespace, ...args], place).ms;
const image = 'busybox';
const many = Array.from({ length: 20 }, (_, index) => `t${index}`);

write(place.cwd, {
  ...Object.fromEntries(
    Array.from({ length: 1000 }, (_, index) => [`src/f${index}.js`, `export const v = ${index};\n`.repeat(24)]),
  ),
  'swage.yaml': {
    environments: { default: { kubernetes: { context: 'testbed', namespace } } },
    tasks: {
      sum: { image, src: ['src'], generates: ['sum.txt'], cmds: ['cat src/* | md5sum > sum.txt'] },
      large: {
        image,
        generates: ['large'],
        cmds: ['mkdir large; cd large; head -c 500000000 /dev/urandom > data; md5sum data > sum'],
      },
      ...Object.fromEntries(many.map((name) => [name, { image, generates: [name], cmds: [`echo ${name} > ${name}`] }])),
    },
  },
});

let edits = 0;
function editAndRun() {
  fs.appendFileSync(`${place.cwd}/src/f0.js`, `// ${edits++}\n`);
  const { ms } = swage(['run', 'sum'], place);
  execFileSync('sh', ['-c', 'cat src/* | md5sum | cmp - sum.txt'], place);
  return ms;
}

const [jobs, first, warm] = [[], [], []];
kubectl('create', 'namespace', namespace);
try {
  // So that neither side pays for the pull.
  editAndRun();
  for (let round = 0; round < rounds; round++) {
    swage(['daemon', 'stop'], place);
    await sleep(2000);
    jobs.push(
      kubectl('create', 'job', `empty-${round}`, `--image=${image}`, '--', 'true') +
        kubectl('wait', '--for=condition=complete', `job/empty-${round}`),
    );
    first.push(editAndRun());
    for (let sample = 0; sample < 3; sample++) {
      await sleep(500);
      warm.push(editAndRun());
    }
  }
  printComparison('Swage, 1,000 sources', 'kubectl, an empty Job', [
    ['First run, daemon start included', first, jobs, 1.5],
    ['One file edited', warm, jobs, 0.25],
  ]);

  const before = peakMegabytes(place);
  const large = swage(['run', 'large'], place).ms;
  execFileSync('md5sum', ['--check', 'sum'], { cwd: `${place.cwd}/large` });
  console.log(
    `\nA 500 MB output came back intact in ${(large / 1000).toFixed(1)} s; the daemon's peak memory went from ${before} to ${peakMegabytes(place)} MB`,
  );
  const { ms, stdout } = swage(['run', ...many, '-c', '0', '--json'], place);
  const succeeded = JSON.parse(stdout).tasks.filter(
    ({ name, phase }) => phase === 'succeeded' && fs.existsSync(`${place.cwd}/${name}`),
  );
  console.log(`Of ${many.length} tasks at once, ${succeeded.length} succeeded, in ${(ms / 1000).toFixed(1)} s`);
} finally {
  swage(['daemon', 'stop'], place);
  kubectl('delete', 'namespace', namespace, '--wait=false');
  fs.rmSync(place.base, { recursive: true });
}
