// test/testbed/testbed run node test/bench/shop-docker.mjs [rounds] [times the files] [imported|written]:
// what shop's node_modules costs tasks on Docker.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { installedShop, peakMegabytes, printComparison, scratch, swage, timed, write } from './rig.mjs';

const [rounds, times] = [Number(process.argv[2] ?? 3), Number(process.argv[3] ?? 1)];
const forms = process.argv[4] ? [process.argv[4]] : ['imported', 'written'];
const IMAGE = 'node:20';
const PACKAGE = 'packages/shared';
const TASKS = Array.from({ length: 15 }, (_, index) => `t${index}`);
const RERUNS_PER_ROUND = 3;
/** It reads the edit and a package, so a stale or missing file shows in what it writes. */
const PROBE = `import fs from 'node:fs';
import { createRequire } from 'node:module';
const text = fs.readFileSync('src/edit.txt', 'utf8') + ' ' + createRequire(import.meta.url)('zod/package.json').version;
if (process.argv[2]) fs.writeFileSync(process.argv[2] + '.out', text);
else process.stdout.write(text);
`;

const shop = installedShop();
const { version } = JSON.parse(fs.readFileSync(path.join(shop, 'node_modules/zod/package.json'), 'utf8'));

function prepare(form) {
  const place = scratch(`shop-docker-${form}`);
  const { cwd, base } = place;
  timed(['cp', '-a', `${shop}/.`, cwd], place);
  // The added files are small, since the testbed's engine keeps its volumes in memory.
  const entries = times > 1 ? fs.readdirSync(`${shop}/node_modules`, { recursive: true, withFileTypes: true }) : [];
  const names = entries
    .filter((each) => each.isFile())
    .map((each) => path.relative(shop, `${each.parentPath}/${each.name}`));
  for (let copy = 1; copy < times; copy++)
    write(`${cwd}/node_modules/more-${copy}`, Object.fromEntries(names.map((name) => [name, `// ${copy} ${name}\n`])));

  const each = (value) => Object.fromEntries(TASKS.map((name) => [name, value(name)]));
  write(cwd, { [`${PACKAGE}/probe.mjs`]: PROBE, [`${PACKAGE}/src/edit.txt`]: '' });
  fs.appendFileSync(`${cwd}/.gitignore`, '*.out\n');
  if (form === 'imported') {
    const manifest = JSON.parse(fs.readFileSync(`${cwd}/${PACKAGE}/package.json`, 'utf8'));
    const overrides = TASKS.map((name) => [`@shop/shared:${name}`, { image: IMAGE, generates: [`${name}.out`] }]);
    write(cwd, {
      [`${PACKAGE}/package.json`]: { ...manifest, scripts: each((name) => `node probe.mjs ${name}`) },
      'swage.yaml': { imports: ['package.json'], tasks: Object.fromEntries(overrides) },
    });
    return { place, nameOf: (name) => `@shop/shared:${name}` };
  }
  fs.renameSync(`${cwd}/node_modules`, `${base}/packages`);
  const install = { src: ['package-lock.json'], generates: ['node_modules'], cmds: ['mv ../packages node_modules'] };
  const tasks = each((name) => ({
    image: IMAGE,
    deps: ['install'],
    src: [`${PACKAGE}/src`, `${PACKAGE}/probe.mjs`],
    generates: [`${PACKAGE}/${name}.out`],
    cmds: [`cd ${PACKAGE} && node probe.mjs ${name}`],
  }));
  write(cwd, { 'swage.yaml': { tasks: { install, ...tasks } } });
  swage(['install'], place);
  return { place, nameOf: (name) => name };
}

async function measure(form) {
  const { place, nameOf } = prepare(form);
  const { cwd } = place;
  const docker = (...args) => timed(['docker', ...args], place);
  const listed = (...args) =>
    docker(...args, '-q', '--filter', `label=swage.dev/workspace-path=${cwd}`)
      .stdout.split('\n')
      .filter(Boolean);
  const volume = `swage-bench-${randomUUID()}`;
  const edit = () => {
    const text = randomUUID();
    fs.writeFileSync(`${cwd}/${PACKAGE}/src/edit.txt`, text);
    return `${text} ${version}`;
  };
  const written = (name) => fs.readFileSync(`${cwd}/${PACKAGE}/${name}.out`, 'utf8');

  /** As between a user's edits: what Swage does after a run must fall into no one's time. */
  async function settled(ms) {
    for (let before, tries = 0; tries < 20; tries++) {
      await sleep(400);
      const now = docker(
        'ps',
        '-a',
        '--format={{.Names}} {{.State}}',
        '--filter',
        `label=swage.dev/workspace-path=${cwd}`,
      ).stdout;
      if (now === before) break;
      before = now;
    }
    return ms;
  }
  function run(name) {
    const expected = edit();
    const { ms } = swage([nameOf(name)], place);
    assert.equal(written(name), expected);
    return settled(ms);
  }
  function sandbox() {
    const expected = edit();
    const command = ['sh', '-c', `cd '${cwd}/${PACKAGE}' && node probe.mjs`];
    const { ms, stdout } = swage(['shell', nameOf('t0'), '--sandbox', '--', ...command], place);
    assert.equal(stdout, expected);
    return ms;
  }
  function runMounted() {
    const expected = edit();
    const { ms } = docker(
      'run',
      '--rm',
      '-v',
      `${cwd}:${cwd}`,
      '-w',
      `${cwd}/${PACKAGE}`,
      IMAGE,
      'sh',
      '-c',
      'node probe.mjs peer',
    );
    assert.equal(written('peer'), expected);
    return ms;
  }
  function runCopied() {
    const expected = edit();
    docker('volume', 'rm', '-f', volume);
    const inside = `tar x && cd ${PACKAGE} && node probe.mjs`;
    const line = `tar c node_modules ${PACKAGE} | docker run --rm -i -v ${volume}:/w -w /w ${IMAGE} sh -c '${inside}'`;
    const { ms, stdout } = timed(['sh', '-c', line], place);
    assert.equal(stdout, expected);
    return ms;
  }
  function megabytesOf(volumes) {
    const mounts = volumes.flatMap((name) => ['-v', `${name}:/v/${name}:ro`]);
    return Number.parseInt(docker('run', '--rm', ...mounts, IMAGE, 'du', '-sk', '/v').stdout, 10) / 1024;
  }
  function emptyEngine() {
    swage(['daemon', 'stop'], place);
    const volumes = listed('volume', 'ls');
    if (volumes.length) docker('volume', 'rm', ...volumes);
  }

  const [first, copied, rerun, second, sandboxes, mounted] = [[], [], [], [], [], []];
  try {
    let peak = 0;
    for (let round = 0; round < rounds; round++) {
      emptyEngine();
      // An install by hand has never been read. A written one was, when its task ran.
      if (form === 'imported') fs.rmSync(place.env.SWAGE_HOME, { recursive: true, force: true });
      copied.push(runCopied());
      first.push(await run('t0'));
      for (let again = 1; again <= RERUNS_PER_ROUND; again++) {
        mounted.push(runMounted());
        rerun.push(await run('t0'));
        second.push(await run(TASKS[again]));
        sandboxes.push(sandbox());
      }
      peak = Math.max(peak, peakMegabytes(place));
    }
    const expected = edit();
    swage(TASKS.map(nameOf), place);
    for (const name of TASKS) assert.equal(written(name), expected);
    peak = Math.max(peak, peakMegabytes(place));
    swage(['daemon', 'stop'], place);
    // A merged volume only shows the others.
    const ours = megabytesOf(listed('volume', 'ls').filter((name) => !name.endsWith('-merged')));
    const one = megabytesOf([volume]);

    console.log(`\nThe install is ${form}, with ${times} times the files. The daemon held at most ${peak} MB.\n`);
    printComparison('Swage', 'docker run', [
      ['Rerun after one edit', rerun, mounted, 1],
      ["A second task's first run", second, mounted, 3],
      ['A sandbox', sandboxes, mounted, 3],
      ['The very first run, beside a tar piped in', first, copied, 1.3],
    ]);
    const ratio = `${(ours / one).toFixed(2)}${ours / one > 1.3 ? ', over 1.3' : ''}`;
    console.log(`| Disk for 15 tasks, beside one copy | ${ours.toFixed(0)} MB | ${one.toFixed(0)} MB | ${ratio} |`);
  } finally {
    emptyEngine();
    docker('volume', 'rm', '-f', volume);
  }
}

for (const form of forms) await measure(form);
