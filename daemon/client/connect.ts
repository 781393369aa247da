import net from 'node:net';
import { UserError } from '../../schema/errors';
import { ignore, orTimeout, sleep, tryOrUndefined } from '../system/async';
import { BUILD, isOlder } from '../system/build';
import { readNote } from '../system/files';
import { isAlive, pidOf } from '../system/owner';
import { securePrivateFolder } from '../system/runtime-folder';
import { type Address, daemonLogOf } from './address';
import { Connection } from './connection';
import { endpointOf, firstPipeOf } from './pipe-note';
import { START_TIMEOUT_MS, startDaemon, takeTurnToStart } from './start';

const WAKE_EVERY_MS = 1500;
/** A daemon that does not answer a greeting for this long is killed. */
const KILL_AFTER_MS = 11_500;
const EXIT_WAIT_MS = 1500;
const POLL_MS = 20;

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
  const endpoint = endpointOf(address);
  const socket = endpoint && (await open(endpoint.socket));
  if (!socket) return undefined;
  const connection = new Connection(socket);
  // Read now, since a newer daemon may overwrite the file.
  const owner = readNote(address.ownerFile);
  const signal = (name: NodeJS.Signals) =>
    owner && isAlive(owner) && tryOrUndefined(() => process.kill(pidOf(owner), name));
  if (process.platform !== 'win32') {
    // A daemon under SIGSTOP cannot be told from a quiet one, and SIGCONT is harmless to one that runs.
    const waker = setInterval(() => signal('SIGCONT'), WAKE_EVERY_MS).unref();
    void connection.closed.then(() => clearInterval(waker));
  }
  const build = await orTimeout(
    KILL_AFTER_MS,
    connection.call('hello', {}).catch(() => 'closed' as const),
  );
  if (build && build !== 'closed' && build.proof === endpoint.proof) return { connection, build };
  if (!build) {
    signal('SIGKILL');
    await orTimeout(EXIT_WAIT_MS, connection.closed);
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

/** Returns false if another client is starting the daemon. */
async function startAlone(address: Address, daemonScript: string): Promise<boolean> {
  const endTurn = takeTurnToStart(address);
  if (!endTurn) return false;
  try {
    const startedMeanwhile = await connectIfRunning(address);
    if (startedMeanwhile) startedMeanwhile.connection.close();
    else await retireFirstRelease(address).then(() => startDaemon(address, daemonScript));
    return true;
  } finally {
    endTurn();
  }
}

/** It is told nothing else, since nothing shows who it is. */
async function retireFirstRelease(address: Address): Promise<void> {
  const socket = process.platform === 'win32' && (await open(firstPipeOf(address)));
  if (!socket) return;
  const connection = new Connection(socket);
  await orTimeout(EXIT_WAIT_MS, connection.call('daemon.retire', {}).catch(ignore));
  connection.close();
}
