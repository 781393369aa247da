// test/testbed/testbed run node test/bench/sandbox.mjs [rounds]: a command in an open sandbox, beside docker's and
// kubectl's own exec in the same container. Each is timed as a whole process.
import { setTimeout as sleep } from 'node:timers/promises';
import { printComparison, scratch, swage, timed, write } from './rig.mjs';

if (process.env.SWAGE_TESTBED !== '1') throw new Error('Run this under "test/testbed/testbed run".');
const rounds = Number(process.argv[2] ?? 9);
const namespace = `bench-${process.pid}`;
const place = scratch('sandbox');
const kubectl = ['kubectl', '--namespace', namespace];
const command = ['echo', 'done'];
const GOAL = 2;
/** Longer than the lull after which a sandbox's files are saved, so that neither side pays for the other's work. */
const PAUSE_MS = 2500;
const BURST = 5;

write(place.cwd, {
  ...Object.fromEntries(
    Array.from({ length: 1000 }, (_, index) => [`src/f${index}.js`, `export const v = ${index};\n`]),
  ),
  'swage.yaml': {
    environments: { cluster: { kubernetes: { context: 'testbed', namespace } } },
    tasks: { work: { image: 'busybox', src: ['src'], cmds: ['true'] } },
  },
});

async function compare(name, flags, peerOf) {
  swage(['sandbox', 'create', 'work', '--name', name, ...flags], place);
  try {
    const sides = [() => swage(['sandbox', 'exec', name, '--', ...command], place), peerOf()];
    const [first, following] = [sides.map(() => []), sides.map(() => [])];
    for (let round = 0; round < rounds; round++)
      for (const [side, run] of sides.entries()) {
        await sleep(PAUSE_MS);
        for (let index = 0; index < BURST; index++) {
          const { ms, stdout } = run();
          if (stdout !== 'done\n') throw new Error(`the command printed ${JSON.stringify(stdout)}`);
          (index ? following : first)[side].push(ms);
        }
      }
    return [
      [`${name}, after a pause`, ...first, GOAL],
      [`${name}, back to back`, ...following, GOAL],
    ];
  } finally {
    swage(['sandbox', 'rm', name], place);
  }
}

const firstLineOf = (words) => timed(words, place).stdout.split('\n')[0];
const ofSandbox = 'swage.dev/kind=sandbox';
timed([...kubectl, 'create', 'namespace', namespace], place);
try {
  printComparison('swage sandbox exec', 'docker exec, kubectl exec', [
    ...(await compare('Docker', [], () => {
      const id = firstLineOf([
        'docker',
        'ps',
        '-q',
        '-f',
        `label=${ofSandbox}`,
        '-f',
        `label=swage.dev/workspace-path=${place.cwd}`,
      ]);
      return () => timed(['docker', 'exec', '-i', id, ...command], place);
    })),
    ...(await compare('Cluster', ['--env', 'cluster'], () => {
      const pod = firstLineOf([...kubectl, 'get', 'pods', '-l', ofSandbox, '-o', 'name']);
      return () => timed([...kubectl, 'exec', '-i', pod, '--', ...command], place);
    })),
  ]);
} finally {
  swage(['daemon', 'stop'], place);
  timed([...kubectl, 'delete', 'namespace', namespace, '--wait=false'], place);
}
