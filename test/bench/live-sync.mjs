// test/testbed/testbed run node test/bench/live-sync.mjs [rounds]: shop's servers in pods, following edits.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import readline from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { installedShop, printComparison, SWAGE, scratch, swage, timed, write } from './rig.mjs';

if (process.env.SWAGE_TESTBED !== '1') throw new Error('Run this under "test/testbed/testbed run".');
const rounds = Number(process.argv[2] ?? 15);
const shop = installedShop();
const namespace = `bench-${process.pid}`;
const place = scratch('live-sync');
const at = (name) => path.join(place.cwd, name);
const kubectl = (...args) => timed(['kubectl', '--namespace', namespace, ...args], place);
const [API, WEB] = [23273, 25273];
const PATIENCE_MS = 240_000;

function layOutShop() {
  const filter = (source) => source !== path.join(shop, 'node_modules');
  fs.cpSync(shop, place.cwd, { recursive: true, filter });
  // Rollup's addon needs a library that the testbed's small Node image lacks.
  const [, library] = /librt\.so\.1 .*=> (.*)/.exec(timed(['/sbin/ldconfig', '-p'], place).stdout);
  fs.cpSync(library, at('libraries/librt.so.1'), { dereference: true });
  const build = (folder, deps) => ({
    deps,
    src: ['src', 'package.json', 'tsconfig.json'].map((name) => `${folder}/${name}`).concat('tsconfig.base.json'),
    generates: [`${folder}/dist`, `${folder}/tsconfig.tsbuildinfo`],
    cmds: [`node_modules/.bin/tsc -p ${folder}`],
  });
  const server = { image: 'node:20', continuous: true };
  write(place.cwd, {
    'swage.yaml': {
      environments: { default: { kubernetes: { context: 'testbed', namespace } } },
      services: { redis: { image: 'redis:7', ports: ['26379:6379'], healthcheck: { cmd: 'redis-cli ping' } } },
      tasks: {
        install: { src: ['package.json'], generates: ['node_modules'], cmds: [`cp -a '${shop}/node_modules' .`] },
        shared: build('packages/shared', ['install']),
        client: build('packages/client', ['shared']),
        ui: build('packages/ui', ['shared']),
        server: build('apps/api', ['shared']),
        api: {
          ...server,
          deps: ['server'],
          needs: ['redis'],
          ports: [`${API}:3273`],
          envs: { REDIS_URL: 'redis://redis:6379' },
          cmds: ['node --watch apps/api/dist/index.js'],
        },
        web: {
          ...server,
          deps: ['client', 'ui'],
          src: ['apps/web', 'libraries'],
          ports: [`${WEB}:5273`],
          envs: { LD_LIBRARY_PATH: at('libraries') },
          cmds: ['node node_modules/vite/bin/vite.js apps/web --host 0.0.0.0 --port 5273'],
        },
      },
    },
  });
}

/** Gives the time that it took, in seconds. */
async function until(what, isSo) {
  const start = performance.now();
  while (!(await isSo())) {
    if (/ failed: /.test(output) || performance.now() - start > PATIENCE_MS) throw new Error(`No ${what}:\n${output}`);
    await sleep(1000);
  }
  return ((performance.now() - start) / 1000).toFixed(1);
}

const textAt = (port, url) =>
  fetch(`http://127.0.0.1:${port}${url}`, { signal: AbortSignal.timeout(10_000) })
    .then((response) => response.text())
    .catch(() => '');

async function bothServe(banner) {
  const shared = `/@fs${at('packages/shared/dist/index.js')}`;
  const texts = await Promise.all([textAt(API, '/'), textAt(WEB, shared)]);
  return texts.every((text) => new RegExp(`banner\\W+${banner}`, 'i').test(text));
}

const workloads = () => JSON.parse(swage(['ps', '--json'], place).stdout).workloads;
const podIds = () =>
  String(
    workloads()
      .map(({ id }) => id)
      .sort(),
  );

/** A program in the pod prints the file's last line whenever it changes, so a time includes that line's way back. */
async function timeSaves(pod) {
  const file = at('apps/web/src/main.tsx');
  const script = `const [, file] = process.argv;
    fs.watch(path.dirname(file), (_, name) =>
      name === path.basename(file) && console.log(fs.readFileSync(file, 'utf8').split('\\n').at(-1)));
    process.stdin.on('end', process.exit).resume();
    console.log('watching');`;
  const exec = ['--namespace', namespace, 'exec', '-i', pod, '-c', 'main', '--', 'node', '-e', script, file];
  const reporter = spawn('kubectl', exec, { ...place, timeout: PATIENCE_MS, stdio: ['pipe', 'pipe', 'inherit'] });
  const lines = readline.createInterface({ input: reporter.stdout })[Symbol.asyncIterator]();
  async function untilLine(wanted) {
    for (let line = await lines.next(); line.value !== wanted; line = await lines.next())
      if (line.done) throw new Error(`The pod never had "${wanted}":\n${output}`);
  }
  await untilLine('watching');
  const [saves, copies] = [[], []];
  for (let round = 0; round < rounds; round++) {
    await sleep(1000);
    const start = performance.now();
    fs.appendFileSync(file, `\n// edit ${round}`);
    await untilLine(`// edit ${round}`);
    saves.push(performance.now() - start);
    await sleep(1000);
    copies.push(kubectl('cp', '-c', 'main', file, `${pod}:/tmp/copy`).ms);
  }
  reporter.stdin.end();
  kubectl('exec', pod, '-c', 'main', '--', 'cmp', file, '/tmp/copy');
  return [saves, copies];
}

function timeBurst(pod, word) {
  const names = Array.from({ length: 5000 }, (_, index) => `apps/web/src/burst/${index % 50}/${index}.ts`);
  write(place.cwd, Object.fromEntries(names.map((name) => [name, `// ${word} ${name}\n`.repeat(20)])));
  const sum = `cd '${at('apps/web/src')}'; find . -type f | sort | xargs md5sum 2>&1 | md5sum`;
  const wanted = execFileSync('sh', ['-c', sum], { ...place, encoding: 'utf8' });
  return until('whole burst', () => kubectl('exec', pod, '-c', 'main', '--', 'sh', '-c', sum).stdout === wanted);
}

layOutShop();
kubectl('create', 'namespace', namespace);
let output = '';
const watch = spawn(SWAGE, ['run', 'api', 'web', '--watch'], place);
const ended = once(watch, 'exit');
for (const stream of [watch.stdout, watch.stderr]) stream.on('data', (data) => (output += data));
try {
  const started = await until('answer from both servers', () => bothServe('v1'));
  const pods = podIds();
  const pod = workloads().find(({ name }) => name === 'web').id;
  const files = kubectl('exec', pod, '-c', 'main', '--', 'sh', '-c', `find '${at('node_modules')}' -type f | wc -l`);
  console.log(`Both servers answer after ${started} s, with ${files.stdout.trim()} files of node_modules in a pod\n`);

  printComparison('Swage', 'kubectl cp', [['From a save until the pod has it', ...(await timeSaves(pod)), 1]]);

  console.log(`\n5,000 new files are whole in the pod after ${await timeBurst(pod, 'new')} s`);
  console.log(`5,000 changed files are whole in the pod after ${await timeBurst(pod, 'changed')} s`);

  const shared = at('packages/shared/src/index.ts');
  for (const banner of ['v2', 'v3']) {
    fs.writeFileSync(shared, fs.readFileSync(shared, 'utf8').replace(/'v\d'/, `'${banner}'`));
    const seconds = await until(`${banner} from both servers`, () => bothServe(banner));
    console.log(`An edit to the shared package shows in both servers after ${seconds} s, its build included`);
  }
  if (podIds() !== pods) throw new Error(`A pod was replaced:\n${output}`);
} finally {
  watch.kill('SIGINT');
  await ended;
  swage(['daemon', 'stop'], place);
  kubectl('delete', 'namespace', namespace, '--wait=false');
  fs.rmSync(place.base, { recursive: true });
}
