import { spawn } from 'node:child_process';
import type { Writable } from 'node:stream';
import { ignore } from '../../system/async';

const SCRIPT = 'while read -r line; do groups=$line; done; [ -z "$groups" ] || kill -s KILL -- $groups';

let input: Writable | undefined;
let told = '';

/**
 * Tells a shell which process groups to kill when this process is gone, since the spawner may be killed too,
 * as when somebody kills every Node process.
 */
export function guard(groups: number[]): void {
  const line = groups.map((group) => -group).join(' ');
  if (line === told) return;
  told = line;
  input ??= spawn('/bin/sh', ['-c', SCRIPT], { stdio: ['pipe', 'ignore', 'ignore'], detached: true })
    .on('error', ignore)
    .stdin?.on('error', ignore);
  input?.write(`${line}\n`);
}
