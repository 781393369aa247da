import { spawn } from 'node:child_process';
import type { Writable } from 'node:stream';
import { ignore } from '../../system/async';

const SCRIPT = 'while read -r line; do groups=$line; done; [ -z "$groups" ] || kill -s KILL -- $groups';

let input: Writable | undefined;

/**
 * Tells a shell which process groups to kill when this process is gone, since whoever kills every Node process takes
 * the engine and the spawner at once. On Windows, Node's children end with it.
 */
export function guard(groups: number[]): void {
  if (process.platform === 'win32') return;
  input ??= spawn('/bin/sh', ['-c', SCRIPT], { stdio: ['pipe', 'ignore', 'ignore'], detached: true })
    .on('error', ignore)
    .stdin?.on('error', ignore);
  input?.write(`${groups.map((group) => -group).join(' ')}\n`);
}
