// test/testbed/testbed run node test/bench/remote.mjs [rounds]: a remote run of one small task, beside an empty Job.
import assert from 'node:assert';
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { printComparison, SWAGE, scratch, swage, timed, write } from './rig.mjs';

if (process.env.SWAGE_TESTBED !== '1') throw new Error('Run this under "test/testbed/testbed run".');
const rounds = Number(process.argv[2] ?? 5);
const namespace = `bench-${process.pid}`;
const place = scratch('remote');
const kubectl = (...args) => timed(['kubectl', '--namespace', namespace, ...args], place).ms;
const image = 'busybox';
const ten = Array.from({ length: 10 }, (_, index) => `t${index}`);
const copy = (name) => ({ image, src: ['in'], generates: [name], cmds: [`cp in ${name}`] });
const read = (name) => fs.readFileSync(path.join(place.cwd, name), 'utf8');

write(place.cwd, {
  'swage.yaml': {
    environments: { default: { kubernetes: { context: 'testbed', namespace } } },
    tasks: Object.fromEntries(['small', ...ten].map((name) => [name, copy(name)])),
  },
});

let edits = 0;
function run({ isEdited }) {
  if (isEdited) write(place.cwd, { in: `edit ${edits++}` });
  fs.rmSync(path.join(place.cwd, 'small'), { force: true });
  const { ms, stdout } = swage(['run', 'small', '--remote', '--json'], place);
  assert.equal(JSON.parse(stdout).tasks[0].phase, isEdited ? 'succeeded' : 'cached');
  assert.equal(read('small'), read('in'));
  return ms;
}

const [jobs, edited, cached] = [[], [], []];
kubectl('create', 'namespace', namespace);
try {
  for (const file of ['role', 'remote'])
    kubectl('apply', '-f', path.join(import.meta.dirname, `../../examples/cluster/${file}.yaml`));
  // So that neither side pays for the pulls, nor for making the store.
  run({ isEdited: true });
  for (let round = 0; round < rounds; round++) {
    swage(['daemon', 'stop'], place);
    await sleep(3000);
    jobs.push(
      kubectl('create', 'job', `empty-${round}`, `--image=${image}`, '--', 'true') +
        kubectl('wait', '--for=condition=complete', `job/empty-${round}`),
    );
    edited.push(run({ isEdited: true }));
    await sleep(3000);
    cached.push(run({ isEdited: false }));
  }
  printComparison('Swage, with its output fetched', 'kubectl, an empty Job', [
    ['A remote run, daemon start included', edited, jobs, 3],
    ['The same, cached', cached, jobs, 3],
  ]);

  const start = performance.now();
  const runs = await Promise.allSettled(
    ten.map((name) => promisify(execFile)(SWAGE, ['run', name, '--remote'], place)),
  );
  const finished = ten.filter((name, index) => runs[index].status === 'fulfilled' && read(name) === read('in'));
  console.log(
    `\nOf ${ten.length} remote runs at once, ${finished.length} succeeded, in ${((performance.now() - start) / 1000).toFixed(1)} s`,
  );
  for (const { reason } of runs) if (reason) console.log(reason.message);
} finally {
  swage(['daemon', 'stop'], place);
  kubectl('delete', 'namespace', namespace, '--wait=false');
  fs.rmSync(place.base, { recursive: true });
}
