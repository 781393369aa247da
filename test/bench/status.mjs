// node test/bench/status.mjs: from a save until an editor has the new status, with 2,000 tasks, and what idling costs.
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import readline from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { makeGraph } from './make-monorepo.mjs';
import { peakMegabytes, printComparison, scratch, swage, write } from './rig.mjs';

const PACKAGES = 500;
const FILES = 20;
const SAMPLES = Number(process.env.SAMPLES ?? 7);
const IDLE_SECONDS = 20;

const place = scratch('status');
const graph = makeGraph({ packages: PACKAGES });
const buildFileOf = ({ deps }, command = 'true') => {
  const check = { deps: ['build'], src: ['src'], cmds: [command] };
  const build = { deps: deps.map((dep) => `${dep}:build`), src: ['src'], generates: ['out'], cmds: ['cat src/* >out'] };
  return {
    references: Object.fromEntries(deps.map((dep) => [dep, `../${dep}`])),
    tasks: { build, test: check, types: check, lint: { src: ['src'], cmds: ['true'] } },
  };
};
write(place.cwd, { 'swage.yaml': { references: Object.fromEntries(graph.map(({ name }) => [name, name])) } });
for (const each of graph) {
  const sources = Array.from({ length: FILES }, (_, index) => [`src/${index}.ts`, `${each.name} ${index}\n`]);
  write(path.join(place.cwd, each.name), { 'swage.yaml': buildFileOf(each), ...Object.fromEntries(sources) });
}
swage(['run', '--all'], place);
const { socket, pid } = JSON.parse(swage(['daemon', 'status', '--json'], place).stdout);

const stream = net.connect(socket);
const statuses = new Map();
let [onMessage, lastId] = [() => {}, 0];
readline.createInterface({ input: stream }).on('line', (line) => {
  const message = JSON.parse(line);
  if (message.error) throw new Error(message.error.message);
  for (const status of message.params?.changed ?? []) statuses.set(status.name, status);
  onMessage(message);
});
async function timeUntil(action, isDone) {
  const start = performance.now();
  await new Promise((resolve) => {
    onMessage = (message) => isDone(message) && resolve();
    action();
  });
  return performance.now() - start;
}
const caller = { file: path.join(place.cwd, 'swage.yaml'), env: place.env, home: place.env.HOME, passive: true };
const call = (method, more) =>
  stream.write(`${JSON.stringify({ jsonrpc: '2.0', id: ++lastId, method, params: { caller, ...more } })}\n`);
const stale = () => [...statuses.values()].filter(({ state }) => state !== 'up-to-date').length;
await timeUntil(
  () => call('tasks.watch'),
  () => statuses.size === 4 * PACKAGES,
);
if (stale()) throw new Error('not all tasks are up to date');

const [first, last] = [graph[0], graph.at(-1)];
const EDITS = {
  'A source that nothing depends on': [`${last.name}/src/0.ts`, 'edited'],
  'A source at the bottom': [`${first.name}/src/0.ts`, 'edited'],
  'A build file': [`${last.name}/swage.yaml`, buildFileOf(last, 'true again')],
};
const rows = [];
const explains = [];
for (const [what, [file, content]] of Object.entries(EDITS)) {
  const original = fs.readFileSync(path.join(place.cwd, file), 'utf8');
  const [saves, undos] = [[], []];
  let reached;
  for (let round = 0; round < SAMPLES; round++) {
    await sleep(2500);
    saves.push(await timeUntil(() => write(place.cwd, { [file]: content }), stale));
    reached = stale();
    await sleep(2500);
    if (stale() !== reached) throw new Error('the first update was not whole');
    undos.push(
      await timeUntil(
        () => write(place.cwd, { [file]: original }),
        () => !stale(),
      ),
    );
    if (round < 2)
      explains.push(
        await timeUntil(
          () => call('project.explain', { tolerant: true }),
          ({ id }) => id === lastId,
        ),
      );
  }
  rows.push([`${what} (${reached} tasks)`, saves, explains], ['… and its undo', undos, explains]);
}
printComparison('Save to status', '`explain` of all tasks', rows);

const busyMs = () =>
  fs
    .readdirSync(`/proc/${pid}/task`)
    .reduce(
      (sum, thread) =>
        sum + Number.parseInt(fs.readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8'), 10) / 1e6,
      0,
    );
// The garbage collector has its last go within this time.
await sleep(30_000);
const before = busyMs();
await sleep(IDLE_SECONDS * 1000);
console.log(
  `\nIdle for ${IDLE_SECONDS} s: ${(busyMs() - before).toFixed(1)} ms of processor time. Peak: ${peakMegabytes(place)} MB.`,
);
stream.end();
swage(['daemon', 'stop'], place);
