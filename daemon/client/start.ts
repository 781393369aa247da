import fs from 'node:fs';
import path from 'node:path';
import { codeOf, messageOf, UserError } from '../../schema/errors';
import { orTimeout, tryOrUndefined } from '../system/async';
import { AS_PLAIN_NODE } from '../system/electron';
import { inFolderOf, readNote } from '../system/files';
import { isAlive, SELF } from '../system/owner';
import { type Address, daemonLogOf } from './address';

export const START_TIMEOUT_MS = 30_000;
/** How long an empty lock file holds. A full disk leaves one, as does a client killed while writing it. */
const NAMELESS_LOCK_MS = 3000;
const V8_FLAGS = [
  // Scans make much short-lived garbage, and growing V8's young generation on demand slows a cold run.
  '--min-semi-space-size=16',
  // The daemon's time goes to system calls, so inlining gains nothing, and compiling it takes a core from the tasks.
  '--no-turbo-inlining',
];
/** Left alone, glibc raises this limit after the first large buffer, and then keeps the memory of all that follow. */
const ALLOCATOR = { MALLOC_MMAP_THRESHOLD_: String(128 * 1024) };

/** Locks, so that only one client starts the daemon. Returns the unlock function, or undefined if it is taken. */
export function takeTurnToStart({ ownerFile }: Address): (() => void) | undefined {
  const lock = `${ownerFile}.starting`;
  const release = () => fs.rmSync(lock, { force: true });
  try {
    inFolderOf(lock, () => fs.writeFileSync(lock, '', { flag: 'wx' }));
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw notStarted(messageOf(error));
    const starter = readNote(lock);
    const ageMs = Date.now() - (fs.statSync(lock, { throwIfNoEntry: false })?.mtimeMs ?? Date.now());
    if (starter ? !isAlive(starter) || ageMs > START_TIMEOUT_MS : ageMs > NAMELESS_LOCK_MS) release();
    return undefined;
  }
  tryOrUndefined(() => fs.writeFileSync(lock, SELF));
  return release;
}

export async function startDaemon(address: Address, daemonScript: string): Promise<void> {
  const { spawn } = await import('node:child_process');
  const logFile = daemonLogOf(address);
  // Appended to, since it may tell why the last daemon died. On a full disk the daemon does without.
  const log = tryOrUndefined(() => inFolderOf(logFile, () => fs.openSync(logFile, 'a')));
  const earlier = readNote(logFile) ?? '';
  // Tasks never see the daemon's variables.
  const env = { ...process.env, ...ALLOCATOR, ...AS_PLAIN_NODE, NODE_OPTIONS: undefined };
  const child = spawn(process.execPath, [...V8_FLAGS, daemonScript, JSON.stringify(address)], {
    // The one folder that nobody deletes. Node cannot start a thread from a deleted one, and Windows would lock it.
    cwd: path.parse(address.runtimeFolder).root,
    env,
    detached: true,
    windowsHide: true,
    stdio: ['ignore', 'pipe', log ?? 'ignore'],
  });
  if (log !== undefined) fs.closeSync(log);
  const firstWords = new Promise<string>((resolve) => {
    child.stdout?.once('data', (data) => resolve(String(data).trim()));
    child.once('close', () => resolve('')).once('error', (error) => resolve(error.message));
  });
  const said = await orTimeout(START_TIMEOUT_MS, firstWords);
  child.stdout?.destroy();
  child.unref();
  if (said === 'listening') return;
  child.kill('SIGKILL');
  throw notStarted(said || readNote(logFile)?.slice(earlier.length).trim() || 'it said nothing');
}

function notStarted(why: string): UserError {
  return new UserError(`the daemon did not start: ${why}\nUse --no-daemon to run without it.`);
}
