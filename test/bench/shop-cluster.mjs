// test/testbed/testbed run node test/bench/shop-cluster.mjs [rounds] [10]: tasks with a real node_modules on the
// cluster, beside an empty Job by kubectl. With `10`, node_modules has ten times the files.
import assert from 'node:assert';
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { installedShop, median, peakMegabytes, printComparison, scratch, swage, timed, write } from './rig.mjs';

if (process.env.SWAGE_TESTBED !== '1') throw new Error('Run this under "test/testbed/testbed run".');
const rounds = Number(process.argv[2] ?? 5);
const times = Number(process.argv[3] ?? 1);
const namespace = `bench-${process.pid}`;
const image = 'node:20';
const place = scratch('shop-cluster');
const kubectl = (...args) => timed(['kubectl', '--namespace', namespace, ...args], place).ms;
const inShop = (name) => path.join(place.cwd, name);

execFileSync('cp', ['-a', `${installedShop()}/.`, place.cwd]);
const packages = fs.readdirSync(inShop('node_modules')).map((name) => inShop(`node_modules/${name}`));
for (let copy = 1; copy < times; copy++) {
  fs.mkdirSync(inShop(`node_modules/copy-${copy}`));
  execFileSync('cp', ['-a', ...packages, inShop(`node_modules/copy-${copy}`)]);
}
const { version } = JSON.parse(fs.readFileSync(inShop('node_modules/zod/package.json'), 'utf8'));

// The first is edited and run again. Each of the others, in another package, has its first run in one round.
const tasks = Array.from({ length: rounds + 1 }, (_, index) => ({
  name: `t${index}`,
  member: index ? 'client' : 'shared',
  script: `node src/stamp.cjs t${index}.txt`,
}));
const stamp = (text) =>
  `require('fs').writeFileSync(process.argv[2], '${text} ' + require('../../../node_modules/zod/package.json').version);\n`;
const environments = { default: { kubernetes: { context: 'testbed', namespace } } };

const FORMS = {
  written() {
    const install = { src: ['package-lock.json'], generates: ['node_modules'], cmds: ['test -d node_modules'] };
    const definitions = tasks.map(({ name, member, script }) => [
      name,
      {
        image,
        deps: ['install'],
        src: [`packages/${member}/src`],
        generates: [`packages/${member}/${name}.txt`],
        cmds: [`cd packages/${member} && ${script}`],
      },
    ]);
    write(place.cwd, { 'swage.yaml': { environments, tasks: { install, ...Object.fromEntries(definitions) } } });
    return ({ name }) => name;
  },
  imported() {
    const nameOf = ({ name, member }) => `@shop/${member}:${name}`;
    for (const { name, member, script } of tasks) {
      const file = `packages/${member}/package.json`;
      const manifest = JSON.parse(fs.readFileSync(inShop(file), 'utf8'));
      write(place.cwd, { [file]: { ...manifest, scripts: { ...manifest.scripts, [name]: script } } });
    }
    const overrides = tasks.map((task) => [nameOf(task), { image, generates: [`${task.name}.txt`] }]);
    write(place.cwd, {
      'swage.yaml': { imports: ['package.json'], environments, tasks: Object.fromEntries(overrides) },
    });
    return nameOf;
  },
};

let edits = 0;
/** Of the last run: the milliseconds of each kind of span. */
let profile;
function editAndRun(task, nameOf) {
  const text = `edit ${edits++}`;
  write(place.cwd, { [`packages/${task.member}/src/stamp.cjs`]: stamp(text) });
  const { ms, stdout } = swage(['run', nameOf(task), '--json'], place);
  const run = JSON.parse(stdout);
  profile = { 'outside the run': ms - run.durationMs };
  for (const { kind, detail, durationMs } of run.tasks.flatMap(({ spans }) => spans ?? [])) {
    const what = kind === 'syncing' ? `${kind} ${detail}` : kind;
    profile[what] = (profile[what] ?? 0) + durationMs;
  }
  assert.equal(fs.readFileSync(inShop(`packages/${task.member}/${task.name}.txt`), 'utf8'), `${text} ${version}`);
  return ms;
}

const [rows, peaks, notes] = [[], [], []];
kubectl('create', 'namespace', namespace);
try {
  for (const [form, define] of Object.entries(FORMS)) {
    const nameOf = define();
    const [jobs, second, again, profiles] = [[], [], [], []];
    const first = editAndRun(tasks[0], nameOf);
    for (const [round, task] of tasks.slice(1).entries()) {
      const job = `empty-${form}-${round}`;
      jobs.push(
        kubectl('create', 'job', job, `--image=${image}`, '--', 'true') +
          kubectl('wait', '--for=condition=complete', `job/${job}`),
      );
      second.push(editAndRun(task, nameOf));
      for (let sample = 0; sample < 3; sample++) {
        await sleep(500);
        again.push(editAndRun(tasks[0], nameOf));
        profiles.push(profile);
      }
    }
    rows.push(
      [`Rerun after one edit, ${form}`, again, jobs, 0.2],
      [`A second task's first run, ${form}`, second, jobs, 1.5],
      [`The very first run, ${form}`, [first], jobs],
    );
    const parts = Object.keys(profile).map(
      (what) => `${what} ${median(profiles.map((each) => each[what] ?? 0)).toFixed(0)}`,
    );
    notes.push(`A rerun, ${form}, in ms: ${parts.join(', ')}`);
    peaks.push(`${peakMegabytes(place)} MB ${form}`);
    swage(['daemon', 'stop'], place);
  }
  printComparison('Swage', 'kubectl, an empty Job', rows);
  console.log(`\n${notes.join('\n')}\nThe daemon's peak memory: ${peaks.join(', ')}`);
} finally {
  swage(['daemon', 'stop'], place);
  kubectl('delete', 'namespace', namespace, '--wait=false');
  fs.rmSync(place.base, { recursive: true });
}
