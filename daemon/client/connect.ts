import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { codeOf, UserError } from '../../schema/errors';
import { sleep, within } from '../system/async';
import { BUILD, isOlder } from '../system/build';
import { isAlive, pidOf, SELF } from '../system/owner';
import { securePrivateFolder } from '../system/runtime-folder';
import { type Address, daemonLogOf } from './address';
import { Connection } from './connection';

/** A daemon that is silent for this long is woken, in case it was stopped; after the second span it is killed. */
const WAKE_AFTER_MS = 1500;
const KILL_AFTER_MS = 10_000;
const START_TIMEOUT_MS = 30_000;
const POLL_MS = 20;
/** Walks make much short-lived garbage, and a young generation that starts small spends a cold run growing. */
const V8_FLAGS = ['--min-semi-space-size=16'];

/** Connects to the workspace's daemon, starting one or replacing an older one as needed. */
export async function connect(address: Address, daemonScript: string): Promise<Connection> {
  const deadline = Date.now() + 2 * START_TIMEOUT_MS;
  while (Date.now() < deadline) {
    const found = await connectIfRunning(address);
    if (found && !isOlder(found.build, BUILD)) return found.connection;
    if (found) {
      await found.connection.call('daemon.retire', {}).catch(() => {});
      found.connection.close();
    } else if (!(await startAlone(address, daemonScript))) {
      await sleep(POLL_MS);
    }
  }
  throw new UserError(`cannot reach the daemon; see ${daemonLogOf(address)}, or use --no-daemon`);
}

export async function connectIfRunning(address: Address) {
  securePrivateFolder(address.runtimeFolder);
  const socket = await open(address.socket);
  if (!socket) return undefined;
  const connection = new Connection(socket);
  const hello = connection.call('hello', {}).catch(() => 'closed' as const);
  let build = await within(WAKE_AFTER_MS, hello);
  if (!build) {
    if (process.platform !== 'win32') signalDaemon(address, 'SIGCONT');
    build = await within(KILL_AFTER_MS, hello);
  }
  if (typeof build === 'object') return { connection, build };
  if (!build) {
    signalDaemon(address, 'SIGKILL');
    await within(WAKE_AFTER_MS, connection.closed);
  }
  connection.close();
  return undefined;
}

function open(socketPath: string): Promise<net.Socket | undefined> {
  return new Promise((resolve) => {
    const socket = net.connect(socketPath, () => resolve(socket));
    socket.once('error', () => resolve(undefined));
  });
}

function signalDaemon({ ownerFile }: Address, signal: NodeJS.Signals): void {
  const owner = readIfPresent(ownerFile);
  if (owner && isAlive(owner)) process.kill(pidOf(owner), signal);
}

/** Of many clients that find no daemon, one starts it. Returns false to the others. */
async function startAlone(address: Address, daemonScript: string): Promise<boolean> {
  const lock = `${address.ownerFile}.starting`;
  try {
    fs.writeFileSync(lock, SELF, { flag: 'wx' });
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
    const starter = readIfPresent(lock);
    const ageMs = Date.now() - (fs.statSync(lock, { throwIfNoEntry: false })?.mtimeMs ?? Date.now());
    if ((starter && !isAlive(starter)) || ageMs > START_TIMEOUT_MS) fs.rmSync(lock, { force: true });
    return false;
  }
  try {
    const startedMeanwhile = await open(address.socket);
    if (startedMeanwhile) startedMeanwhile.destroy();
    else await startDaemon(address, daemonScript);
    return true;
  } finally {
    fs.rmSync(lock, { force: true });
  }
}

async function startDaemon(address: Address, daemonScript: string): Promise<void> {
  const { spawn } = await import('node:child_process');
  const logFile = daemonLogOf(address);
  fs.mkdirSync(path.dirname(logFile), { recursive: true, mode: 0o700 });
  const log = fs.openSync(logFile, 'w');
  // In VS Code `execPath` is Electron, which this variable turns into Node. Tasks never see the daemon's variables.
  const env = { ...process.env, ELECTRON_RUN_AS_NODE: '1', NODE_OPTIONS: undefined };
  const child = spawn(process.execPath, [...V8_FLAGS, daemonScript, JSON.stringify(address)], {
    cwd: address.runtimeFolder,
    env,
    detached: true,
    windowsHide: true,
    stdio: ['ignore', 'pipe', log],
  });
  fs.closeSync(log);
  const isListening = new Promise<boolean>((resolve) => {
    child.stdout?.once('data', () => resolve(true));
    child.once('exit', () => resolve(false)).once('error', () => resolve(false));
  });
  const hasStarted = await within(START_TIMEOUT_MS, isListening);
  child.stdout?.destroy();
  child.unref();
  if (hasStarted) return;
  child.kill('SIGKILL');
  throw new UserError(
    `the daemon did not start: ${readIfPresent(logFile)?.trim() || 'it said nothing'}\nUse --no-daemon to run without it.`,
  );
}

function readIfPresent(file: string): string | undefined {
  try {
    return fs.readFileSync(file, 'utf8');
  } catch {
    return undefined;
  }
}
