// node test/bench/shop.mjs [rounds] [copies of node_modules]: runs with nothing to do on shop, beside its own Turborepo.
import assert from 'node:assert';
import { execSync } from 'node:child_process';
import fs from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { installedShop, peakMegabytes, printComparison, scratch, swage, timed, write } from './rig.mjs';

const [rounds = 15, copies = 1] = process.argv.slice(2).map(Number);
const SCRIPTS = ['build', 'test', 'lint'];
const TASKS = 15;
const sh = (script, place) => execSync(script, { ...place, stdio: 'ignore' });
const commit = (place) =>
  sh('git init -q && git add -A && git -c user.name=a -c user.email=a@a commit -qm shop', place);

const place = scratch('shop-unchanged', {
  TURBO_TELEMETRY_DISABLED: '1',
  DO_NOT_TRACK: '1',
  npm_config_update_notifier: 'false',
});
sh(`cp -a '${installedShop()}/.' .`, place);
for (let copy = 1; copy < copies; copy++)
  sh(`cp -a '${installedShop()}/node_modules' node_modules/.copy${copy}`, place);
// It gives the results to a second checkout, and changes nothing else.
const shared = {
  imports: ['package.json'],
  caches: { default: { backend: { type: 'local', path: `${place.base}/shared` } } },
};
write(place.cwd, { 'shared.yaml': shared });
commit(place);

function ours(flags, where = place) {
  const { ms, stdout } = swage(['run', ...SCRIPTS, '--json', ...flags], where);
  const scripts = JSON.parse(stdout).tasks.filter(({ name }) => name.startsWith('@shop/'));
  assert.deepEqual(
    scripts.map(({ phase }) => phase),
    Array(TASKS).fill('cached'),
  );
  return ms;
}
const turbo = (where = place) => timed([`${place.cwd}/node_modules/.bin/turbo`, 'run', ...SCRIPTS], where);
function theirs() {
  const { ms, stdout } = turbo();
  assert.match(stdout, new RegExp(`${TASKS} cached, ${TASKS} total`));
  return ms;
}

swage(['run', ...SCRIPTS, '--file', 'shared.yaml'], place);
turbo();
const PEERS = { daemon: () => ours([]), alone: () => ours(['--no-daemon']), turbo: theirs };
const samples = { daemon: [], alone: [], turbo: [] };
// The first rounds compile code and fill the system's caches, for both.
for (let round = -3; round < rounds; round++)
  for (const [name, measure] of Object.entries(PEERS)) {
    await sleep(200);
    const ms = measure();
    if (round >= 0) samples[name].push(ms);
  }
printComparison('Swage', 'Turborepo', [
  ['Nothing changed', samples.daemon, samples.turbo, 1],
  ['The same with `--no-daemon`', samples.alone, samples.turbo, 3.5],
]);
console.log(`\nThe daemon's peak memory: ${peakMegabytes(place)} MB`);
swage(['daemon', 'stop'], place);

const clone = scratch('shop-clone');
sh(`git clone -q '${place.cwd}' .`, clone);
const ms = ours(['--file', 'shared.yaml', '--no-daemon'], clone);
assert.equal(
  fs.readFileSync(`${clone.cwd}/apps/web/dist/index.html`, 'utf8'),
  fs.readFileSync(`${place.cwd}/apps/web/dist/index.html`, 'utf8'),
);
assert.ok(!fs.existsSync(`${clone.cwd}/node_modules`));
console.log(`A fresh clone, with all in the shared cache: ${ms.toFixed(0)} ms, and no node_modules`);
