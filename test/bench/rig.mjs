// What the benchmarks share. Peers take turns within each round, so that background load hits them alike.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

export const SWAGE = path.resolve(process.env.SWAGE ?? path.join(import.meta.dirname, '../../dist/swage.js'));
export const WORK = path.resolve(process.env.BENCH_WORK ?? path.join(os.tmpdir(), 'swage-bench'));
export const MODULES = path.join(WORK, 'tools/node_modules');

/** The peers are installed beside the scratch data, not in the project. */
export function installPeers(...packages) {
  const missing = packages.filter((spec) => !fs.existsSync(path.join(MODULES, spec.replace(/(.)@.*/, '$1'))));
  if (missing.length)
    execFileSync('npm', ['install', '--prefix', path.dirname(MODULES), '--ignore-scripts', ...missing]);
}

/** `shop/` with its packages, beside the scratch data. The first call needs a registry, which the testbed does not reach. */
export function installedShop() {
  const folder = path.join(WORK, 'shop');
  if (fs.existsSync(path.join(folder, 'node_modules/.package-lock.json'))) return folder;
  if (process.env.SWAGE_TESTBED === '1') throw new Error('Run "node test/bench/install-shop.mjs" first.');
  fs.cpSync(path.join(import.meta.dirname, 'shop'), folder, { recursive: true });
  execFileSync('npm', ['install', '--ignore-scripts', '--no-audit', '--no-fund'], { cwd: folder, stdio: 'inherit' });
  return folder;
}

/** An empty folder, with a private home beside it and few variables. */
export function scratch(name, more = {}) {
  const base = path.join(WORK, name);
  fs.rmSync(base, { recursive: true, force: true });
  const [cwd, home] = ['repo', 'home'].map((part) => path.join(base, part));
  for (const folder of [cwd, home]) fs.mkdirSync(folder, { recursive: true });
  const { PATH, DOCKER_HOST, KUBECONFIG } = process.env;
  const env = { PATH, DOCKER_HOST, KUBECONFIG, HOME: home, SWAGE_HOME: path.join(home, 'swage'), LC_ALL: 'C', ...more };
  return { base, cwd, env };
}

export function write(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    fs.writeFileSync(path.join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
  }
}

/** Runs a program to its end, which must be a success. Gives the time of the whole process, and its stdout. */
export function timed([program, ...args], { cwd, env }) {
  const start = performance.now();
  const { status, stdout, stderr, error } = spawnSync(program, args, {
    cwd,
    env,
    encoding: 'utf8',
    maxBuffer: 2 ** 28,
  });
  if (status !== 0) throw new Error(`${program} ${args.join(' ')} failed: ${error ?? stderr}`);
  return { ms: performance.now() - start, stdout };
}

export const swage = (args, place) => timed([SWAGE, ...args], place);

/** The most that the daemon, with its threads, has held so far. Linux only. */
export function peakMegabytes(place) {
  const { pid } = JSON.parse(swage(['daemon', 'status', '--json'], place).stdout);
  return Math.round(Number(/VmHWM:\s+(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) / 1024);
}

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Rows are `[what, our samples, their samples]`. A fourth item is a ratio that ours should stay within. */
export function printComparison(ours, theirs, rows) {
  console.log(`| | ${ours} | ${theirs} | Ratio |\n|---|---|---|---|`);
  for (const [what, a, b, goal] of rows) {
    const ratio = median(a) / median(b);
    const ms = (samples) => `${median(samples).toFixed(median(samples) < 20 ? 1 : 0)} ms`;
    console.log(`| ${what} | ${ms(a)} | ${ms(b)} | ${ratio.toFixed(2)}${ratio > goal ? `, over ${goal}` : ''} |`);
  }
}
