// Whether a daemon wears out: what it holds after every 200 of many mixed runs, and the CPU it uses when idle.
// Linux only. Usage: node test/bench/soak.mjs [runs]
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import readline from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { JSONRPCClient } from 'json-rpc-2.0';
import { scratch, swage, write } from './rig.mjs';

const RUNS = Number(process.argv[2] ?? 1000);
const SAMPLE_EVERY = Math.ceil(RUNS / 5);
const IDLE_SECONDS = 20;

const place = scratch('soak');
place.env.SWAGE_RUNTIME_DIR = path.join(place.base, 'run');
const caller = { file: path.join(place.cwd, 'swage.yaml'), env: place.env, home: place.env.HOME };
const sources = Array.from({ length: 100 }, (_, i) => [`src/${i % 10}/${i}.txt`, String(i)]);
write(place.cwd, {
  ...Object.fromEntries(sources),
  'swage.yaml': {
    tasks: {
      build: { src: ['src'], generates: ['out'], cmds: ['cat src/*/* > out', 'echo built'] },
      test: { deps: ['build'], src: ['src'], cmds: ['wc out'] },
      fail: { deps: ['build'], cmds: ['echo broken; exit 1'] },
      forever: { cmds: ['echo started; sleep 600'] },
    },
  },
});

// The size of a process says little about leaks, so the daemon is started again with a probe of its live heap.
swage(['ls'], place);
const { socket, pid: first } = JSON.parse(swage(['daemon', 'status', '--json'], place).stdout);
const [, ...args] = fs.readFileSync(`/proc/${first}/cmdline`, 'utf8').split('\0').filter(Boolean);
swage(['daemon', 'stop'], place);
const probe = `process.on('message', async () => {
  for (let i = 0; i < 3; i++) { gc(); await new Promise((resolve) => setTimeout(resolve, 50)); }
  process.send(process.memoryUsage());
});`;
write(place.base, { 'probe.cjs': probe });
const daemon = spawn(process.execPath, ['--expose-gc', '-r', path.join(place.base, 'probe.cjs'), ...args], {
  env: place.env,
  stdio: ['ignore', 'pipe', 'inherit', 'ipc'],
});
await once(daemon.stdout, 'data');

/** Speaks the protocol itself, since a thousand starts of the CLI would only add waiting. */
function connect() {
  const stream = net.connect(socket);
  const rpc = new JSONRPCClient((message) => void stream.write(`${JSON.stringify(message)}\n`));
  const events = new EventEmitter();
  readline.createInterface(stream).on('line', (line) => {
    const message = JSON.parse(line);
    if (message.method) events.emit(message.method, message.params);
    else rpc.receive(message);
  });
  const next = (event, isWanted) =>
    new Promise((resolve) => events.on(event, (params) => isWanted(params) && resolve(params)));
  const start = (name, more) => rpc.request('run.start', { caller, names: [name], foreground: true, ...more });
  return { call: (method, params) => rpc.request(method, params), next, start, close: () => stream.destroy() };
}

async function run(client, name, expected, more) {
  const ended = client.next('run.updated', ({ phase }) => phase !== 'running');
  const started = await client.start(name, more);
  const { phase, tasks } = await ended;
  if (phase !== expected) throw new Error(`${name} ended as ${phase}`);
  for (const { log } of tasks) if (log) await client.call('log.read', { log, offset: 0 });
  return started;
}

let edits = 0;
const edit = () => write(place.cwd, { 'src/0/0.txt': `edit ${edits++}` });
const KINDS = [
  function executed(client) {
    edit();
    return run(client, 'test', 'succeeded');
  },
  (client) => run(client, 'test', 'succeeded'),
  function restored(client) {
    fs.rmSync(path.join(place.cwd, 'out'));
    return run(client, 'test', 'succeeded');
  },
  (client) => run(client, 'fail', 'failed'),
  async function watched(client) {
    const { watch } = await run(client, 'test', 'succeeded', { watch: true });
    await client.call('run.cancel', { id: watch });
  },
  async function subscribed(client) {
    await client.call('subscribe', { caller, sources: true });
    await client.call('project.explain', { caller, names: ['test'] });
    await run(client, 'build', 'succeeded', { force: true });
  },
  async function canceled(client) {
    const running = client.next('run.updated', ({ tasks }) => tasks.some(({ hasOutput }) => hasOutput));
    const { id } = await client.start('forever');
    await running;
    await client.call('run.cancel', { id });
  },
  // Ends by leaving.
  (client) => run(client, 'test', 'succeeded', { watch: true }),
];

const proc = (pid, file) => fs.readFileSync(`/proc/${pid}/${file}`, 'utf8');
const spawner = Number(proc(daemon.pid, `task/${daemon.pid}/children`));
const descriptorsOf = (pid) => fs.readdirSync(`/proc/${pid}/fdinfo`);
const residentOf = (pid) => Math.round(Number(/VmRSS:\s+(\d+)/.exec(proc(pid, 'status'))[1]) / 1024);
/** In milliseconds, for all threads. */
const cpuOf = (pid) =>
  fs
    .readdirSync(`/proc/${pid}/task`)
    .reduce((sum, thread) => sum + Number.parseInt(proc(pid, `task/${thread}/schedstat`), 10) / 1e6, 0);

async function sample(count) {
  daemon.send('measure');
  const [{ heapUsed }] = await once(daemon, 'message');
  const descriptors = descriptorsOf(daemon.pid);
  const watches = descriptors.flatMap((fd) => proc(daemon.pid, `fdinfo/${fd}`).match(/^inotify /gm) ?? []);
  const workspaces = path.join(place.env.SWAGE_HOME, 'workspaces');
  const history = fs.readdirSync(path.join(workspaces, fs.readdirSync(workspaces)[0], 'runs'));
  const cells = [
    count,
    `${(heapUsed / 2 ** 20).toFixed(1)} MB`,
    `${residentOf(daemon.pid)} MB`,
    descriptors.length,
    watches.length,
    history.length,
    `${residentOf(spawner)} MB, ${descriptorsOf(spawner).length}`,
  ];
  console.log(`| ${cells.join(' | ')} |`);
}

try {
  // An editor stays connected throughout.
  const editor = connect();
  await editor.call('subscribe', { caller, sources: true });
  console.log('| Runs | Live heap | Resident | Descriptors | Watches | Runs kept | Spawner: resident, descriptors |');
  console.log('|---|---|---|---|---|---|---|');
  for (let count = 1; count <= RUNS; count++) {
    const client = connect();
    await KINDS[(count - 1) % KINDS.length](client);
    client.close();
    if (count % SAMPLE_EVERY === 0) await sample(count);
  }
  // Past the chores, and V8's own tidying after work.
  await sleep(IDLE_SECONDS * 1000);
  const cpu = () => cpuOf(daemon.pid) + cpuOf(spawner);
  const before = cpu();
  await sleep(IDLE_SECONDS * 1000);
  const used = cpu() - before;
  await sample('Idle');
  console.log(`\nIdle for ${IDLE_SECONDS} s, daemon and spawner used ${used.toFixed(1)} ms of CPU.`);
  editor.close();
} finally {
  daemon.kill();
  await once(daemon, 'exit');
  fs.rmSync(place.base, { recursive: true });
}
