import { spawn } from 'node:child_process';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { onTestFinished } from 'vitest';
import { addressOf } from '../../daemon/client/address';
import { connectIfRunning } from '../../daemon/client/connect';
import { addCompiledCode, CLI, shareCompiledCode } from './compiled-code.mts';
import { removeAllOf } from './docker';
import { type Content, type Files, removeTree, tempFolder, writeFiles } from './files';
import { IN_TESTBED } from './suites';
import { until } from './wait';

export { example, tempFolder } from './files';
export { CLI, until };

type Env = Record<string, string | undefined>;
interface Options {
  /** Laid over the project's; undefined removes a variable. */
  env?: Env;
  /** Relative to the project. */
  cwd?: string;
  input?: string;
  /** Another build's `swage.js`. */
  cli?: string;
}

const gates = new Set<() => void>();

/**
 * A temporary project with a SWAGE_HOME of its own, removed with its daemon and containers when the test finishes.
 * `folder` names its directory, and `env` is laid over its variables.
 */
export function project(files: Files = {}, { folder = 'project', env: extra = {} as Env, usesDocker = true } = {}) {
  const root = tempFolder();
  const dir = path.join(root, folder);
  const home = path.join(root, 'home');
  const env = { ...baseEnv(root), SWAGE_HOME: home, ...extra };
  const running = new Set<ReturnType<typeof launch>>();
  let usesContainers = false;

  function write(file: string, content: Content): void {
    writeFiles(dir, { [file]: content });
    usesContainers ||= usesDocker && IN_TESTBED && /\b(image|selector)\b/.test(read(file));
  }
  const read = (file: string) => fs.readFileSync(path.resolve(dir, file), 'utf8');

  function start(args: string[], options: Options = {}) {
    const command = launch(args, path.resolve(dir, options.cwd ?? '.'), { ...env, ...options.env }, options);
    running.add(command);
    command.done.then(() => running.delete(command));
    return command;
  }
  const swage = (args: string[], options?: Options) => start(args, options).done;

  /** Adds `--json` and parses stdout, whatever the exit code. */
  async function json(args: string[], options?: Options) {
    const end = args.includes('--') ? args.indexOf('--') : args.length;
    const result = await swage(args.includes('--json') ? args : args.toSpliced(end, 0, '--json'), options);
    try {
      return JSON.parse(result.stdout);
    } catch {
      throw new Error(`swage ${args.join(' ')} exited with ${result.code} and printed no JSON:\n${result.output}`);
    }
  }

  fs.mkdirSync(dir, { recursive: true });
  addCompiledCode(path.join(root, 'run'));
  for (const [file, content] of Object.entries(files)) write(file, content);
  onTestFinished(async () => {
    for (const release of gates) release();
    for (const { child } of running) child.kill('SIGKILL');
    await stopDaemon(dir, env);
    shareCompiledCode(path.join(root, 'run'));
    if (usesContainers) await removeAllOf(dir);
  });

  return {
    dir,
    home,
    env,
    write,
    read,
    exists: (file: string) => fs.existsSync(path.resolve(dir, file)),
    remove: (file: string) => removeTree(path.resolve(dir, file)),
    start,
    swage,
    json,
  };
}

/** What `swage daemon stop` does, without the cost of a process. */
export async function stopDaemon(workspace: string, env: Env): Promise<void> {
  // Some tests leave a runtime folder that no client accepts.
  const found = await connectIfRunning(addressOf(workspace, env)).catch(() => undefined);
  if (!found) return;
  await found.connection.call('daemon.stop', {}).catch(() => {});
  await found.connection.closed;
  await until(() => !isAlive(found.build.pid), 'the daemon to exit');
}

function baseEnv(root: string): Env {
  // Undefined, not left out, so that they also vanish when this is laid over `process.env`.
  const removed = [
    'CI',
    'CONTINUOUS_INTEGRATION',
    'BUILD_NUMBER',
    'RUN_ID',
    'GITHUB_ACTIONS',
    'GITHUB_BASE_REF',
    'GITHUB_EVENT_PATH',
    'GITHUB_STEP_SUMMARY',
    'FORCE_COLOR',
    'VERBOSE',
    'DOCKER_CONTEXT',
    // Reading certificates doubles the time that Node takes to start.
    'NODE_EXTRA_CA_CERTS',
  ];
  // Outside the testbed, no test may reach the developer's own engine or cluster.
  const nowhere = { DOCKER_HOST: `unix://${root}/no-docker.sock`, KUBECONFIG: path.join(root, 'no-kubeconfig') };
  return {
    ...process.env,
    ...Object.fromEntries(removed.map((name) => [name, undefined])),
    ...(IN_TESTBED ? {} : nowhere),
    DOCKER_CONFIG: path.join(root, 'docker'),
    SWAGE_RUNTIME_DIR: path.join(root, 'run'),
  };
}

function launch(args: string[], cwd: string, env: Env, { input = '', cli = CLI }: Options) {
  const child = spawn(process.execPath, [cli, ...args], { cwd, env: { ...env, PWD: cwd } });
  const seen = { stdout: '', stderr: '', output: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text) => {
      seen[name] += text;
      seen.output += text;
    });
  }
  child.stdin.on('error', () => {}).end(input);
  let hasEnded = false;
  const done = new Promise<typeof seen & { code: number | null }>((resolve) => {
    child.on('close', (code) => {
      hasEnded = true;
      resolve({ code, ...seen });
    });
  });

  async function waitFor(expected: string | RegExp): Promise<string> {
    const isThere = () => (typeof expected === 'string' ? seen.output.includes(expected) : expected.test(seen.output));
    const what = () => `${expected} from swage ${args.join(' ')}, which printed:\n${seen.output}`;
    await until(() => isThere() || hasEnded, what);
    if (!isThere()) throw new Error(`Ended without ${what()}`);
    return seen.output;
  }
  return { child, output: () => seen.output, waitFor, done };
}

/** Holds a task at the command `hold` until the test calls `release`. A container task needs `mounts: [mount]`. */
export function gate() {
  const folder = tempFolder();
  const [closed, arrived] = [path.join(folder, 'closed'), path.join(folder, 'arrived')];
  fs.chmodSync(folder, 0o777);
  fs.writeFileSync(closed, '');
  const release = () => {
    gates.delete(release);
    fs.rmSync(closed, { force: true });
  };
  const pid = () => (fs.existsSync(arrived) ? Number(fs.readFileSync(arrived, 'utf8')) : 0);
  gates.add(release);
  return {
    hold: `echo $$ > '${arrived}'; while [ -e '${closed}' ]; do sleep 0.05; done`,
    mount: folder,
    /** Waits for a task to arrive, and gives the process id of its shell. */
    reached: () => until(pid, 'a task to reach the gate'),
    isReached: () => pid() > 0,
    release,
  };
}

/** The phase of each task of a run record, by name. */
export function phasesOf(run: { tasks: { name: string; phase: string }[] }): Record<string, string> {
  return Object.fromEntries(run.tasks.map(({ name, phase }) => [name, phase]));
}

export const STACK_TRACE = /^\s+at .*:\d+:\d+\)?$/m;

export async function freePort(): Promise<number> {
  const server = net.createServer();
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  const { port } = server.address() as net.AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

export function isListening(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = net.connect(port, '127.0.0.1', () => {
      socket.destroy();
      resolve(true);
    });
    socket.on('error', () => resolve(false));
  });
}

/** A zombie counts as dead: in a container, nothing may be there to collect it. */
export function isAlive(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return process.platform !== 'linux' || !/\) Z /.test(fs.readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
