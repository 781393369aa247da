// node test/bench/shop-files.mjs [rounds] [copies]: a real node_modules stored, restored, archived and cleaned, beside
// cp, tar and rm. With 10 copies it has ten times the files. Linux only.
import { execFileSync, spawn } from 'node:child_process';
import { hash } from 'node:crypto';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { installedShop, peakMegabytes, printComparison, SWAGE, scratch, swage, WORK, write } from './rig.mjs';

const [rounds = 3, copies = 1] = process.argv.slice(2).map(Number);
const MS_A_TICK = 10;

const original = originalOf(copies);
const expected = digestOf(original);
const place = scratch('shop-files');
const [modules, theirs, ready, stored, tarball] = ['repo/node_modules', 'theirs', 'ready', 'stored', 'theirs.tgz'].map(
  (name) => path.join(place.base, name),
);
// The command takes no time, so a run of it is all storing.
const install = { src: ['lock'], generates: ['node_modules'], cmds: [`mv ${ready} node_modules`] };
write(place.cwd, { 'swage.yaml': { tasks: { install } }, lock: '' });

const ROWS = {
  store: ['Store node_modules, beside `cp -a`'],
  archive: ['`swage store`, beside `tar c \\| gzip -1`'],
  restore: ['Restore node_modules, beside `cp -a`', 1.5],
  clean: ['`swage clean`, beside `rm -rf`'],
  unpack: ['`swage restore` with an empty cache, beside `tar xz`'],
  trash: ['`swage clean` of one installed by hand, beside `rm -rf`'],
};
const samples = Object.fromEntries(Object.keys(ROWS).map((row) => [row, { ours: [], theirs: [] }]));
const [slowest, peaks] = [{}, {}];
let daemon;

for (let round = 0; round < rounds; round++) {
  remove(place.env.SWAGE_HOME, stored);
  startDaemon();

  await peer('store', `cp -a ${original} ${ready}`);
  check((await ours('store', 'install')).tasks[0].phase === 'succeeded', 'the task did not run');
  check(JSON.parse(swage(['cache', 'ls', '--json'], place).stdout).entries[0].files === expected.files, 'not stored');

  await peer('archive', `tar -C ${original} -c . | gzip -1 > ${tarball}`);
  check((await ours('archive', 'store', stored)).tasks.length === 1, 'nothing was archived');

  remove(modules);
  await peer('restore', `cp -a ${original} ${theirs}`);
  check((await ours('restore', 'install')).tasks[0].reason.startsWith('restored'), 'the task was not restored');
  checkWhole(modules);

  await peer('clean', `rm -rf ${theirs}`);
  await ours('clean', 'clean');
  check(!fs.existsSync(modules) && !trashed().length, 'the clean left files');

  forget();
  await peer('unpack', `mkdir ${theirs} && tar -C ${theirs} -xzf ${tarball}`);
  check((await ours('unpack', 'restore', stored)).tasks.length === 1, 'the archive was not restored');
  checkWhole(modules);

  forget();
  await peer('trash', `rm -rf ${theirs}`);
  await ours('trash', 'clean');
  check(!fs.existsSync(modules), 'the clean left files');
  checkWhole(path.join(trashed()[0], 'node_modules'));
  swage(['daemon', 'stop'], place);
}
remove(place.base);

console.log(`${expected.files} files, medians of ${rounds} rounds`);
for (const [measure, title] of [
  ['ms', 'By the clock'],
  ['cpuMs', 'Processor time'],
]) {
  const of = (some) => some.map((sample) => sample[measure]);
  console.log(`\n${title}\n`);
  printComparison(
    'Swage',
    'Peer',
    Object.entries(ROWS).map(([row, [what, goal]]) => [
      what,
      of(samples[row].ours),
      of(samples[row].theirs),
      measure === 'ms' ? goal : undefined,
    ]),
  );
}
console.log("\n| | The daemon's slowest answer | Its peak memory |\n|---|---|---|");
for (const [row, [what]] of Object.entries(ROWS))
  console.log(`| ${what.split(',')[0]} | ${slowest[row].toFixed(0)} ms | ${peaks[row]} MB |`);

/** Each further copy has a line added to every file, so that the cache cannot share their contents. */
function originalOf(count) {
  const one = path.join(installedShop(), 'node_modules');
  const folder = count === 1 ? one : path.join(WORK, `node_modules-${count}`);
  if (fs.existsSync(folder)) return folder;
  const partial = `${folder}.partial`;
  remove(partial);
  execFileSync('cp', ['-a', one, partial]);
  for (let copy = 1; copy < count; copy++) {
    execFileSync('cp', ['-a', one, path.join(partial, `copy${copy}`)]);
    for (const [file, stats] of walk(path.join(partial, `copy${copy}`)))
      if (stats.isFile()) fs.appendFileSync(file, `\n${copy}`);
  }
  fs.renameSync(partial, folder);
  return folder;
}

function* walk(folder) {
  for (const name of fs.readdirSync(folder).sort()) {
    const file = path.join(folder, name);
    const stats = fs.lstatSync(file);
    yield [file, stats];
    if (stats.isDirectory()) yield* walk(file);
  }
}

/** Of every name, mode, link and byte. */
function digestOf(folder) {
  let [digest, files] = ['', 0];
  for (const [file, stats] of walk(folder)) {
    if (stats.isFile()) files++;
    const content = stats.isFile() ? hash('sha1', fs.readFileSync(file)) : stats.isDirectory() || fs.readlinkSync(file);
    digest = hash('sha1', [digest, file.slice(folder.length), stats.mode, content].join('\0'));
  }
  return { digest, files };
}

function check(isSo, otherwise) {
  if (!isSo) throw new Error(otherwise);
}

function checkWhole(folder) {
  check(digestOf(folder).digest === expected.digest, `${folder} differs from the original`);
}

function remove(...paths) {
  execFileSync('rm', ['-rf', ...paths]);
}

function trashed() {
  const trash = path.join(place.env.SWAGE_HOME, 'trash');
  return fs.existsSync(trash) ? fs.readdirSync(trash).map((name) => path.join(trash, name)) : [];
}

function startDaemon() {
  swage(['ls'], place);
  daemon = JSON.parse(swage(['daemon', 'status', '--json'], place).stdout);
}

/** As on another machine. */
function forget() {
  swage(['daemon', 'stop'], place);
  remove(place.env.SWAGE_HOME);
  startDaemon();
}

/** Of this process's ended children, and of the daemon. */
function cpuMs({ withDaemon }) {
  const ticks = (pid, first) => {
    const fields = fs.readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ');
    return Number(fields[first]) + Number(fields[first + 1]);
  };
  return MS_A_TICK * (ticks('self', 13) + (withDaemon ? ticks(daemon.pid, 11) : 0));
}

/** Nobody pays for writing out what the one before has left in memory. */
async function measure([program, ...args], options) {
  execFileSync('sync', ['-f', place.base]);
  const stopAsking = options.withDaemon && keepAsking();
  const [start, cpuAtStart] = [performance.now(), cpuMs(options)];
  const child = spawn(program, args, { ...place, stdio: ['ignore', 'pipe', 'pipe'] });
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  const sample = { ms: performance.now() - start, cpuMs: cpuMs(options) - cpuAtStart };
  check(code === 0, `${args.join(' ')} failed: ${stderr}`);
  return { ...sample, stdout, slowestMs: stopAsking && (await stopAsking()) };
}

async function peer(row, command) {
  samples[row].theirs.push(await measure(['sh', '-c', command], { withDaemon: false }));
}

async function ours(row, ...args) {
  // The peak counts from here, with all that the daemon still holds.
  fs.writeFileSync(`/proc/${daemon.pid}/clear_refs`, '5');
  const sample = await measure([SWAGE, ...args, '--json'], { withDaemon: true });
  samples[row].ours.push(sample);
  slowest[row] = Math.max(slowest[row] ?? 0, sample.slowestMs);
  peaks[row] = Math.max(peaks[row] ?? 0, peakMegabytes(place));
  return JSON.parse(sample.stdout);
}

/** Returns the function that stops it, and gives the longest wait for an answer. */
function keepAsking() {
  const stream = net.connect(daemon.socket);
  let [isStopped, longest] = [false, 0];
  const asking = (async () => {
    for (let id = 1; !isStopped; id++) {
      const start = performance.now();
      stream.write(`${JSON.stringify({ jsonrpc: '2.0', id, method: 'daemon.status', params: {} })}\n`);
      await once(stream, 'data');
      longest = Math.max(longest, performance.now() - start);
      await sleep(25);
    }
    stream.end();
    return longest;
  })();
  return () => {
    isStopped = true;
    return asking;
  };
}
